"""A player with very many submits or boards is moderated in linear time, in small slices."""

import asyncio
import contextlib
import random
from datetime import timedelta
from unittest import mock

import pytest

import rankband
from rankband import Submit
from rankband_node.ledger import primary, write_admission
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.rows import Table
from tests.support.timed_scene import rows, scene

ROOMY = {"head_keys": 512, "batch_rows": 500, "segment_bytes": 10**6, "feed_bytes": 10**6}
ROOMY |= {"snapshot_log_bytes": 10**7, "chunk_keys": 4_096, "run_file_bytes": 10**7}


@contextlib.contextmanager
def parsing():
    """Gives, for each instant of simulated time, how many rows of history were parsed in it."""
    counts, parse = {}, HistoryRow.parse

    def counting(row, mark_bytes):
        now = asyncio.get_running_loop().time()
        counts[now] = counts.get(now, 0) + 1
        return parse(row, mark_bytes)

    with mock.patch.object(HistoryRow, "parse", counting):
        yield counts


def table(s, name):
    ledger = next(filter(None, (m.node.partitions.serving(0) for m in s.cluster.machines))).ledger
    return ledger.view(name).walk(b"", b"\xff" * 4, 10**6).tolist()


async def with_bot(s, submits, **options):
    arena, since = await s.client.create("arena", keep="sum", **options), s.now
    await arena.submit_many([Submit("bot", 1, match_id=f"m{n}") for n in range(submits)])
    return arena, {"since": since, "until": s.now + timedelta(seconds=1)}


async def on_many_boards(s, count):
    arena = await s.client.create("arena", keep="sum", scopes=["track"])
    await arena.submit_many([Submit("bot", 1, scope={"track": f"t{n}"}) for n in range(count)])
    await arena.submit("ana", 1, scope={"track": "t7"})
    return arena


@scene(nodes=1, partitions=1, compaction_rows=40, edit_rows=10, **ROOMY)
async def test_every_kind_of_work_reads_a_long_history_once_and_in_slices(s):
    arena, span = await with_bot(s, 1_000, history="1h")
    done = None

    async def roll():
        nonlocal done
        done = await arena.rollback(**span, players=["bot"])
        assert (done.submits, await rows(arena.board())) == (999, [])

    async def forget():
        s.jump(hours=2)
        await s.until(is_forgotten)

    async def is_forgotten():
        return len(table(s, Table.HISTORY)) == 3  # The notes of the retraction, ban and unban.

    for work in [
        lambda: arena.retract("bot", "m5"),
        lambda: arena.rollback(**span, dry_run=True),
        roll,
        lambda: arena.undo_rollback(done.id),
        lambda: arena.ban("bot"),
        lambda: arena.unban("bot"),
        forget,
    ]:
        with parsing() as counts:
            await work()
        assert sum(counts.values()) <= 6_000
        assert max(counts.values(), default=0) <= 100
    assert await rows(arena.board()) == [("bot", 999)]


@scene(nodes=1, partitions=1, edit_rows=10, **ROOMY)
async def test_a_ban_works_however_many_boards_the_player_is_on(s):
    arena = await on_many_boards(s, 400)
    with mock.patch.object(primary, "MOST_BYTES", 4_000):
        assert await arena.ban("bot")
        assert [board.scope for board in await arena.boards()] == [{}, {"track": "t7"}]
        assert await arena.unban("bot")
        assert len(await arena.standings("bot")) == 401
        assert await arena.disqualify("bot")
        assert await arena.standings("bot") == []
        assert await arena.reinstate("bot")
        assert await arena.remove("bot")
    assert await arena.standings("bot") == []
    assert await rows(arena.board()) == [("ana", 1)]


@pytest.mark.parametrize("action", ["ban", "remove", "disqualify", "unban", "reinstate"])
def test_an_order_that_a_crash_cut_short_is_finished_without_its_caller(action):
    @scene(nodes=3, partitions=1, replicas=3)
    async def run(s):
        arena = await on_many_boards(s, 30)
        if earlier := {"unban": "ban", "reinstate": "disqualify"}.get(action):
            await getattr(arena, earlier)("bot")
        order = asyncio.ensure_future(getattr(arena, action)("bot"))

        async def has_begun():
            return table(s, Table.UNFINISHED)

        async def has_ended():
            return len(await arena.standings("bot")) == (31 if earlier else 0)

        await s.until(has_begun, pause=0.0005)
        order.cancel()
        for machine in s.cluster.machines:
            machine.lose_power()
        s.cluster.start()
        await s.until(has_ended)
        await asyncio.sleep(2)
        assert table(s, Table.UNFINISHED) == []

    run()


@pytest.mark.parametrize("action", ["retract", "approve", "ban", "disqualify"])
def test_an_order_whose_reply_was_lost_still_says_that_it_changed_something(action):
    @scene(nodes=1, partitions=1)
    async def run(s):
        arena = await s.client.create("arena", rules={"odd": "hold score > 9"})
        await arena.submit("eve", 10 if action == "approve" else 1, match_id="m")
        arguments = ("eve", "m") if action in ("retract", "approve") else ("eve",)
        (machine,), sent = s.cluster.machines, []

        def lose_the_first_reply(address, method, request):
            if method.name == "perform":
                sent.append(request)
                (s.cluster.wires.cuts.add if len(sent) == 1 else s.cluster.wires.cuts.discard)(cut)
                asyncio.get_running_loop().call_later(3, s.cluster.wires.cuts.discard, cut)

        cut, s.cluster.wires.watch = (machine.name, "c2"), lose_the_first_reply
        assert await getattr(arena, action)(*arguments) is True
        assert len(sent) > 1
        assert await getattr(arena, action)(*arguments) is False

    run()


