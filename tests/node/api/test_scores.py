"""Best of N, floats, times, subscores with decimals, and dense ranks."""

from tests.node.api.stub import refusal, rows


def test_best_of_n_adds_up_times_and_needs_match_ids(api, name):
    board = api.create(name, order="ORDER_LOW", keep="KEEP_BEST_N", best_count=2, decimals=1)
    api.submit(name, "ana", "1:23.4", match_id="a")
    assert rows(api.Top(board=board).page) == []
    for match_id, time in (("b", "00:02:00"), ("c", "60")):
        api.submit(name, "ana", time, match_id=match_id)
    assert rows(api.Top(board=board).page) == [(1, "ana", "143.4")]
    assert api.Count(board=board, max_score="2:23.4").count == 1
    assert "match" in refusal(api.submit, name, "ana", "1")


def test_floats_rank_densely_and_have_tiers_from_the_bottom(api, name):
    board = api.create(name, float_scores=True, tiers=[{"name": "last", "rule": "bottom 1"}])
    for player, score in (("ana", "1e300"), ("bo", "1e300"), ("cy", "0.1")):
        api.submit(name, player, score)
    dense = {"board": board, "options": {"ties": "TIES_DENSE"}}
    assert rows(api.Top(**dense).page) == [
        (1, "ana", "1e+300"),
        (1, "bo", "1e+300"),
        (2, "cy", "0.1"),
    ]
    cy = api.Rank(**dense, player="cy").standing.entry
    assert (cy.rank, cy.tier) == (2, "last")
    assert api.RankOfScore(**dense, score="0").rank == 3
    assert float(api.History(leaderboard=name, player="cy").events[0].score) == 0.1
    for score in ("inf", "nan", "1e999"):
        assert refusal(api.submit, name, "di", score).startswith("INVALID_ARGUMENT")


def test_subscores_with_decimals_are_text_everywhere(api, name):
    board = api.create(name, subscores=["ORDER_HIGH"] * 2, subscore_decimals=[0, 1])
    (change,) = api.submit(name, "ana", "7", decimal_subscores=["3", "20.5"]).changes
    (event,) = api.History(leaderboard=name, player="ana").events
    for shown in (change.new_entry, event, *api.Top(board=board).page.entries):
        assert (shown.subscores, shown.decimal_subscores) == ([], ["3", "20.5"])
    assert api.RankOfScore(board=board, score="7", decimal_subscores=["3", "20.6"]).rank == 1
    assert api.RankOfScore(board=board, score="7", subscores=[3, 20]).rank == 2
    for fields, cause in (
        ({"decimal_subscores": ["3", "0.25"]}, "too many digits"),
        ({"decimal_subscores": ["3", "2"], "subscores": [3, 2]}, "either subscores or"),
    ):
        assert cause in refusal(api.submit, name, "bo", "1", **fields)
