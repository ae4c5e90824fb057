"""Cached answers, approximate ranks, percentiles and tiers."""

import asyncio
import random
from collections import Counter

import pytest

from rankband import InvalidArgument, Submit, Unavailable
from rankband.reads.cache import MISS, Cache
from tests.simulation.loop import simulate
from tests.support.timed_scene import fill, scene

ROOMY = {"head_keys": 512, "chunk_keys": 65_536, "run_file_bytes": 2**24, "feed_bytes": 2**20}
ROOMY |= {"batch_rows": 4000, "segment_bytes": 2**24, "kept_log_bytes": 2**26}


def count_calls(s):
    calls = Counter()
    s.cluster.wires.watch = lambda address, method, request: calls.update([method.name])
    return calls


@scene()
async def test_an_answer_is_reused_until_it_is_too_old_and_refreshed_once(s):
    arena = await s.client.create("a")
    await fill(arena, 3)
    first = await arena.board().top(2, max_age=5)
    await arena.submit("new", 99)
    calls = count_calls(s)
    assert await arena.board().top(2, max_age=5, timeout=3) is first
    assert not calls
    for options in ({}, {"max_age": 0}, {"max_age": 5, "ties": "shared"}):
        assert (await arena.board().top(2, **options))[0].player == "new"
    await asyncio.sleep(5)
    calls.clear()
    pages = await asyncio.gather(*(arena.board().top(2, max_age=5) for _ in range(50)))
    assert ({page[0].player for page in pages}, calls["page"]) == ({"new"}, 1)


@scene()
async def test_each_board_and_argument_has_its_own_cached_answer(s):
    arena = await s.client.create("a", scopes=["region"])
    await arena.submit_many([Submit("ana", 1, scope={"region": "eu"}), Submit("bo", 2)])
    everyone, eu = arena.board(), arena.board(scope={"region": "eu"})
    assert [(await board.rank("ana", max_age=9)).rank for board in (everyone, eu)] == [2, 1]
    standings = await everyone.ranks(["bo", "ana"], max_age=9)
    assert await everyone.ranks(iter(["bo", "ana"]), max_age=9) is standings
    for wrong in (-1, "5", float("nan")):
        with pytest.raises(InvalidArgument, match="max_age"):
            await everyone.rank("ana", max_age=wrong)
    with pytest.raises(InvalidArgument, match="a player id must be text"):
        await everyone.ranks([["ana"]], max_age=9)


def test_the_cache_is_bounded_and_a_waiter_keeps_its_own_timeout():
    async def scenario():
        cache = Cache(most_rows=10)
        for key in "abc":
            await cache.get(key, 60, 1, lambda _: asyncio.sleep(0, [1, 2, 3]))
        assert [cache.peek(key, 60) for key in "abc"] == [MISS, [1, 2, 3], [1, 2, 3]]
        slow = asyncio.create_task(cache.get("d", 60, 99, lambda _: asyncio.sleep(50)))
        await asyncio.sleep(0)
        with pytest.raises(Unavailable, match="within 1 s"):
            await cache.get("d", 60, 1, lambda _: asyncio.sleep(0))
        waiting = asyncio.create_task(cache.get("d", 60, 9, lambda _: asyncio.sleep(0, "mine")))
        await asyncio.sleep(1)
        slow.cancel()
        assert await waiting == "mine"

    simulate(scenario)


def test_the_blocking_client_answers_from_the_cache(client, name):
    arena = client.create(name)
    empty = arena.board().top(max_age=3600)
    arena.submit("ana", 1)
    assert arena.board().top(max_age=3600) is empty
    assert len(arena.board().top(max_age=None)) == 1


@pytest.mark.parametrize("ties", ["ordinal", "shared"])
@pytest.mark.parametrize("shape", ["skewed", "tied"])
def test_an_approximate_rank_is_within_its_error_and_the_top_is_exact(shape, ties):
    async def scenario(s):
        pick, arena = random.Random(0), await s.client.create("a")
        players, board = [f"p{number}" for number in range(12_000)], arena.board()
        for some in (players, players[::3]):
            scores = (
                int(pick.paretovariate(1.1) * (100 if shape == "skewed" else 0.2)) for _ in some
            )
            await arena.submit_many(list(map(Submit, some, scores)))
        await board.split(into=3)
        truths = await board.ranks(players, ties=ties)
        guesses = await board.ranks(players, ties=ties, approximate=True)
        for truth, guess in zip(truths, guesses, strict=True):
            assert abs(guess.rank - truth.rank) <= guess.rank_error <= 0.001 * len(players)
            assert guess.exact == (guess.rank_error == 0) >= (truth.rank <= 1000)
        last, calls = max(truths, key=lambda truth: truth.rank), count_calls(s)
        guess = await board.rank(last.player, ties=ties, approximate=True)
        assert (guess.exact, calls["lookup"], calls["count"], calls["histogram"]) == (
            False,
            1,
            0,
            0,
        )

    scene(**ROOMY, snapshot_log_bytes=2**24)(scenario)()


@scene()
async def test_the_score_at_a_percentile(s):
    arena = await s.client.create("a")
    board = arena.board()
    assert await board.score_at(50) is None
    assert await board.rank("nobody", approximate=True) is None
    await fill(arena, 200)
    assert [await board.score_at(p) for p in (100, 99.5, 99.4, 50, 0)] == [199, 198, 198, 99, 0]
    assert (await board.rank("p198")).percentile == 99.5
    with pytest.raises(InvalidArgument, match="percentile must be a number from 0 to 100"):
        await board.score_at(101)


@scene()
async def test_an_entry_is_in_the_first_tier_whose_rule_it_meets(s):
    tiers = {"legend": "top 1", "gold": "top 25%", "silver": "score 4"}
    arena = await s.client.create("a", order="low", tiers=tiers)
    await fill(arena, 10)
    board, expected = arena.board(), ["legend", "gold", "gold", "silver", "silver", None]
    assert [entry.tier for entry in await board.top(6)] == expected
    assert [entry.tier for entry in await board.friends(["p2", "p9"])] == ["gold", None]
    await arena.update(tiers={"all": "top 100%"})
    assert (await board.rank("p9")).tier == "all"
    for option in ("tiers", "rules"):
        for call in (s.client.create, s.client.update):
            with pytest.raises(InvalidArgument, match=f"{option} must be like"):
                await call("a", **{option: iter(tiers.items())})
