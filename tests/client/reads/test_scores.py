"""Dense ranks, best of N, rolling windows, floats, times and subscores with decimals."""

from decimal import Decimal

import pytest

import rankband
from rankband import Definition, InvalidArgument, Leagues, Submit, Teams, limits
from tests.support.cases import case, refused
from tests.support.timed_scene import DAY, fill, rows, scene


async def with_scores(c, scores, **options):
    arena = await c.client.create("arena", **options)
    for player, score in scores:
        await arena.submit(player, score, match_id=f"{player}{score}")
    await c.shatter(arena.board())
    return arena


@case
async def test_dense_ranks_on_every_read_and_in_an_archive(c):
    scores = [("gone", 99), *zip("abcd", (10, 10, 9, 7), strict=True)]
    arena = await with_scores(c, scores, windows=["daily"], tiers={"last": "bottom 25%"})
    await arena.remove("gone")
    dense = {"ties": "dense"}
    for ago in (0, 1):
        board = arena.board(periods_ago=ago)
        first = await board.page(size=2, **dense)
        second = await board.page(after=first.next, size=2, **dense)
        assert [[entry.rank for entry in page] for page in (first, second)] == [[1, 1], [2, 3]]
        assert [e.rank async for page in board.scan(size=1, **dense) for e in page] == [1, 1, 2, 3]
        assert [s.rank for s in await board.ranks(list("dcba"), **dense)] == [3, 2, 1, 1]
        friends = await board.friends(list("abd"), **dense)
        assert [(e.rank, e.board_rank) for e in friends] == [(1, 1), (1, 1), (2, 3)]
        assert [await board.rank_of_score(n, **dense) for n in (11, 10, 8, 7, 0)] == [1, 1, 3, 3, 4]
        (last,) = await arena.standings("d", "daily", periods_ago=ago, **dense)
        assert (last.rank, last.tier, last.percentile) == (3, "last", 25)
        await c.s.advance(days=1)


def test_a_dense_rank_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_SCORES", 5)

    async def scenario(s):
        await fill(arena := await s.client.create("arena"), 7)
        assert (await arena.board().rank("p1", ties="dense")).rank == 6
        await refused(InvalidArgument, "at most 5 distinct", arena.board().rank("p0", ties="dense"))

    scene()(scenario)()


@case
async def test_the_next_best_submit_takes_a_retracted_one_s_place(c):
    arena = await with_scores(c, [("a", 5)], keep="best 2")
    await c.s.advance(days=30)
    await arena.submit("a", 9, match_id="nine", data=b"nine")
    await arena.submit("a", 7, data=b"seven")
    assert [await c.rows(arena.board(), f, with_data=True) for f in ("score", "data")] == [
        "a 16",
        "a b'nine'",
    ]
    await arena.retract("a", "nine")
    assert await c.rows(arena.board()) == "a 12"


@case
async def test_the_lowest_few_need_that_many(c):
    arena = await with_scores(c, [("a", 70), ("b", 71), ("b", 72)], keep="best 2", order="low")
    assert await c.rows(arena.board()) == "b 143"
    receipt = await arena.submit("a", 80)
    assert (receipt.improved, receipt.changes[0].old) == (True, None)
    await arena.retract("b", "b71")
    assert await c.rows(arena.board()) == "a 150"


@case
async def test_a_rolling_week(c):
    await c.s.advance(days=5)  # To Sunday.
    arena = await with_scores(c, [("a", 10)], keep="sum", windows=["last 7d"])
    await c.s.advance(days=1)
    await arena.submit("a", 5)
    days = []
    for _ in range(8):
        days.append(await c.rows(arena.board()))
        await c.s.advance(days=1)
    assert days == [*["a 15"] * 6, "a 5", ""]
    sunday = await arena.board(periods_ago=2).period()
    assert (sunday.id, sunday.end - sunday.start, sunday.archived) == ("2030-01-13", 7 * DAY, True)
    await arena.submit("late", 1, at=c.s.now - 6 * DAY)
    assert [await rows(arena.board(periods_ago=n)) for n in (0, 1)] == [[("late", 1)], []]


