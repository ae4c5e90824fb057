"""Small inputs that leaderboards get wrong: on one band, and with a boundary at every entry."""

import pytest

import rankband
from rankband import Submit
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.loop import simulate


class Case:
    def __init__(self, cluster, shattered):
        self.cluster, self.shattered = cluster, shattered
        self.client = cluster.client()
        self.arena = self.client.leaderboard("arena")
        self.board = self.arena.board()

    async def create(self, scores=None, **options):
        await self.client.create("arena", **options)
        for player, score in (scores or {}).items():
            await self.arena.submit(player, score)
        await self.shatter()

    async def create_ten(self):
        await self.create({f"p{number}": 110 - 10 * number for number in range(1, 11)})

    async def submit(self, *arguments, **options):
        receipt = await self.arena.submit(*arguments, **options)
        await self.shatter()
        return receipt

    async def shatter(self):
        if self.shattered and (total := await self.board.count()):
            assert [band.entries for band in await self.board.split(into=total)] == [1] * total

    async def restart(self):
        for machine in self.cluster.machines:
            machine.lose_power()
        self.cluster.start()
        await self.cluster.healthy()


def case(scenario):
    @pytest.mark.parametrize("shattered", [False, True], ids=["one band", "a band for each entry"])
    def test(shattered):
        async def run():
            async with SimulatedCluster(*((3, 4) if shattered else (1, 1))) as cluster:
                await scenario(Case(cluster, shattered))

        simulate(run)

    return test


def players(page):
    return " ".join(entry.player for entry in page)


def ranks(page):
    return [entry.rank for entry in page]


@case
async def test_around_stops_at_both_ends(c):
    await c.create_ten()
    assert players(await c.board.around("p2", 2)) == "p1 p2 p3 p4"
    assert players(await c.board.around("p10", 2)) == "p8 p9 p10"
    assert players(await c.board.around("nobody", 2)) == ""


@case
async def test_a_newcomer_shifts_those_below_also_after_a_restart(c):
    await c.create_ten()
    await c.submit("q", 85)
    for _ in range(2):
        assert players(await c.board.top(4)) == "p1 p2 q p3"
        around = await c.board.around("p3", 1)
        assert (players(around), ranks(around)) == ("q p3 p4", [3, 4, 5])
        await c.restart()


@case
async def test_paging_back_from_the_last_page(c):
    await c.create_ten()
    page = await c.board.page(size=4)
    while page.next:
        page = await c.board.page(after=page.next, size=4)
    assert players(page) == "p9 p10"
    page = await c.board.page(before=page.previous, size=4)
    assert (players(page), ranks(page)) == ("p5 p6 p7 p8", [5, 6, 7, 8])
    page = await c.board.page(before=page.previous, size=4)
    assert (players(page), page.previous) == ("p1 p2 p3 p4", None)


@case
async def test_a_climber_does_not_repeat_a_row_on_the_next_page(c):
    await c.create_ten()
    first = await c.board.top(3)
    await c.submit("p9", 95)
    page = await c.board.page(after=first.next, size=3)
    assert (players(page), ranks(page)) == ("p4 p5 p6", [5, 6, 7])


@case
async def test_a_token_outlives_the_entry_that_it_points_at(c):
    await c.create_ten()
    first = await c.board.top(3)
    await c.arena.remove("p3")
    assert players(await c.board.page(after=first.next, size=2)) == "p4 p5"


@case
async def test_pages_cut_through_a_tie(c):
    await c.create(dict.fromkeys("gfedcba", 50))
    pages = [await c.board.page(size=3)]
    while pages[-1].next:
        pages.append(await c.board.page(after=pages[-1].next, size=3))
    assert list(map(players, pages)) == ["g f e", "d c b", "a"]


@case
async def test_a_shared_rank_carries_over_to_the_next_page(c):
    await c.create({"a": 101, "b": 100, "c": 100, "d": 99})
    first = await c.board.page(size=2, ties="shared")
    second = await c.board.page(after=first.next, size=2, ties="shared")
    assert (ranks(first), ranks(second)) == ([1, 2], [2, 4])
    assert ranks(await c.board.ranks(list("abcd"), ties="shared")) == [1, 2, 2, 4]
    friends = await c.board.friends(["d", "c", "b", "c", "nobody"], ties="shared")
    assert [(e.player, e.rank, e.board_rank) for e in friends] == [
        ("b", 1, 2),
        ("c", 1, 2),
        ("d", 3, 4),
    ]
    assert await c.board.rank_of_score(100) == 4
    assert await c.board.rank_of_score(100, ties="shared") == 2


