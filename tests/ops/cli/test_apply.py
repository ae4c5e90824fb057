from datetime import UTC, datetime

import pytest

from rankband import Leagues, Teams


@pytest.fixture
def file(tmp_path):
    return tmp_path / "leaderboards.toml"


def actions(rows):
    return [(row["action"], row["changes"]) for row in rows]


def test_leaderboard_follows_the_file(command, client, name, file):
    start = f"[{name}]\nends = 2125-03-08T01:00:00+01:00\n"
    file.write_text(f'{start}retain = "9d"\n[{name}.tiers]\nz = "top 1"\na = "top 5%"\n')
    assert actions(command.json("apply", file)) == [("create", [])]
    created = client.leaderboard(name).definition()
    assert created.ends == datetime(2125, 3, 8, tzinfo=UTC)
    assert created.tiers == (("z", "top 1"), ("a", "top 5%"))

    file.write_text(f'{start}windows = ["all", "daily"]\n')
    update = [("update", ["windows", "retain", "tiers"])]
    assert actions(command.json("apply", file, "--dry-run")) == update
    assert client.leaderboard(name).definition() == created
    assert actions(command.json("apply", file)) == update
    assert actions(command.json("apply", file)) == [("none", [])]


def test_a_dry_run_shows_old_and_new_values_and_what_would_be_deleted(command, client, name, file):
    rules = {"cap": "reject score > 100", "emergency": "hold score > 5"}
    client.create(name, windows=["all", "daily"], retain="9d", rules=rules)
    options = 'remove_windows = ["daily"]\nrules = { cap = "reject score > 200" }'
    file.write_text(f"[{name}]\n{options}\n")
    said = command.text("apply", file, "--dry-run").splitlines()[3:]
    assert [line.removeprefix(f"{name}: ") for line in said] == [
        'changes windows from ["all", "daily"] to ["all"]',
        'deletes every board of window "daily"',
        'changes retain from "9d" to none',
        'changes rule "cap" from "reject score > 100" to "reject score > 200"',
        'deletes rule "emergency", which was "hold score > 5"',
    ]
    (row,) = command.json("apply", file, "--dry-run")
    assert row["values"]["retain"] == {"old": "9d", "new": None}
    assert dict(client.leaderboard(name).definition().rules) == rules


def test_impossible_change_stops_the_whole_file(command, client, name, file):
    client.create(name, windows=["all", "daily"])
    file.write_text(f"[{name}-new]\n[{name}]\n")
    assert "'all', 'daily' in windows; none can be removed" in command.failure("apply", file)
    assert f"{name}-new" not in [each.name for each in client.leaderboards()]


GAME = """
[NAME-clans.teams]
of = "NAME"
by = "clan"

[NAME]
keep = "best 5"
order = "low"
decimals = 1
unit = "seconds"
subscores = ["low", "high"]
subscore_decimals = [0, 1]
windows = ["weekly"]
scopes = ["clan"]
follow = ["clan"]
inactive_after = "30d"
leagues = { size = 30, divisions = ["bronze", "gold"], promote = 6 }

[NAME-idle]
decimals = "float"
windows = ["last 7d"]
subscores = ["low"]
subscore_decimals = [0]
"""


def test_teams_may_come_before_their_source_and_a_repeat_does_nothing(command, client, name, file):
    file.write_text(GAME.replace("NAME", name))
    planned = command.json("apply", file, "--dry-run")
    assert command.json("apply", file) == planned
    assert actions(planned) == [("create", [])] * 3
    assert all(row["definition"] in command.json("list") for row in planned)
    assert actions(command.json("apply", file)) == [("none", [])] * 3
    source, clans = (client.leaderboard(each).definition() for each in (name, f"{name}-clans"))
    assert (source.leagues, source.grace) == (Leagues(30, ["bronze", "gold"], 6), "0s")
    assert (clans.teams, clans.order, clans.unit) == (Teams(name, "clan"), "low", "seconds")

    file.write_text(GAME.replace("NAME", name).replace('unit = "seconds"', ""))
    assert actions(command.json("apply", file)) == [("update", ["unit"]), *[("none", [])] * 2]
    assert client.leaderboard(clans.name).definition().unit is None


def test_a_file_removes_only_what_it_names_and_suits_a_new_cluster_too(command, client, name, file):
    client.create(name, windows=["hourly", "all"], scopes=["a+b", "c"], follow=["a"])
    table = 'scopes = ["c"]\nremove_windows = ["hourly"]\nremove_scopes = ["b+a"]\n'
    file.write_text(f"[{name}]\n{table}[{name}-new]\n{table}")
    changes = ["windows", "scopes", "follow", "remove_windows", "remove_scopes"]
    assert actions(command.json("apply", file)) == [("update", changes), ("create", [])]
    assert actions(command.json("apply", file)) == [("none", [])] * 2
    left = client.leaderboard(name).definition()
    assert (left.windows, left.scopes, left.follow) == (("all",), ("c",), ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[NAME]", "unless remove_scopes names it"),
        ('[NAME]\nremove_scopes = ["clam"]', "unless remove_scopes names it"),
        ('[NAME]\nscopes = ["clan"]', "has 'clan' in follow"),
        ('[NAME]\nremove_scopes = ["clan"]', "to have the scope 'clan'"),
        ('[x]\nscopes = ["a"]\nremove_scopes = ["a"]', "in both scopes and remove_scopes"),
        ('[x.teams]\nof = "absent"\nby = "clan"', "no such leaderboard"),
        ('[x.teams]\nof = "NAME-new"\nby = "clan"', "to have the scope 'clan'"),
        ('[x.teams]\nof = "NAME-clans"\nby = "clan"', "teams itself"),
        ('[NAME-clans]\norder = "low"\nteams = {of = "NAME", by = "clan"}', "they take it from"),
        ("[NAME-clans]", "can never change"),
    ],
)
def test_teams_and_removals_are_checked_before_any_change(
    command, client, name, file, content, cause
):
    client.create(name, scopes=["clan"], follow=["clan"])
    client.create(f"{name}-clans", teams=Teams(name, "clan"))
    file.write_text(f"[NAME-new]\n{content}".replace("NAME", name))
    assert cause in command.failure("apply", file)
    assert f"{name}-new" not in [each.name for each in client.leaderboards()]
    client.delete(f"{name}-clans")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[a", "is not TOML"),
        ('[a]\nremove_scopes = "b"', "remove_scopes must be a list"),
        ("[a.leagues]\nseats = 3", "a table of size, divisions, promote, relegate"),
        ('keep = "sum"', "must be in a table"),
        ("[a]\nends = 2125-03-08T00:00:00", "leaderboard 'a': ends must be a datetime with a time"),
    ],
)
def test_wrong_file_names_its_fault(command, file, content, cause):
    file.write_text(content)
    assert cause in command.failure("apply", file)


def test_a_file_past_the_limit_is_refused(command, tmp_path):
    (tmp_path / "huge.toml").write_bytes(b"#" * (16 * 2**20 + 1))
    assert "over 16,777,216 bytes" in command.failure("apply", str(tmp_path / "huge.toml"))