@case
async def test_floats(c):
    scores = zip("abcdz", (1e19, "9e18", 0.0, -0.0, -5e-324), strict=True)
    arena = await with_scores(c, scores, decimals="float", windows=["daily"])
    assert await c.rows(arena.board()) == "a 1e+19, b 9e+18, c 0.0, d 0.0, z -5e-324"
    assert await c.rows(arena.board(), "rank", ties="shared") == "a 1, b 2, c 3, d 3, z 5"
    for score in (float("inf"), float("nan"), "1e999", 10**400):
        await refused(InvalidArgument, "finite|range", arena.submit("e", score))
    await arena.add_signing_key("k", "s" * 16)
    large = [Submit("e", n, match_id=str(n), at=c.s.now) for n in (1e23, "1234567890123456800")]
    signed = [rankband.sign("arena", submit, "k", "s" * 16) for submit in large]
    assert {receipt.status for receipt in await arena.submit_many(signed)} == {"applied"}
    assert [type(event.score) for event in await arena.history("c")] == [float]
    await c.s.advance(days=1)
    assert await arena.board(periods_ago=1).count(min_score=0.5) == 3


@case
async def test_a_subscore_with_decimals(c):
    arena = await c.client.create("arena", subscores=["high"], subscore_decimals=[1])
    await arena.submit_many([Submit("a", 3, subscores=[6.5]), Submit("b", 3, subscores=[7])])
    assert await c.rows(arena.board(), "subscores") == "b (Decimal('7.0'),), a (Decimal('6.5'),)"
    assert (await arena.history("a"))[0].subscores == (Decimal("6.5"),)


@case
async def test_times_are_seconds(c):
    times = ("00:23:11", "1:23.456", "23:11", "-0:01.5", "100:00:00")
    arena = await with_scores(c, zip("abcde", times, strict=True), decimals=3, unit="seconds")
    assert await c.rows(arena.board()) == "e 360000.000, a 1391.000, c 1391.000, b 83.456, d -1.500"
    assert await arena.board().count(max_score="2:00") == 2
    for text in ("1:60", "1:2", "1:00:00:00", ":30"):
        await refused(InvalidArgument, "a time like", arena.submit("x", text))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"decimals": "float", "keep": "sum"}, "decimals='float' .* keep='sum'"),
        ({"decimals": "float", "keep": "best 3"}, "decimals='float' .* keep='best 3'"),
        ({"max_attempts": 3, "windows": ["last 7d"]}, "max_attempts .* 'last 7d'"),
        ({"leagues": Leagues(30)}, "leagues .* windows"),
        ({"leagues": Leagues(30), "windows": ["daily", "weekly"]}, "leagues .* windows"),
        ({"leagues": Leagues(30), "windows": ["last 7d"]}, "leagues .* windows"),
        ({"leagues": Leagues(30), "windows": ["weekly"], "grace": "5m"}, "leagues .* grace"),
        ({"leagues": Leagues(30), "windows": ["weekly"], "scopes": ["league"]}, "leagues .* scope"),
        ({"teams": Teams("xp", "clan"), "keep": "sum"}, "teams .* keep"),
        ({"teams": Teams("xp", "clan"), "inactive_after": "1d"}, "teams .* inactive_after"),
        ({"follow": ["clan"]}, "follow names 'clan'"),
        ({"keep": "best 101"}, "'best 2' to 'best 100'"),
        ({"windows": ["last 32d"]}, "'last 2d' to 'last 31d'"),
        ({"subscore_decimals": [1]}, "one number for each of subscores"),
        ({"leagues": {"seats": 3}}, "which needs size"),
    ],
)
def test_options_that_cannot_be_are_named(options, named):
    with pytest.raises(InvalidArgument, match=named):
        Definition.of("arena", options)
