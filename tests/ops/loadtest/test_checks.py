"""The checks pass a real node's answers, and fail each of them with a fault planted."""

from dataclasses import replace

import pytest

import rankband
from rankband import Page
from rankband_ops.loadtest.checks import RankBounds, fault_in_page, fault_in_standing
from rankband_ops.loadtest.game_server import Findings
from rankband_ops.loadtest.population import player_id
from rankband_ops.loadtest.run import check_at_end, filled_arena
from rankband_ops.local.processes import on_loopback

PLAYERS = 200


@pytest.fixture
def arena(node):
    with filled_arena(on_loopback([node]), PLAYERS) as filled:
        yield filled


@pytest.fixture
def board(arena, client):
    return client.leaderboard(arena.name).board()


def test_a_wrong_standing_is_caught(arena, board):
    def fault(standing):
        return fault_in_standing(standing, 7, arena.population.acknowledged[7], arena.population)

    right = board.rank(player_id(7))
    assert fault(right) is None
    assert "has no entry" in fault(None)
    for change, words in [
        ({"player": "bo"}, "names bo"),
        ({"score": right.score - 10}, "has the score"),
        ({"score": right.score + 10}, "has the score"),
        ({"rank": 0}, "has rank 0"),
        ({"total": PLAYERS + 1}, "has 201 entries"),
    ]:
        assert words in fault(replace(right, **change))


def test_a_wrong_page_is_caught(arena, board):
    def fault(entries, around=None):
        page = Page(entries, PLAYERS, True, "")
        return fault_in_page(page, around, 3, True, arena.population)

    first, second, third, fourth = board.top(4)
    assert fault([first, second, third]) is fault([second, third], third.player) is None
    assert "at 4, after" in fault([first, second, fourth])
    assert "at 2, after" in fault([replace(second, rank=1), replace(first, rank=2), third])
    assert "twice" in fault([first, second, replace(third, player=first.player)])
    assert "not whole" in fault([first, second])
    assert "not whole" in fault([second, third, fourth])
    assert "lacks that player" in fault([first, second], third.player)


def test_once_submits_have_stopped_a_rank_that_is_off_by_one_is_caught(arena, board):
    bounds = RankBounds(arena.population, at_end=True)
    for entry in board.top(PLAYERS, ties="shared"):
        faults = [bounds.fault(entry.score, entry.rank + off, shared=True) for off in (-1, 0, 1)]
        assert list(map(bool, faults)) == [True, False, True]


def test_an_acknowledged_submit_that_was_lost_is_caught_and_an_unknown_one_is_not(arena, client):
    def verdict(ranks=()):
        findings = [Findings(ranks=list(ranks))]
        return check_at_end(client.leaderboard(arena.name), arena.population, findings)

    score = arena.population.set_record(0)
    assert verdict().checked > PLAYERS / 2
    assert verdict().wrong == 0
    assert verdict([(10**9, 2)]).wrong == 1
    arena.population.acknowledge(0, score)
    assert f"{player_id(0)} has the score {score - 10}, not {score}" in verdict().examples


def test_the_leaderboard_is_removed_after_an_error(node, client):
    with pytest.raises(ZeroDivisionError), filled_arena(on_loopback([node]), 1) as arena:
        raise ZeroDivisionError
    with pytest.raises(rankband.NotFound):
        client.leaderboard(arena.name).definition()
