"""Profiles, moves, merges, teams and leagues."""

import pytest

from rankband_protos.v1 import events_pb2
from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.stub import refusal, rows

PROFILE = pb.Profile(name="Ana", data=b"\x00\x01avatar\x00")
LEAGUES = {"size": 2, "divisions": ["bronze", "gold"], "promote": 1, "relegate": 1}


@pytest.fixture
def ana(name):
    """A profile shows on every leaderboard, so each test has a player of its own."""
    return f"{name}-ana"


def test_a_profile_is_replaced_whole_and_cleared(api, ana):
    assert not api.GetProfile(player=ana).HasField("profile")
    for profile in (PROFILE, pb.Profile(data=b"x"), pb.Profile(name="A")):
        cut = api.SetProfile(player=ana, profile=profile).cut
        assert api.GetProfile(player=ana, min_cut=cut).profile == profile
    api.SetProfile(player=ana)
    assert not api.GetProfile(player=ana).HasField("profile")


def test_every_read_of_entries_can_bring_profiles(api, name, ana):
    board = api.create(name)
    api.submit(name, ana, "5")
    api.SetProfile(player=ana, profile=PROFILE)

    def entries(with_profile):
        read = {"board": board, "options": {"with_profile": with_profile}}
        watch = {"board": board, "with_profile": with_profile, "timeout": 60}
        standings = api.Standings(leaderboard=name, player=ana, options=read["options"]).boards
        return [
            *api.Top(**read).page.entries,
            *api.Page(**read).page.entries,
            *api.Around(**read, player=ana).page.entries,
            *api.Friends(**read, players=[ana]).page.entries,
            *next(api.Scan(**read)).page.entries,
            *next(api.WatchTop(**watch)).page.entries,
            next(api.WatchRank(**watch, player=ana)).standing.entry,
            api.Rank(**read, player=ana).standing.entry,
            api.Ranks(**read, players=[ana]).players[0].standing.entry,
            standings[0].standing.entry,
        ]

    assert [entry.profile for entry in entries(True)] == [PROFILE] * 10
    assert not any(entry.HasField("profile") for entry in entries(False))


def test_teams_follow_moves_and_merges(api, name):
    api.create(name, keep="KEEP_SUM", scopes=["clan"], follow=["clan"])
    for player, score in (("ana", "5"), ("bo", "3"), ("guest", "1")):
        api.submit(name, player, score, match_id=player, scope={"clan": "wolves"})
    clans = api.create(f"{name}-clans", teams={"of": name, "by": "clan"})
    assert api.GetLeaderboard(**clans).definition.teams == pb.Teams(
        of=name, by="clan", combine="sum"
    )

    def teams():
        return rows(api.Top(board=clans, options={"min_cut": api.CatchUp(**clans).cut}).page)

    assert teams() == [(1, "wolves", "9")]
    move = {"leaderboard": name, "player": "bo", "scope": {"clan": "bears"}}
    moved = api.MovePlayer(**move)
    assert (moved.changed, api.MovePlayer(**move).changed) == (True, False)
    bears = {"leaderboard": name, "scope": {"clan": "bears"}}
    assert rows(api.Top(board=bears, options={"min_cut": moved.cut}).page) == [(1, "bo", "3")]
    merge = {"leaderboard": name, "player": "guest", "into": "bo", "reason": "signed up"}
    assert [api.MergePlayers(**merge).changed for _ in range(2)] == [True, False]
    assert teams() == [(1, "wolves", "5"), (2, "bears", "4")]
    api.MovePlayer(leaderboard=name, player="ana", scope={"clan": ""})
    assert teams() == [(1, "bears", "4")]

    events = api.History(leaderboard=name, player="bo").events
    (note,) = (event for event in events if event.kind == events_pb2.EVENT_KIND_MERGE)
    assert note.reason == "signed up"
    assert {e.match_id: e.merge for e in events if e is not note and e.match_id} == {
        "guest": note.merge,
        "bo": "",
    }
    api.Ban(leaderboard=name, player="ana")
    assert refusal(api.MergePlayers, **merge | {"player": "ana"}).startswith("ALREADY_EXISTS")
    assert refusal(api.submit, clans["leaderboard"], "x", "1").startswith("INVALID_ARGUMENT")
    assert refusal(api.DeleteLeaderboard, leaderboard=name).startswith("ALREADY_EXISTS")


def test_a_league_names_its_board_whose_entries_have_zones(api, name):
    everyone, whose = api.create(name, windows=["season"], leagues=LEAGUES), {"leaderboard": name}
    assert not api.GetLeague(**whose, player="ana").HasField("league")
    for player, score in (("ana", "5"), ("bo", "3"), ("cy", "9")):
        api.submit(name, player, score)
    league = api.GetLeague(**whose, player="ana").league
    assert (league.id, league.division, league.board.period) == ("bronze-1", "bronze", "1")
    assert [e.zone for e in api.Top(board=league.board).page.entries] == [pb.ZONE_UP, pb.ZONE_STAY]
    assert {e.zone for e in api.Top(board=everyone).page.entries} == {pb.ZONE_UNSPECIFIED}

    api.EndSeason(**whose, period="1")
    cut = api.Submit(**whose, submission={"player": "ana", "score": "1"}).cut
    assert api.GetLeague(**whose, player="ana", min_cut=cut).league.id == "gold-1"
    for earlier in ({"periods_ago": 1}, {"period": "1"}):
        assert api.GetLeague(**whose, player="ana", **earlier).league == league


def test_the_stream_tells_of_profiles_moves_and_seats(api, name, ana):
    start = api.SetProfile(player=ana, profile={"name": "earlier"}).cut
    api.create(name, windows=["season"], leagues=LEAGUES, scopes=["clan"], follow=["clan"])
    api.SetProfile(player=ana, profile=PROFILE)
    api.submit(name, ana, "5", scope={"clan": "wolves"})
    responses = api.WatchEvents(after=start, follow=False, timeout=60)
    last = {event.kind: event for each in responses for event in each.events if event.player == ana}
    profile, move, seat = (
        last[events_pb2.EventKind.Value(f"EVENT_KIND_{kind}")]
        for kind in ("PROFILE", "MOVE", "SEAT")
    )
    assert pb.Profile(name=profile.name, data=profile.data) == PROFILE
    assert (move.scope, bool(move.state)) == ({"clan": "wolves"}, True)
    assert seat.scope == {"league": "bronze-1", "division": "bronze"}


def test_a_bad_request_is_told_why(api, name):
    own = api.create(name, scopes=["clan", "mode"], follow=["clan"])
    ana = own | {"player": "ana"}
    for rpc, fields, cause in (
        ("SetProfile", {}, "player id"),
        ("SetProfile", {"player": "ana", "profile": {"name": "a\nb"}}, "name"),
        ("SetProfile", {"player": "ana", "profile": {"data": bytes(1025)}}, "1024"),
        ("GetProfile", {"player": "ana", "min_cut": "nonsense"}, "cut"),
        ("MovePlayer", ana, "scope must be like"),
        ("MovePlayer", ana | {"scope": {"mode": "duel"}}, "follow"),
        ("MergePlayers", ana, "player id"),
        ("MergePlayers", ana | {"into": "ana"}, ""),
        ("GetLeague", ana, "leagues"),
        ("CatchUp", own, "teams"),
    ):
        failure = refusal(getattr(api, rpc), **fields)
        assert failure.startswith("INVALID_ARGUMENT"), failure
        assert cause in failure.replace(",", "")
    teams = {"of": "absent", "by": "clan"}
    assert refusal(api.create, f"{name}-clans", teams=teams).startswith("NOT_FOUND")
