"""Links on real sockets, to a node that only echoes."""

import asyncio
import contextlib
import socket

import pytest

from rankband import limits
from rankband.errors import Busy, Unreachable
from rankband_node.auth.security import Security
from rankband_node.peers.framing import framed, greeting
from rankband_node.peers.link import CallingEnd
from rankband_node.peers.tcp import Tcp
from rankband_protos.internal.exchange_pb2 import Frame, Frames
from tests.support.dispatchers import ECHO, PEER_ECHO, echo_dispatcher, echo_request


class Echo:
    def __init__(self):
        self.begun, self.may_answer = 0, asyncio.Event()
        self.may_answer.set()

    async def wait(self):
        self.begun += 1
        await self.may_answer.wait()

    async def link(self, node="n1"):
        await self.tcp.connect(self.address, end := CallingEnd(self.address, node, None))
        self.ends.append(end)
        return end


@contextlib.asynccontextmanager
async def echoing():
    echo = Echo()
    dispatcher = echo_dispatcher(echo.wait)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        echo.port, echo.tcp, echo.ends = listener.getsockname()[1], Tcp(Security()), []
        echo.address = f"127.0.0.1:{echo.port}"
        async with echo.tcp.listening(listener, "n1", dispatcher), asyncio.timeout(60):
            yield echo
            for end in echo.ends:
                end.close()
        await asyncio.sleep(0)


def real(scenario):
    async def run():
        async with echoing() as echo:
            await scenario(echo)

    return lambda: asyncio.run(run())


async def ask(end, size=1, method=PEER_ECHO):
    end.check_room(method)
    return (await end.line.call("", method, echo_request(size))).data.decode()


@real
async def test_the_calls_of_one_turn_go_out_in_one_write(echo):
    end, writes = await echo.link(), []
    await ask(end)
    write = end._transport.write
    end._transport.write = lambda data: (writes.append(data), write(data))
    assert await asyncio.gather(*(ask(end, n) for n in range(50))) == ["x" * n for n in range(50)]
    assert len(writes) == 1


@real
async def test_a_large_reply_arrives_and_one_too_large_fails_no_other_call(echo):
    end = await echo.link()
    sizes = 20 * 2**20, limits.MESSAGE_BYTES, 1
    large, too_large, small = await asyncio.gather(
        *(ask(end, size) for size in sizes), return_exceptions=True
    )
    assert (len(large), small) == (sizes[0], "x")
    assert "the reply would be over" in str(too_large)


@real
async def test_a_node_that_has_taken_over_the_port_carries_out_nothing(echo):
    with pytest.raises(Unreachable):
        await ask(await echo.link("n2"))
    assert echo.begun == 0


def test_callers_cannot_fill_the_room_that_commits_need(monkeypatch):
    monkeypatch.setattr(limits, "LINK_CALLS", 8)

    @real
    async def run(echo):
        end = await echo.link()
        echo.may_answer.clear()
        relayed = [asyncio.create_task(ask(end, method=ECHO)) for _ in range(6)]
        own = [asyncio.create_task(ask(end)) for _ in range(6)]
        await asyncio.sleep(0)
        echo.may_answer.set()
        outcomes = await asyncio.gather(*relayed, *own, return_exceptions=True)
        assert [type(each) for each in outcomes] == [*[str] * 4, Busy, Busy] * 2

    run()


def test_a_peer_that_reads_no_replies_is_no_longer_read_from(monkeypatch):
    monkeypatch.setattr(limits, "LINK_CALLS", 4)

    @real
    async def run(echo):
        _, writer = await asyncio.open_connection("127.0.0.1", echo.port)
        body = echo_request(2**20).SerializeToString()
        calls = [Frame(id=n, method=PEER_ECHO.name, body=body) for n in range(1, 1_000)]
        writer.write(greeting("n1") + framed(Frames(frames=calls)))
        other, seen = await echo.link(), None
        for asked in range(1, 2_000):  # Until it has stood still through 50 round trips.
            await ask(other)
            if asked % 50 == 0 and seen == (seen := echo.begun - asked):
                break
        assert 4 < seen < 100
        writer.close()

    run()


def test_links_past_the_limit_are_closed_until_another_ends(monkeypatch):
    monkeypatch.setattr(limits, "LINKS", 1)

    @real
    async def run(echo):
        first = await echo.link()
        assert await ask(first) == "x"
        with pytest.raises(Unreachable):
            await ask(await echo.link())
        first.close()
        while await asyncio.gather(ask(await echo.link()), return_exceptions=True) != ["x"]:
            pass

    run()


@real
async def test_a_port_that_is_closed_is_named(echo):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(Unreachable, match=f"Connection refused at its port {address}"):
            await echo.tcp.connect(address, asyncio.Protocol())
