import asyncio

import grpc
import pytest

import rankband
from rankband_node.api.public import Capacity
from rankband_ops.local.processes import NodeProcess
from tests.node.api.small_api import EXHAUSTED, small_api, until_admitted
from tests.node.api.stub import Stub, connect, refusal, rows

OFTEN = {"every": {"nanos": 50_000_000}, "timeout": 60}


def test_the_top_comes_at_once_and_again_when_it_changes(api, ten, name):
    stream = api.WatchTop(board=ten, size=2, ties="TIES_SHARED", with_data=True, **OFTEN)
    assert rows(next(stream).page) == [(1, "p1", "100"), (2, "p2", "90")]
    api.submit(name, "bo", "1")
    api.submit(name, "ana", "100", data=b"replay")
    page = next(stream).page
    assert rows(page) == [(1, "p1", "100"), (1, "ana", "100")]
    assert page.entries[1].data == b"replay"
    api.DeleteLeaderboard(leaderboard=name)
    assert refusal(list, stream).startswith("NOT_FOUND")


def test_a_watched_player_learns_how_far_she_moved(api, ten, name):
    stream = api.WatchRank(board=ten, player="ana", **OFTEN)
    assert not next(stream).HasField("standing")
    for player, score, rank, moved in (
        ("ana", "55", 6, 0),
        ("ana", "85", 3, 3),
        ("bo", "99", 4, -1),
    ):
        api.submit(name, player, score)
        update = next(stream)
        assert (update.standing.entry.rank, update.moved) == (rank, moved)
        assert update.cut
    stream.cancel()


def test_a_deadline_ends_a_watch(api, ten):
    assert refusal(api.WatchTop, board=ten, timeout=0.3).startswith("DEADLINE_EXCEEDED")


@pytest.mark.parametrize(
    ("capacity", "cause"),
    [
        (Capacity(calls=1, scans=1, watches=1), "1 watches"),
        (Capacity(rows=10, watched_rows=10), "10 watched rows"),
    ],
)
def test_open_watches_are_limited_apart_from_other_calls(node, ten, capacity, cause, caplog):
    async def watch():
        async with small_api(rankband.aio.connect(node.address), capacity) as api:
            first = api.WatchTop(board=ten)
            await first.read()
            second = api.WatchRank(board=ten, player="p1")
            assert await second.code() == EXHAUSTED
            assert cause in await second.details()
            assert (await api.Top(board=ten)).page.total == 10
            assert (await api.Scan(board=ten).read()).page.total == 10
            first.cancel()
            assert await until_admitted(api.WatchRank) == grpc.StatusCode.INVALID_ARGUMENT

    asyncio.run(watch())
    assert not caplog.text


def test_a_caller_that_does_not_read_skips_to_the_newest_state(node, client, name):
    arena, board, changes = client.create(name), {"leaderboard": name}, 15
    arena.submit_many(rankband.Submit(f"{n:0128}", 0) for n in range(500))  # A page fills a window.

    async def best(stream):
        return int((await stream.read()).page.entries[0].score)

    async def watch():
        capacity = Capacity(stalled_seconds=0.01)
        async with small_api(rankband.aio.connect(node.address), capacity) as api:
            slow, fast = (api.WatchTop(board=board, size=size, **OFTEN) for size in (500, 1))
            seen = [await best(slow)]
            assert await best(fast) == 0
            for score in range(1, changes + 1):
                await api.Submit(
                    leaderboard=name, submission={"player": "ana", "score": str(score)}
                )
                assert await best(fast) == score
            while seen[-1] < changes:
                seen.append(await best(slow))
            assert len(seen) <= 5

    asyncio.run(watch())


def test_a_node_that_stops_ends_its_watches_and_says_why(tmp_path):
    with NodeProcess(tmp_path / "data").wait_ready() as node, connect(node.address) as channel:
        api = Stub(channel)
        board = api.create("arena")
        streams = [api.WatchFinals(leaderboard="arena", timeout=60)]
        streams[0].initial_metadata()  # Headers come at once, before any message.
        for stream in (api.WatchTop(board=board), api.WatchRank(board=board, player="ana")):
            next(stream)
            streams.append(stream)
        assert node.stop() == 0
        failures = {refusal(list, stream) for stream in streams}
    assert failures == {"UNAVAILABLE: the node is stopping; open the stream again"}
    assert "Traceback" not in node.log.read_text()