@case
async def test_the_earlier_of_equal_scores_stays_ahead(c):
    await c.create({"m": 10, "z": 10, "a": 10})
    assert not (await c.submit("m", 10)).improved
    assert players(await c.board.top()) == "m z a"


@case
async def test_a_second_submit_is_not_a_second_entry(c):
    await c.create({"a": 100, "b": 50})
    await c.submit("a", 60)
    standing = await c.board.rank("b")
    assert (standing.rank, standing.total, standing.percentile) == (2, 2, 50)
    await c.submit("b", 200)
    standing = await c.board.rank("b")
    assert (standing.rank, standing.total, standing.percentile) == (1, 2, 100)


@case
async def test_lower_is_better(c):
    await c.create({"a": 10, "b": 20, "c": 30}, order="low")
    assert not (await c.submit("b", 25)).improved
    assert (await c.board.rank("b")).rank == 2
    assert (await c.submit("b", 5)).improved
    assert (await c.board.rank("b")).rank == 1


@case
async def test_a_deleted_leaderboard_leaves_nothing_to_its_namesake(c):
    await c.create({"a": 30, "b": 20})
    other = c.cluster.client()
    await other.delete("arena")
    await other.create("arena", decimals=1)
    await c.submit("d", 1.5)
    assert players(await c.board.top()) == "d"
    assert await c.board.rank("a") is None


@case
async def test_a_page_by_score_stays_in_its_range(c):
    await c.create_ten()
    first = await c.board.page(min_score=50, max_score=80, size=3)
    second = await c.board.page(after=first.next, size=3)
    assert (ranks(first), first.previous, first.total) == ([3, 4, 5], None, 10)
    assert (ranks(second), second.next) == ([6], None)


@case
async def test_zero_is_a_score(c):
    await c.create({"a": 0, "b": 0})
    a, b, absent = await c.board.ranks(["a", "b", "c"])
    assert (a.rank, a.score, b.rank, b.score, absent) == (1, 0, 2, 0, None)


@case
async def test_latest_keeps_a_zero(c):
    await c.create(keep="latest")
    for score in (5, 0, 7):
        await c.submit("a", score)
        assert (await c.board.rank("a")).score == score
    with pytest.raises(rankband.InvalidArgument, match="None"):
        await c.submit("a", None)
    assert (await c.board.rank("a")).score == 7


@case
async def test_negative_scores_rank_below_zero(c):
    await c.create({"a": -100, "b": 0, "c": -1})
    assert players(await c.board.top()) == "b c a"


@case
async def test_a_sum_can_go_negative(c):
    await c.create({"a": 3, "b": 0}, keep="sum")
    await c.submit("a", -5)
    assert [(e.player, e.score) for e in await c.board.top()] == [("b", 0), ("a", -2)]


@case
async def test_scores_beyond_a_double_stay_exact(c):
    await c.create({"a": 2**53, "b": 2**53 + 1, "lowest": -(2**63), "highest": 2**63 - 1})
    top = [(entry.player, entry.score) for entry in await c.board.top()]
    assert top == [("highest", 2**63 - 1), ("b", 2**53 + 1), ("a", 2**53), ("lowest", -(2**63))]
    assert await c.board.count(min_score=-(2**63), max_score=2**63 - 1) == 4
    assert await c.board.rank_of_score(-(2**63)) == 5


@case
async def test_a_sum_that_overflows_changes_no_board(c):
    await c.create({"b": 1}, keep="sum", scopes=["region"])
    await c.submit("a", -5)
    await c.submit("a", 2**63 - 1, scope={"region": "eu"})
    with pytest.raises(rankband.InvalidArgument, match="overflow"):
        await c.submit("a", 1, scope={"region": "eu"}, match_id="m")
    assert (await c.board.rank("a")).score == 2**63 - 6
    assert (await c.arena.board(scope={"region": "eu"}).rank("a")).score == 2**63 - 1
    assert (await c.submit("a", 1, match_id="m")).status == "applied"


@case
async def test_subscores_break_ties(c):
    await c.create(subscores=["low"])
    rows = [("a", 100, 50), ("b", 100, 40), ("c", 101, 99)]
    await c.arena.submit_many([Submit(name, score, subscores=[sub]) for name, score, sub in rows])
    await c.shatter()
    assert players(await c.board.top()) == "c b a"
    assert await c.board.rank_of_score(100, subscores=[45]) == 3


@case
async def test_best_keeps_score_and_subscores_together(c):
    await c.create(subscores=["high"])
    await c.submit("a", 100, subscores=[1])
    await c.submit("a", 90, subscores=[9])
    standing = await c.board.rank("a")
    assert (standing.score, standing.subscores) == (100, (1,))