@scene(nodes=2, partitions=2)
async def test_a_rollback_is_cancelled_and_what_it_took_comes_back(s):
    arena, span = await with_bot(s, 150)
    rolling = asyncio.ensure_future(arena.rollback(**span))

    async def has_begun():
        return not await arena.board().count()

    await s.until(has_begun, pause=0.001)
    (running,) = await arena.rollbacks()
    cancelled = await arena.cancel_rollback(running.id, reason="the wrong player")
    assert (running.state, cancelled.state) == ("running", "undone")
    assert cancelled.submits < 150
    with pytest.raises(rankband.Conflict, match="cancelled"):
        await rolling
    assert await rows(arena.board()) == [("bot", 150)]
    assert await arena.cancel_rollback(running.id) == cancelled
    done = await arena.rollback(**span)
    assert done.submits == 150
    with pytest.raises(rankband.Conflict, match="already ended; undo it"):
        await arena.cancel_rollback(done.id)


@scene(nodes=1, partitions=1)
async def test_history_is_not_forgotten_under_a_running_rollback(s):
    arena, span = await with_bot(s, 60, history="1h")
    await arena.submit_many([Submit(f"p{n}", 1) for n in range(100)])
    span["until"] = s.now + timedelta(seconds=1)
    s.jump(minutes=59)
    rolling = asyncio.ensure_future(arena.rollback(**span))
    await s.until(arena.rollbacks, pause=0.001)
    with mock.patch.object(write_admission, "_SLICE_REST_SECONDS", 0.05):
        s.jump(minutes=30)
        assert (await rolling).submits == 160
    assert await rows(arena.board()) == []


@pytest.mark.parametrize("seed", range(6))
def test_submits_during_long_moderation_are_neither_lost_nor_doubled(seed):
    """Each submit is a power of two, so a score says exactly which ones count."""

    @scene(nodes=2, partitions=1, replicas=2, seed=seed, edit_rows=1)
    async def run(s):
        pick, counted = random.Random(seed), {}
        arena = await s.client.create("arena", keep="sum", scopes=["track"])

        async def submit():
            number, track = len(counted), f"t{pick.randrange(6)}"
            counted[number] = None
            with contextlib.suppress(rankband.Rejected):
                await arena.submit("bot", 2**number, match_id=str(number), scope={"track": track})
                counted[number] = track

        async def play(count):
            for _ in range(count):
                await submit()
                await asyncio.sleep(pick.random() * 0.01)

        async def retract():
            number = pick.choice([n for n, track in counted.items() if track])
            assert await arena.retract("bot", str(number))
            counted[number] = None

        async def there_and_back(there, back):
            assert await there("bot")
            assert await back("bot")

        async def roll_and_undo():
            done = await arena.rollback(since=s.now - timedelta(hours=1), until=s.now)
            await arena.undo_rollback(done.id)

        await play(12)
        for work in [
            retract,
            roll_and_undo,
            lambda: there_and_back(arena.ban, arena.unban),
            lambda: there_and_back(arena.disqualify, arena.reinstate),
            retract,
        ]:
            await asyncio.gather(work(), play(10))
            expected = {None: sum(2**n for n, track in counted.items() if track)}
            for number, track in counted.items():
                expected |= {track: expected.get(track, 0) + 2**number} if track else {}
            standings = await arena.standings("bot")
            assert {each.scope.get("track"): each.score for each in standings} == expected

    run()


@scene(nodes=1, partitions=1, compaction_rows=40, edit_rows=10, **ROOMY)
async def test_a_bot_that_goes_on_submitting_leaves_no_backlog_for_one_step(s):
    arena, span = await with_bot(s, 1_000)
    span["until"] = s.now

    async def go_on():
        while True:
            await arena.submit_many([Submit("bot", 1)] * 20)

    bot = asyncio.ensure_future(go_on())
    with parsing() as counts:
        await arena.rollback(**span, dry_run=True)
    bot.cancel()
    assert sum(counts.values()) > 2_500
    assert max(counts.values()) <= 150


@pytest.mark.parametrize(("action", "boards"), [("ban", 0), ("remove", 0), ("unban", 151)])
def test_a_period_does_not_become_final_half_way_through_an_order(action, boards):
    @scene(nodes=1, partitions=1)
    async def run(s):
        arena = await s.client.create("arena", windows=["daily"], scopes=["track"])
        await arena.submit_many([Submit("bot", 1, scope={"track": str(n)}) for n in range(150)])
        if action == "unban":
            await arena.ban("bot")
        order = asyncio.ensure_future(getattr(arena, action)("bot"))

        async def has_begun():
            return table(s, Table.UNFINISHED)

        await s.until(has_begun, pause=0.0005)
        with mock.patch.object(write_admission, "_SLICE_REST_SECONDS", 0.05):
            await s.advance(hours=13)
            assert await order
        assert len(await arena.standings("bot", periods_ago=1)) == boards

    run()


@scene(nodes=1, partitions=1)
async def test_a_period_that_closes_under_a_rollback_is_restored_by_a_cancel(s):
    arena, span = await with_bot(s, 200, windows=["daily"])
    rolling = asyncio.ensure_future(arena.rollback(**span))

    async def has_begun():
        return not await arena.board().count()

    await s.until(has_begun, pause=0.001)
    with mock.patch.object(write_admission, "_SLICE_REST_SECONDS", 0.05):
        s.jump(hours=13)
        await asyncio.sleep(1.5)
    await arena.cancel_rollback((await arena.rollbacks())[0].id)
    await asyncio.gather(rolling, return_exceptions=True)
    await s.settled()
    assert (await arena.board(periods_ago=1).period()).final
    assert await rows(arena.board(periods_ago=1)) == [("bot", 200)]
