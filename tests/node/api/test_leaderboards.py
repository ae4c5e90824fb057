import pytest

from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.stub import refusal, rows


def test_a_name_alone_gets_the_defaults(api, name):
    assert api.CreateLeaderboard(definition={"name": name}).definition == pb.Definition(
        name=name,
        order="ORDER_HIGH",
        keep="KEEP_BEST",
        windows=["all"],
        everyone=True,
        history="7d",
        timezone="UTC",
        reset_at="00:00",
        week_start="WEEKDAY_MONDAY",
        grace="5m",
    )


def test_every_option_is_kept(api, client, name):
    wanted = pb.Definition(
        name=name,
        order="ORDER_LOW",
        keep="KEEP_LATEST",
        decimals=3,
        subscores=["ORDER_HIGH", "ORDER_LOW"],
        windows=["weekly", "all", "season", "0 12 1 * *"],
        scopes=["region", "region+mode"],
        everyone=False,
        history="12h",
        timezone="Europe/Berlin",
        reset_at="04:00",
        week_start="WEEKDAY_SUNDAY",
        grace="90s",
        retain="30d",
        starts={"seconds": 4_000_000_000, "nanos": 1000},
        ends={"seconds": 4_100_000_000},
        max_attempts=3,
        tiers=[{"name": "gold", "rule": "top 5%"}, {"name": "bronze", "rule": "score 60.5"}],
        dump_every="1d",
        subscore_decimals=[0, 1],
        unit="seconds",
        follow=["mode"],
        inactive_after="20d",
    )
    assert api.CreateLeaderboard(definition=wanted).definition == wanted
    assert api.GetLeaderboard(leaderboard=name).definition == wanted
    assert wanted in api.ListLeaderboards().definitions
    seen = client.leaderboard(name).definition()
    assert (seen.order, seen.keep, seen.subscores) == ("low", "latest", ("high", "low"))


@pytest.mark.parametrize(
    "options",
    [
        {"keep": "KEEP_BEST_N", "best_count": 5, "windows": ["last 7d"]},
        {"float_scores": True, "subscores": ["ORDER_LOW"] * 8},
        {
            "windows": ["weekly"],
            "leagues": {"size": 30, "divisions": ["b", "a"], "promote": 6, "relegate": 5},
        },
    ],
    ids=["best 5", "float", "leagues"],
)
def test_options_that_exclude_others_are_kept(api, name, options):
    wanted = pb.Definition(name=name, **options)
    created = api.CreateLeaderboard(definition=wanted).definition
    assert [getattr(created, each) for each in options] == [getattr(wanted, o) for o in options]
    assert api.CreateLeaderboard(definition=created).definition == created


def test_creating_again_is_fine_only_with_the_same_options(api, name):
    api.create(name)
    api.create(name, keep="KEEP_BEST")
    assert refusal(api.create, name, keep="KEEP_SUM").startswith("ALREADY_EXISTS: leaderboard")


def test_an_update_changes_only_what_it_names(api, name):
    api.create(name, scopes=["region"], history="1d")
    updated = api.UpdateLeaderboard(leaderboard=name, add_scopes=["mode"]).definition
    assert (updated.scopes, updated.history) == (["region", "mode"], "1d")
    updated = api.UpdateLeaderboard(leaderboard=name, history="2d").definition
    assert (updated.scopes, updated.history) == (["region", "mode"], "2d")


def test_an_option_is_set_left_alone_or_cleared(api, name):
    def update(**fields):
        return api.UpdateLeaderboard(leaderboard=name, **fields).definition

    plain = api.CreateLeaderboard(definition={"name": name}).definition
    options = {"retain": "30d", "max_attempts": 3, "dump_every": "1d"}
    options |= {"inactive_after": "9d", "unit": "seconds"}
    tiers = [{"name": "gold", "rule": "top 1"}, {"name": "bronze", "rule": "top 50%"}]
    wanted = pb.Definition(tiers=tiers, **options)
    wanted.MergeFrom(plain)
    assert update(tiers={"tiers": tiers}, **options) == wanted
    assert update(grace="5m") == wanted
    assert (
        update(retain="", max_attempts=0, dump_every="", inactive_after="", unit="", tiers={})
        == plain
    )


