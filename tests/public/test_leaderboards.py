import pytest

from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.public.stub import refusal, rows


def test_a_name_alone_gets_the_defaults(api, name):
    assert api.CreateLeaderboard(definition={"name": name}).definition == pb.Definition(
        name=name,
        order="ORDER_HIGH",
        keep="KEEP_BEST",
        windows=["all"],
        everyone=True,
        history="7d",
    )


def test_every_option_is_kept(api, client, name):
    wanted = pb.Definition(
        name=name,
        order="ORDER_LOW",
        keep="KEEP_LATEST",
        decimals=3,
        subscores=["ORDER_HIGH", "ORDER_LOW"],
        windows=["all"],
        scopes=["region", "region+mode"],
        everyone=False,
        history="12h",
    )
    assert api.CreateLeaderboard(definition=wanted).definition == wanted
    assert api.GetLeaderboard(leaderboard=name).definition == wanted
    assert wanted in api.ListLeaderboards().definitions
    seen = client.leaderboard(name).definition()
    assert (seen.order, seen.keep, seen.subscores) == ("low", "latest", ("high", "low"))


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
        ({"decimals": -1}, "decimals must be"),
        ({"everyone": False}, "needs a scope"),
        ({"history": "soon"}, "history must"),
        ({"windows": ["fortnightly"]}, "fortnightly"),
    ],
)
def test_a_bad_definition_creates_nothing(api, name, options, cause):
    failure = refusal(api.create, name, **options)
    assert failure.startswith("INVALID_ARGUMENT")
    assert cause in failure
    assert refusal(api.GetLeaderboard, leaderboard=name).startswith("NOT_FOUND")
