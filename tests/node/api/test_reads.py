import pytest

from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.stub import refusal, rows

SHARED = {"ties": "TIES_SHARED"}


def players(page):
    return " ".join(entry.player for entry in page.entries)


def test_sizes_have_defaults_and_zero_is_not_one(api, name):
    board = api.create(name)
    submissions = [{"player": f"p{n}", "score": str(-n)} for n in range(1200)]
    api.SubmitMany(leaderboard=name, submissions=submissions)
    assert len(api.Top(board=board).page.entries) == 10
    assert len(api.Page(board=board).page.entries) == 50
    assert len(api.Around(board=board, player="p99").page.entries) == 11
    assert [len(each.page.entries) for each in api.Scan(board=board)] == [1000, 200]
    empty = api.Top(board=board, size=0).page
    assert (players(empty), empty.total, empty.exact) == ("", 1200, True)
    assert players(api.Around(board=board, player="p99", each_side=0).page) == "p99"


def test_tokens_lead_to_the_end_and_back(api, ten):
    first = api.Page(board=ten, size=4).page
    second = api.Page(board=ten, size=4, after=first.next).page
    last = api.Page(board=ten, size=4, after=second.next).page
    assert (first.previous, rows(last), last.next) == ("", [(9, "p9", "20"), (10, "p10", "10")], "")
    assert players(api.Page(board=ten, size=4, before=last.previous).page) == "p5 p6 p7 p8"
    assert refusal(api.Page, board=ten, after=last.next).startswith("INVALID_ARGUMENT")


def test_a_page_by_place_or_by_score(api, ten):
    assert players(api.Page(board=ten, start=3, size=2).page) == "p3 p4"
    assert players(api.Page(board=ten, min_score="30", max_score="50").page) == "p6 p7 p8"
    assert players(api.Page(board=ten, max_score="0").page) == ""


def test_a_standing_has_its_share_of_the_board(api, ten):
    response = api.Rank(board=ten, player="p3")
    standing = response.standing
    assert (standing.entry.rank, standing.total, standing.percentile) == (3, 10, 80)
    assert standing.exact
    assert response.cut


def test_an_absent_player_has_no_standing_and_a_score_of_zero_has_one(api, name):
    board = api.create(name)
    api.submit(name, "a", "0")
    api.submit(name, "b", "0")
    assert not api.Rank(board=board, player="nobody").HasField("standing")
    assert not api.Around(board=board, player="nobody").page.entries
    response = api.Ranks(board=board, players=["b", "nobody", "a"])
    assert [
        (row.player, row.standing.entry.rank if row.HasField("standing") else None)
        for row in response.players
    ] == [("b", 2), ("nobody", None), ("a", 1)]
    assert response.cut


def test_around_stops_at_the_ends(api, ten):
    assert players(api.Around(board=ten, player="p2", each_side=2).page) == "p1 p2 p3 p4"
    assert players(api.Around(board=ten, player="p10", each_side=2).page) == "p8 p9 p10"


def test_only_friends_have_two_ranks(api, ten):
    page = api.Friends(board=ten, players=["p9", "nobody", "p4", "p9"]).page
    assert [(e.player, e.rank, e.board_rank) for e in page.entries] == [("p4", 1, 4), ("p9", 2, 9)]
    assert not api.Top(board=ten).page.entries[0].HasField("board_rank")


def test_a_count_includes_both_ends(api, ten):
    assert api.Count(board=ten).count == 10
    assert api.Count(board=ten, min_score="30", max_score="50").count == 3
    assert api.Count(board=ten, max_score="0").count == 0


