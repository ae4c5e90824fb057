import json
from datetime import UTC, datetime

from rankband import Submit
from tests.ops.cli.running import Command


def places(entries):
    return [(entry["rank"], entry["player"], entry["score"]) for entry in entries]


def test_every_option_of_create_reaches_the_definition(command, client, name):
    created = command.json(
        *("create", name, "--order", "low", "--keep", "sum", "--decimals", "2", "--window", "all"),
        *("--subscore", "high", "--subscore", "low", "--scope", "region", "--scope", "region+mode"),
        *("--history", "30d", "--no-everyone", "--window", "weekly"),
        *("--timezone", "Europe/Paris", "--reset-at", "04:00", "--week-start", "sunday"),
        *("--grace", "90s", "--retain", "60d", "--max-attempts", "3", "--dump-every", "12h"),
        *("--starts", "2125-03-08T01:00+01:00", "--ends", "2125-04-08T00:00Z"),
        *("--tier", "gold=top 5%", "--tier", "silver=score 60"),
    )
    assert created == {
        "name": name,
        "order": "low",
        "keep": "sum",
        "decimals": 2,
        "subscores": ["high", "low"],
        "windows": ["all", "weekly"],
        "scopes": ["region", "region+mode"],
        "everyone": False,
        "history": "30d",
        "timezone": "Europe/Paris",
        "reset_at": "04:00",
        "week_start": "sunday",
        "grace": "90s",
        "retain": "60d",
        "starts": "2125-03-08T00:00:00+00:00",
        "ends": "2125-04-08T00:00:00+00:00",
        "max_attempts": 3,
        "tiers": {"gold": "top 5%", "silver": "score 60"},
        "dump_every": "12h",
        "rules": {},
        "signed": False,
    }
    assert created in command.json("list")


def test_update_keeps_what_it_does_not_name(command, client, name):
    client.create(
        name, scopes=["region"], history="1d", retain="9d", max_attempts=3, tiers={"a": "top 1"}
    )
    cleared = ("--clear", "max-attempts", "--clear", "tiers")
    updated = command.json("update", name, "--scope", "mode", "--grace", "1h", *cleared)
    assert [updated[o] for o in ("grace", "retain", "max_attempts", "tiers")] == [
        "1h",
        "9d",
        None,
        {},
    ]
    assert (updated["scopes"], updated["history"]) == (["region", "mode"], "1d")


def test_every_option_of_submit_reaches_the_entry(command, client, name):
    board = client.create(name, subscores=["high", "low"], scopes=["region"]).board(
        scope={"region": "e=u"}
    )
    receipt = command.json(
        *("submit", name, "ana", "7", "--match-id", "m-1", "--at", "2024-03-08T18:30:00+01:00"),
        *("--scope", "region=e=u", "--subscore", "-3", "--subscore", "4", "--data", b"car\xff"),
    )
    assert (receipt["status"], receipt["match_id"]) == ("applied", "m-1")
    assert [change["scope"] for change in receipt["changes"]] == [{}, {"region": "e=u"}]
    ana = board.rank("ana", with_data=True)
    assert (ana.score, ana.subscores, ana.data) == (7, (-3, 4), b"car\xff")
    assert ana.at == datetime(2024, 3, 8, 17, 30, tzinfo=UTC)


def test_negative_numbers_are_arguments(command, client, name):
    client.create(name, decimals=1)
    command.text("submit", name, "-100", "-5.5")
    assert places(command.json("rank", name, "-100")) == [(1, "-100", "-5.5")]


def test_scores_are_plain_digits_in_json(command, client, name):
    client.create(name)
    command.text("submit", name, "ana", "9007199254740993")
    assert places(command.json("top", name)) == [(1, "ana", "9007199254740993")]
    client.create(f"{name}-tiny", decimals=9).submit("bo", "1e-9")
    assert places(command.json("top", f"{name}-tiny")) == [(1, "bo", "0.000000001")]


def test_reads_take_a_size_a_scope_and_a_tie_style(command, client, name):
    scores = {"ana": 9, "bo": 7, "cy": 7, "di": 5, "ed": 3}
    arena = client.create(name, scopes=["region"])
    arena.submit("zed", 100)
    arena.submit_many(Submit(*result, scope={"region": "eu"}) for result in scores.items())
    options = ("--scope", "region=eu", "--ties", "shared", "--window", "all")
    top = command.json("top", name, "-n", "3", *options)
    assert places(top) == [(1, "ana", "9"), (2, "bo", "7"), (2, "cy", "7")]
    (cy,) = command.json("rank", name, "cy", *options)
    assert (cy["rank"], cy["total"], cy["percentile"], cy["exact"]) == (2, 5, 80, True)
    around = command.json("around", name, "di", "-k", "1", *options)
    assert places(around) == [(2, "cy", "7"), (4, "di", "5"), (5, "ed", "3")]


def test_address_and_json_may_come_before_the_command(node, client, name):
    client.create(name)
    elsewhere = Command(RANKBAND_ADDRESS="not an address")
    assert json.loads(elsewhere.text("--address", node.address, "--json", "top", name)) == []
    assert elsewhere.json("top", name, "--address", node.address) == []


def test_tables_show_text_as_it_is_and_cut_nothing(node, client, name):
    players = ["[bold]ana[/bold] :smile:", "x" * 128, "right\u202eleft", "勇者"]
    client.create(name).submit_many(Submit(player, -(2**63)) for player in players)
    table = Command(RANKBAND_ADDRESS=node.address, COLUMNS=20, FORCE_COLOR=1).text("top", name)
    for shown in ("[bold]ana[/bold] :smile:", "x" * 128, r"right\u202eleft", "勇者"):
        assert shown in table
    assert table.count(str(-(2**63))) == 4
    assert "\x1b" not in table


def test_table_survives_an_output_that_cannot_spell_a_name(node, client, name):
    client.create(name).submit("zoë", 1)
    ascii_only = Command(RANKBAND_ADDRESS=node.address, PYTHONIOENCODING="ascii")
    assert r"zo\xeb" in ascii_only.text("top", name)


def test_split_at_a_score_returns_the_new_bands(command, node, client, name):
    client.create(name).submit_many(Submit(f"p{score}", score) for score in range(-5, 5))
    bands = command.json("bands", "split", name, "--at-score", "-2")
    assert [(band["entries"], band["best_score"]) for band in bands] == [(6, "4"), (4, "-2")]
    assert all(band["nodes"] == [node.address] for band in bands)
    assert [b["id"] for b in command.json("bands", "list", name)] == [b["id"] for b in bands]