def test_an_update_removes_windows_and_scopes_and_can_be_repeated(api, name):
    board = api.create(name, windows=["hourly", "all"], scopes=["contry", "clan"])
    api.submit(name, "ana", "5", scope={"contry": "FR", "clan": "wolves"})
    changes = {"remove_windows": ["hourly"], "remove_scopes": ["contry"], "add_follow": ["clan"]}
    for _ in range(2):
        updated = api.UpdateLeaderboard(leaderboard=name, **changes).definition
        assert (updated.windows, updated.scopes, updated.follow) == (["all"], ["clan"], ["clan"])
    assert rows(api.Top(board=board | {"scope": {"clan": "wolves"}}).page) == [(1, "ana", "5")]
    assert "contry" in refusal(api.Top, board=board | {"scope": {"contry": "FR"}})
    failure = refusal(api.UpdateLeaderboard, leaderboard=name, remove_scopes=["mode"])
    assert failure.startswith("INVALID_ARGUMENT: remove_scopes names 'mode'")


def test_the_calendar_can_change_until_a_window_goes_by_it(api, name):
    api.create(name)
    calendar = {"timezone": "Asia/Tokyo", "reset_at": "04:00", "week_start": pb.WEEKDAY_FRIDAY}
    updated = api.UpdateLeaderboard(leaderboard=name, add_windows=["weekly"], **calendar).definition
    assert updated.windows == ["all", "weekly"]
    assert {option: getattr(updated, option) for option in calendar} == calendar
    failure = refusal(api.UpdateLeaderboard, leaderboard=name, timezone="UTC")
    assert failure.startswith("ALREADY_EXISTS: timezone")


def test_a_leaderboard_created_again_starts_empty(api, ten, name):
    api.DeleteLeaderboard(leaderboard=name)
    assert name not in [each.name for each in api.ListLeaderboards().definitions]
    api.create(name)
    api.submit(name, "d", "1")
    assert rows(api.Top(board=ten).page) == [(1, "d", "1")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order": 7}, "order must be"),
        ({"keep": -1}, "keep must be"),
        ({"subscores": [9]}, "a subscore's order must be"),
        ({"subscores": ["ORDER_UNSPECIFIED"]}, "a subscore's order must be"),
        ({"decimals": -1}, "a whole number from 0 to 18"),
        ({"keep": "KEEP_BEST_N"}, "KEEP_BEST_N needs best_count"),
        ({"best_count": 3}, "best_count needs KEEP_BEST_N"),
        ({"float_scores": True, "decimals": 1}, "float_scores cannot be combined with decimals"),
        ({"float_scores": True, "keep": "KEEP_SUM"}, "cannot be combined with keep"),
        ({"subscore_decimals": [1]}, "one number for each of subscores"),
        ({"unit": "laps"}, "unit must be"),
        ({"follow": ["clan"]}, "no key of the scopes"),
        ({"inactive_after": "0s"}, "inactive_after must be"),
        ({"teams": {}}, "the leaderboard that teams are of"),
        ({"teams": {"of": "a", "by": "b", "combine": "mean"}}, "combine must be"),
        ({"leagues": {}}, "a league's size must be"),
        ({"leagues": {"size": 5}}, "leagues cannot be combined with windows"),
        ({"everyone": False}, "needs a scope"),
        ({"history": "soon"}, "history must"),
        ({"windows": ["fortnightly"]}, "fortnightly"),
        ({"timezone": "Mars/Olympus"}, "timezone must be"),
        ({"week_start": 8}, "week_start must be"),
        ({"max_attempts": 0}, "max_attempts must be"),
        ({"starts": {"seconds": 2**62}}, "starts must be"),
        ({"starts": {"seconds": 9}, "ends": {"seconds": 8}}, "ends must be later"),
        ({"tiers": [{"name": "gold"}]}, "tier 'gold' must look like"),
        ({"tiers": [{"name": "gold", "rule": "top 1"}] * 2}, "two tiers are named 'gold'"),
    ],
)
def test_a_bad_definition_creates_nothing(api, name, options, cause):
    failure = refusal(api.create, name, **options)
    assert failure.startswith("INVALID_ARGUMENT")
    assert cause in failure
    assert refusal(api.GetLeaderboard, leaderboard=name).startswith("NOT_FOUND")