def test_every_read_can_share_ties(api, name):
    board = api.create(name)
    for player, score in zip("abcd", ["101", "100", "100", "99"], strict=True):
        api.submit(name, player, score)
    for options, ranks in ((None, [1, 2, 3, 4]), (SHARED, [1, 2, 2, 4])):
        read = {"board": board, "options": options}
        for response in (
            api.Top(**read),
            api.Page(**read),
            api.Around(**read, player="b"),
            api.Friends(**read, players=list("abcd")),
            *api.Scan(**read),
        ):
            assert [entry.rank for entry in response.page.entries] == ranks
        assert api.Rank(**read, player="c").standing.entry.rank == ranks[2]
        assert api.Ranks(**read, players=["c"]).players[0].standing.entry.rank == ranks[2]
    assert api.RankOfScore(board=board, score="100").rank == 4
    assert api.RankOfScore(board=board, score="100", options=SHARED).rank == 2


def test_subscores_break_ties(api, name):
    board = api.create(name, subscores=["ORDER_LOW"])
    for player, score, subscore in (("a", "100", 50), ("b", "100", 40), ("c", "101", 99)):
        api.submit(name, player, score, subscores=[subscore])
    entries = api.Top(board=board).page.entries
    assert [(e.player, *e.subscores) for e in entries] == [("c", 99), ("b", 40), ("a", 50)]
    assert api.RankOfScore(board=board, score="100", subscores=[45]).rank == 3


def test_data_comes_only_when_asked_for(api, name):
    board = api.create(name)
    api.submit(name, "ana", "1", data=b"\x00ghost\x00")
    for with_data, data in ((False, None), (True, b"\x00ghost\x00")):
        read = {"board": board, "options": {"with_data": with_data}}
        for entry in (
            *api.Top(**read).page.entries,
            *api.Page(**read).page.entries,
            *api.Around(**read, player="ana").page.entries,
            *api.Friends(**read, players=["ana"]).page.entries,
            api.Rank(**read, player="ana").standing.entry,
            api.Ranks(**read, players=["ana"]).players[0].standing.entry,
        ):
            assert (entry.data if entry.HasField("data") else None) == data


def test_a_scope_selects_its_board(api, name):
    board = api.create(name, scopes=["region"])
    api.submit(name, "ana", "1", scope={"region": "eu"})
    api.submit(name, "bo", "2", scope={"region": "us"})
    assert players(api.Top(board={**board, "window": "all"}).page) == "bo ana"
    assert players(api.Top(board={**board, "scope": {"region": "eu"}}).page) == "ana"
    for wrong in ({"scope": {"mode": "duel"}}, {"window": "daily"}):
        assert refusal(api.Top, board={**board, **wrong}).startswith("INVALID_ARGUMENT")


def test_cuts_pass_between_this_api_and_the_client_library(api, client, name):
    arena = client.create(name)
    options = {"min_cut": arena.submit("ana", 1).cut, "max_age": {"seconds": 1}}
    assert api.Count(board={"leaderboard": name}, options=options).count == 1
    cut = api.Submit(leaderboard=name, submission={"player": "bo", "score": "2"}).cut
    assert arena.board().count(min_cut=cut) == 2


def test_a_scan_stays_at_one_cut_while_players_move(api, ten, name):
    scan = api.Scan(board=ten, size=1)
    pages = [next(scan).page]
    api.submit(name, "p10", "1000")
    pages += [response.page for response in scan]
    assert list(map(players, pages)) == [f"p{n}" for n in range(1, 11)]
    assert len({page.cut for page in pages}) == 1


def test_a_scan_of_an_empty_board_gives_one_page(api, name):
    (response,) = api.Scan(board=api.create(name))
    assert (response.page.total, response.page.exact) == (0, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ties": 99}, "ties must be"),
        ({"min_cut": "yesterday"}, "'yesterday' is not a cut"),
        ({"max_age": {"seconds": -1}}, "max_age must be"),
        ({"max_age": {"seconds": 5, "nanos": -1}}, "max_age must be"),
    ],
)
def test_every_read_refuses_bad_options(api, ten, options, cause):
    reads = {
        "Top": {},
        "Page": {},
        "Rank": {"player": "p1"},
        "Ranks": {"players": ["p1"]},
        "Around": {"player": "p1"},
        "Friends": {"players": ["p1"]},
        "Count": {},
        "RankOfScore": {"score": "1"},
        "Scan": {},
        "ScoreAt": {"percentile": 50},
    }
    for rpc, fields in reads.items():
        failure = refusal(getattr(api, rpc), board=ten, options=pb.ReadOptions(**options), **fields)
        assert failure.startswith(f"INVALID_ARGUMENT: {cause}")


