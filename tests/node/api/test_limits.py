import asyncio
import contextlib
import time

import grpc
import pytest

import rankband
from rankband_node.api.public import Capacity
from rankband_node.api.public.admission import Deadline
from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.small_api import EXHAUSTED, small_api, until_admitted
from tests.node.api.stub import CHANNEL_OPTIONS, Stub, refusal


class SilentNetwork:
    async def call(self, *_):
        await asyncio.Event().wait()

    async def close(self):
        pass


def stuck_client():
    return rankband.aio.Client(["127.0.0.1:0"], SilentNetwork())


@pytest.fixture
def large(client, name):
    """A board that is too large for a scan of it to fit in the connection's buffers."""
    client.create(name).submit_many(rankband.Submit(f"{n:0128}", n) for n in range(40_000))
    return {"leaderboard": name}


def test_2000_simultaneous_calls_are_all_answered(node, api, name):
    board = api.create(name, keep="KEEP_SUM")

    async def play():
        async with grpc.aio.insecure_channel(node.address, CHANNEL_OPTIONS) as channel:
            submit = Stub(channel).Submit
            submissions = [{"player": "ana", "score": "1", "match_id": str(n)} for n in range(2000)]
            calls = [submit(leaderboard=name, submission=each) for each in submissions]
            return {await call.code() for call in calls}

    assert asyncio.run(play()) == {grpc.StatusCode.OK}
    assert api.Rank(board=board, player="ana").standing.entry.score == "2000"


def test_a_request_may_be_as_large_as_its_limit_and_no_larger(api, name):
    board = api.create(name)
    players = [f"p{n}" for n in range(10_001)]
    submissions = [{"player": player, "score": "1"} for player in players[:2001]]
    failures = [
        refusal(api.SubmitMany, leaderboard=name, submissions=submissions),
        refusal(api.Ranks, board=board, players=players),
        refusal(api.Friends, board=board, players=players),
        refusal(api.Top, board=board, size=2**31 - 1),
        refusal(api.Page, board=board, size=10_001),
        refusal(api.Around, board=board, player="p1", each_side=5000),
    ]
    assert all(failure.startswith("INVALID_ARGUMENT") for failure in failures)
    assert api.Count(board=board).count == 0
    assert len(api.SubmitMany(leaderboard=name, submissions=submissions[1:]).receipts) == 2000
    assert len(api.Ranks(board=board, players=players[1:]).players) == 10_000
    assert len(api.Top(board=board, size=10_000).page.entries) == 2000


@pytest.mark.parametrize(
    ("capacity", "cause"), [(Capacity(calls=3), "3 calls"), (Capacity(rows=35), "35 rows")]
)
def test_a_full_node_refuses_at_once_and_recovers_when_callers_leave(capacity, cause):
    async def overload():
        async with small_api(stuck_client(), capacity) as api:
            calls = [api.Top(board={"leaderboard": "arena"}, timeout=60) for _ in range(4)]
            with pytest.raises(grpc.RpcError) as refused:
                await next(asyncio.as_completed(calls))
            assert refused.value.code() == EXHAUSTED
            assert cause in refused.value.details()
            assert sum(call.cancel() for call in calls) == 3
            code = await until_admitted(lambda: api.Top(board={"leaderboard": ""}))
            assert code == grpc.StatusCode.INVALID_ARGUMENT

    asyncio.run(overload())


def test_the_cause_and_the_receipts_arrive_before_the_deadline():
    async def wait():
        async with small_api(stuck_client(), Capacity()) as api:
            submissions = [{"player": "ana", "score": "1", "match_id": "m"}]
            started = time.monotonic()
            top = api.Top(board={"leaderboard": "arena"}, timeout=5)
            many = api.SubmitMany(leaderboard="arena", submissions=submissions, timeout=5)
            assert await top.code() == grpc.StatusCode.UNAVAILABLE
            assert time.monotonic() - started > 4
            assert "no answer within 4." in await top.details()
            (receipt,) = (await many).receipts
            assert (receipt.status, receipt.match_id) == (pb.SUBMIT_STATUS_UNKNOWN, "m")
            assert receipt.error.code == pb.ERROR_CODE_UNAVAILABLE

    asyncio.run(wait())


@pytest.mark.parametrize(("remaining", "timeout"), [(None, 10), (60, 59.5), (0, 0), (1e12, 3600)])
def test_any_deadline_gives_a_timeout_that_the_client_library_takes(remaining, timeout):
    async def start():
        return Deadline(remaining).timeout

    assert 0 < asyncio.run(start()) == pytest.approx(timeout, abs=0.2)


def test_open_scans_are_limited_and_do_not_hold_up_other_calls(node, large, caplog):
    async def scan():
        async with small_api(rankband.aio.connect(node.address), Capacity(scans=1)) as api:
            first = api.Scan(board=large)
            await first.read()
            assert await api.Scan(board=large).code() == EXHAUSTED
            assert (await api.Count(board=large)).count == 40_000
            first.cancel()
            assert await until_admitted(api.Scan) == grpc.StatusCode.INVALID_ARGUMENT

    asyncio.run(scan())
    assert not caplog.text


def test_a_scan_that_is_not_read_loses_its_place(node, large, caplog):
    async def stall():
        capacity = Capacity(scans=1, stalled_seconds=0.2)
        async with small_api(rankband.aio.connect(node.address), capacity) as api:
            stalled = api.Scan(board=large)
            await stalled.read()
            assert await until_admitted(api.Scan) == grpc.StatusCode.INVALID_ARGUMENT
            with contextlib.suppress(grpc.RpcError):
                while await stalled.read():
                    pass
            assert await stalled.code() == grpc.StatusCode.DEADLINE_EXCEEDED

    asyncio.run(stall())
    assert not caplog.text
