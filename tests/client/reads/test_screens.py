"""Live updates, ranks in receipts, a player's boards, and lists of boards."""

import asyncio

import pytest

from rankband import InvalidArgument, Submit, Unavailable
from tests.client.reads.test_hot_reads import count_calls
from tests.support.timed_scene import fill, scene


@scene()
async def test_a_watcher_of_the_top_sees_changes_and_skips_to_the_newest(s):
    arena = await s.client.create("a", windows=["daily"])
    await fill(arena, 5)
    pages = arena.board().watch_top(2)
    assert [entry.player for entry in await anext(pages)] == ["p4", "p3"]
    waiting = asyncio.ensure_future(anext(pages))
    await arena.submit("low", 0)
    await asyncio.sleep(2)
    assert not waiting.done()
    await arena.submit("ana", 10)
    assert (await waiting)[0].player == "ana"
    for score in (11, 12, 13):
        await arena.submit("bo", score)
        await asyncio.sleep(1)
    assert (await anext(pages))[0].score == 13
    s.jump(days=1)
    assert len(await anext(pages)) == 0


@scene(nodes=3, replicas=3)
async def test_a_watcher_of_a_rank_is_told_how_far_she_moved_through_a_failover(s):
    arena = await s.client.create("a")
    await fill(arena, 10)
    updates = arena.board().watch_rank("ana")
    assert (await anext(updates)).standing is None
    seen = []
    for player, score in (("ana", 3), ("ana", 6), ("p0", 99)):
        await arena.submit(player, score)
        update = await anext(updates)
        seen.append((update.standing.rank, update.moved))
        s.cluster.machines[0].kill()
    assert seen == [(8, 0), (5, 3), (6, -1)]


@scene()
async def test_a_player_has_not_moved_between_two_periods(s):
    arena = await s.client.create("a", windows=["daily"])
    await fill(arena, 5)
    updates, seen = arena.board().watch_rank("p0"), []
    for days, player in ((0, "p1"), (1, "p0"), (1, "p0"), (0, "ana")):
        s.jump(days=days)
        await arena.submit(player, len(player))
        update = await anext(updates)
        seen.append((update.standing.rank, update.moved))
    assert seen == [(5, 0), (1, 0), (1, 0), (2, -1)]


@scene()
async def test_a_watcher_s_first_answer_is_exact(s):
    arena = await s.client.create("a")
    await fill(arena, 10)
    board = arena.board()
    await board.split(into=2)
    await asyncio.sleep(1)
    s.cluster.wires.cuts |= {("n1", "n2"), ("n2", "n1")}
    await fill(arena, 20)
    assert not (await board.top()).exact
    for updates in (board.watch_top(timeout=3), board.watch_rank("p0", timeout=3)):
        with pytest.raises(Unavailable, match="no exact answer within 3 s"):
            await anext(updates)
    firsts = asyncio.gather(anext(board.watch_top()), anext(board.watch_rank("p0")))
    await asyncio.sleep(3)
    s.cluster.wires.cuts.clear()
    page, update = await firsts
    assert (page.exact, page.total, update.standing.exact) == (True, 20, True)


@scene(partitions=1)
async def test_watchers_share_their_reads(s):
    arena = await s.client.create("a")
    await fill(arena, 50)

    async def watch(updates):
        async for _ in updates:
            pass

    streams = [arena.board().watch_top(), *(arena.board().watch_top() for _ in range(49))]
    streams += [arena.board().watch_rank(f"p{number}") for number in range(50)]
    watchers = [asyncio.create_task(watch(stream)) for stream in streams]
    await asyncio.sleep(1)
    calls = count_calls(s)
    await asyncio.sleep(1)
    assert 8 <= calls["count"] <= 16
    for watcher in watchers:
        watcher.cancel()


@scene()
async def test_a_receipt_can_have_the_old_and_new_rank_on_each_board(s):
    arena = await s.client.create("a", keep="sum", windows=["all", "daily"], scopes=["region"])
    await fill(arena, 10)
    await arena.board().split(into=2)
    await s.advance(days=1)
    await arena.submit("bo", 5, scope={"region": "eu"})

    async def ranks(score):
        receipt = await arena.submit("p2", score, scope={"region": "eu"}, ranks=True)
        return [(change.old and change.old.rank, change.new.rank) for change in receipt.changes]

    assert await ranks(6) == [(9, 3), (None, 1), (None, 1), (None, 1)]
    assert await ranks(-9) == [(3, 11), (1, 2), (1, 2), (1, 2)]
    assert (await arena.submit("p2", 1)).changes[0].new.rank is None


@scene()
async def test_a_player_s_standings_on_all_her_boards(s):
    arena = await s.client.create("a", windows=["all", "daily"], scopes=["track"], everyone=False)
    await arena.submit("ana", 5, scope={"track": "old"}, data=b"lap")
    await s.advance(days=1)
    await fill(arena, 4, scope={"track": "new"})
    await arena.submit("ana", 2, scope={"track": "new"})
    found = await arena.standings("ana", ties="shared", with_data=True)
    assert [(e.window, e.period, e.scope["track"], e.rank, e.total, e.data) for e in found] == [
        ("all", "all", "new", 2, 5, b""),
        ("all", "all", "old", 1, 1, b"lap"),
        ("daily", "2030-01-02", "new", 2, 5, b""),
    ]
    assert [e.score for e in await arena.standings("ana", "daily", periods_ago=1)] == [5]
    assert await arena.standings("an") == []


@scene()
async def test_boards_and_periods_are_listed_in_pages(s):
    arena = await s.client.create("a", windows=["daily"], scopes=["league"])
    await arena.submit_many([Submit(f"p{n}", n, scope={"league": str(n % 5)}) for n in range(20)])
    await arena.board(scope={"league": "1"}).split(into=3)
    listed, after = [], None
    for _ in range(3):
        listed += (boards := await arena.boards(after=after, size=2))
        after = boards.next
    assert after is None
    assert [(b.scope.get("league"), b.total) for b in listed] == [
        (None, 20),
        *((str(n), 4) for n in range(5)),
    ]
    token = (await arena.boards(size=1)).next
    await s.advance(days=2)
    with pytest.raises(InvalidArgument, match="another period"):
        await arena.boards(after=token)
    assert [(p.id, p.final) for p in await arena.periods(size=2)] == [
        ("2030-01-03", False),
        ("2030-01-02", True),
    ]
    assert [p.id for p in await arena.periods(before="2030-01-02")] == ["2030-01-01"]