@pytest.mark.parametrize(
    ("rpc", "fields", "cause"),
    [
        ("Top", {"size": -1}, "size must be"),
        ("Page", {"start": 0}, "start must be"),
        ("Page", {"min_score": "many"}, "min_score must be"),
        ("Rank", {}, "a player id must be"),
        ("RankOfScore", {}, "score is required"),
        ("Scan", {"size": 0}, "size must be"),
        ("Scan", {"options": {"with_data": True}}, "a scan cannot fetch data"),
        ("ScoreAt", {}, "percentile is required"),
        ("ScoreAt", {"percentile": float("nan")}, "percentile must be"),
        ("WatchTop", {"size": 10_001}, "size must be"),
        ("WatchTop", {"every": {}}, "every must be"),
        ("WatchTop", {"ties": 99}, "ties must be"),
        ("WatchRank", {}, "a player id must be"),
        ("WatchRank", {"player": "p1", "every": {"seconds": -1}}, "every must be"),
    ],
)
def test_a_bad_read_names_its_cause(api, ten, rpc, fields, cause):
    assert refusal(getattr(api, rpc), board=ten, **fields).startswith(f"INVALID_ARGUMENT: {cause}")


def test_callers_who_allow_an_old_answer_share_one(api, ten, name):
    old = {"max_age": {"seconds": 600}}
    reads = [
        lambda options: api.Top(board=ten, options=options).page.total,
        lambda options: api.Rank(board=ten, options=options, player="p10").standing.total,
        lambda options: (
            api.Friends(board=ten, options=options, players=["p10"]).page.entries[0].board_rank
        ),
        lambda options: api.Count(board=ten, options=options).count,
    ]
    assert {read(old) for read in reads} == {10}
    cut = api.Submit(leaderboard=name, submission={"player": "ana", "score": "500"}).cut
    assert {read(old) for read in reads} == {10}
    assert {read({}) for read in reads} == {11}
    assert {read({**old, "min_cut": cut}) for read in reads} == {11}


def test_an_approximate_rank_is_within_its_error_and_exact_near_the_top(api, name):
    board = api.create(name)
    for start in range(0, 6000, 2000):
        submissions = [{"player": f"p{n}", "score": str(-n)} for n in range(start, start + 2000)]
        api.SubmitMany(leaderboard=name, submissions=submissions)
    ranks = api.Ranks(board=board, players=["p9", "p4000"], approximate=True)
    near, far = (row.standing for row in ranks.players)
    assert (near.entry.rank, near.rank_error, near.exact) == (10, 0, True)
    assert abs(far.entry.rank - 4001) <= far.rank_error
    assert far.rank_error
    assert not far.exact
    assert api.Rank(board=board, player="p4000", approximate=True).standing == far


def test_an_entry_names_the_first_tier_whose_rule_it_meets(api, ten, name):
    tiers = [{"name": "gold", "rule": "top 10%"}, {"name": "bronze", "rule": "score 90"}]
    api.UpdateLeaderboard(leaderboard=name, tiers={"tiers": tiers})
    assert [e.tier for e in api.Top(board=ten, size=3).page.entries] == ["gold", "bronze", ""]


def test_the_score_at_a_percentile_is_absent_on_an_empty_board(api, ten, name):
    assert [api.ScoreAt(board=ten, percentile=p).score for p in (100, 80, 0)] == ["100", "80", "10"]
    assert not api.ScoreAt(board=api.create(f"{name}-empty"), percentile=50).HasField("score")
