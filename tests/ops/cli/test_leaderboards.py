import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from rankband import Leagues, Submit, Teams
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
        *("--subscore-decimals", "0", "--subscore-decimals", "1", "--unit", "seconds"),
        *("--follow", "region", "--inactive-after", "20d"),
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
        "subscore_decimals": [0, 1],
        "unit": "seconds",
        "follow": ["region"],
        "inactive_after": "20d",
        "teams": None,
        "leagues": None,
    }
    assert created in command.json("list")


def test_teams_and_leagues_are_made_of_several_flags(command, client, name):
    command.text(
        *("create", name, "--keep=best 3", "--window=weekly", "--scope=clan", "--league-size=30"),
        *("--division=bronze", "--division=gold", "--promote=6", "--relegate=5"),
    )
    source = client.leaderboard(name).definition()
    assert (source.keep, source.leagues) == ("best 3", Leagues(30, ["bronze", "gold"], 6, 5))
    teams = (f"{name}-clans", f"--teams-of={name}", "--teams-by=clan", "--teams-combine=best 5")
    assert command.json("create", *teams)["windows"] == ["weekly"]
    assert client.leaderboard(teams[0]).definition().teams == Teams(name, "clan", "best 5")
    table = command.text("list")
    assert f"of={name}, by=clan, combine=best 5" in table
    assert "size=30, divisions=bronze/gold, promote=6, relegate=5" in table


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--keep=best 1"], "'best 2' to 'best 100'"),
        (["--decimals=double"], "expected a whole number or float"),
        (["--decimals=float", "--keep=sum"], "decimals='float' cannot be combined with keep"),
        (["--subscore-decimals=1"], "one number for each of subscores"),
        (["--teams-by=clan"], "both --teams-of and --teams-by"),
        (["--promote=0"], "need --league-size"),
        (["--league-size=0"], "a league's size must be"),
        (["--league-size=5"], "leagues cannot be combined with windows"),
    ],
)
def test_create_names_what_is_wrong(command, name, flags, cause):
    assert cause in command.failure("create", name, *flags)


def test_update_removes_boards_and_clears_options(command, client, name):
    client.create(name, windows=["all", "hourly"], scopes=["contry"], unit="seconds")
    removals = ("--remove-window=hourly", "--remove-scope=contry", "--window=last 7d")
    more = ("--scope=country", "--follow=country", "--inactive-after=9d", "--clear=unit")
    wanted = {"windows": ["all", "last 7d"], "scopes": ["country"], "follow": ["country"]}
    for _ in range(2):
        updated = command.json("update", name, *removals, *more)
        assert updated == updated | wanted | {"unit": None, "inactive_after": "9d"}
    assert command.json("update", name, "--clear=inactive-after")["inactive_after"] is None
    assert "not in scopes" in command.failure("update", name, "--remove-scope=mode")


def test_times_are_taken_as_text_and_shown_in_every_table_but_not_in_json(command, client, name):
    options = {"subscores": ["low"], "subscore_decimals": [8], "rules": {"r": "hold score > 9999"}}
    client.create(name, order="low", decimals=1, unit="seconds", **options)
    client.set_profile(player := f"{name}-ana", name="Ana")
    assert "-1:23.4" in command.text("submit", name, player, "-1:23.4", "--subscore=1e-8")
    command.text("submit", name, "bo", "3:00:00", "--subscore=0.5", "--match-id=m")
    now, hour = datetime.now(UTC), timedelta(hours=1)
    span = (f"--since={now - hour}", f"--until={now + hour}")
    for words, shown in (
        (("top", name), "Ana   -1:23.4  0.00000001"),
        (("standings", name, player), "-1:23.4  0.00000001"),
        (("history", name, player), "-1:23.4  0.00000001"),
        (("score-at", name, "100"), "-1:23.4"),
        (("bands", "list", name), "-1:23.4"),
        (("held", "list", name), "3:00:00.0"),
        (("rollback", name, *span, "--max-score=1:00", "--dry-run"), "Ana     -1:23.4"),
    ):
        assert shown in command.text(*words)
        assert not re.search(r"1:23\.4|3:00:00\.0\b", command.text(*words, "--json"))
    (entry,) = command.json("top", name)
    assert (entry["score"], entry["subscores"]) == ("-83.4", ["0.00000001"])


def test_float_scores_and_dense_ranks(command, name):
    command.text("create", name, "--decimals=float")
    for player, score in (("ana", "1e300"), ("bo", "1e300"), ("cy", "-0.1")):
        command.text("submit", name, player, score)
    top = command.json("top", name, "--ties=dense")
    assert places(top) == [(1, "ana", "1e+300"), (1, "bo", "1e+300"), (2, "cy", "-0.1")]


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
