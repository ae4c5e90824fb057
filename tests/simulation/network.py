"""A network that delays messages, and can be cut in one direction.

Clients' calls are reordered freely. Nodes run their real links, on sockets that keep the order.
"""

import asyncio
import collections
import contextvars

from rankband.errors import Error, Unreachable
from rankband.transport.messages import from_failure, to_failure
from rankband_node.auth.caller import NODE
from rankband_node.peers.link import AnsweringEnd

SILENCE_SECONDS = 2.5  # How long the real stream takes to give up on a silent node.
LONGEST_DELAY_SECONDS = 3
ETCD = "etcd"


class Wires:
    def __init__(self):
        self.listeners = {}  # By address: the process and its dispatcher.
        self.node_ids = {}  # By address.
        self.cuts = set()  # Pairs of names between which nothing gets through, in that direction.
        self.slow = 0.0  # The share of messages that are held up for long.
        self.watch = lambda address, method, request: None

    def delay(self):
        random = asyncio.get_running_loop().random
        if random.random() < self.slow:
            return random.uniform(0, LONGEST_DELAY_SECONDS)
        return random.expovariate(2000)

    async def cross(self, source, target):
        """Like TCP, a message waits out a cut, however long ago its sender gave up."""
        await asyncio.sleep(self.delay())
        while (source, target) in self.cuts:  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    async def connect(self, process, address, protocol):
        await self.cross(process.name, address)
        target, dispatcher = self.listeners.get(address, (None, None))
        await self.cross(address, process.name)
        if not target or target.dead:
            raise Unreachable("Connection refused")
        if process.dead:
            raise asyncio.CancelledError
        watched = _Watched(self, address, dispatcher)
        answering = AnsweringEnd(self.node_ids[address], watched, lambda *_: True, lambda _: None)
        near, far = _Socket(self, process, protocol), _Socket(self, target, answering)
        near.other, far.other = far, near
        far.call(answering.connection_made, far)
        protocol.connection_made(near)


class _Watched:
    def __init__(self, wires, address, dispatcher):
        self._wires, self._address, self._dispatcher = wires, address, dispatcher
        self.route, self.routes = dispatcher.route, dispatcher.routes

    def handle(self, cluster, method, request, caller):
        self._wires.watch(self._address, method, request)
        return self._dispatcher.handle(cluster, method, request, caller)


class _Socket(asyncio.Transport):
    """What was written goes on to arrive after its writer has died or hung up, however late."""

    def __init__(self, wires, process, protocol):
        super().__init__()
        self.process, self.other = process, None
        self._wires, self._protocol = wires, protocol
        self._loop = asyncio.get_running_loop()
        self._on_the_way = collections.deque()  # Bytes, and last None for the end.
        self._is_closed = False
        process.sockets[self] = None

    def call(self, callback, *arguments):
        self._loop.call_soon(callback, *arguments, context=self.process.context.copy())

    def write(self, data):
        random = self._loop.random
        if not self._is_closed:
            middle = random.randrange(len(data)) if random.random() < 0.05 else 0
            for part in filter(None, (data[:middle], data[middle:])):
                self._send(part)

    def _send(self, data):
        self._on_the_way.append((self._loop.time() + self._wires.delay(), data))
        if len(self._on_the_way) == 1:
            self._loop.call_at(self._on_the_way[0][0], self._carry, context=contextvars.Context())

    def _carry(self):
        now, waiting = self._loop.time(), self._on_the_way
        is_cut = (self.process.name, self.other.process.name) in self._wires.cuts
        while waiting and not is_cut and waiting[0][0] <= now + 1e-6:
            self.other.call(self.other._arrive, waiting.popleft()[1])
        if waiting:
            self._loop.call_at(now + 0.2 if is_cut else waiting[0][0], self._carry)

    def _arrive(self, data):
        if data is None:
            self.abort()
        elif not self._is_closed:
            self._protocol.data_received(data)

    def is_closing(self):
        return self._is_closed

    def abort(self):
        if not self._is_closed:
            self._is_closed = True
            del self.process.sockets[self]
            self._send(None)
            self.call(self._protocol.connection_lost, None)


def in_the_wires(coroutine):
    """A task that belongs to no process, so it goes on when its sender dies or is paused."""
    loop = asyncio.get_running_loop()
    task = loop.create_task(coroutine, context=contextvars.Context())
    loop.in_flight.add(task)
    task.add_done_callback(loop.in_flight.discard)
    return task


class FakeNetwork:
    def __init__(self, wires, process, caller=NODE):
        self._wires = wires
        self._process = process
        self._caller = caller

    async def call(self, address, cluster, method, request):
        if self._process.dead:
            raise asyncio.CancelledError
        body = request.SerializeToString()
        trip = in_the_wires(self._round_trip(address, cluster, method, body))
        silent_since = None
        loop = asyncio.get_running_loop()
        while not (await asyncio.wait([trip], timeout=0.5))[0]:
            silent_since = (silent_since or loop.time()) if self._is_silent(address) else None
            if silent_since and loop.time() - silent_since >= SILENCE_SECONDS - 0.5:
                raise Unreachable(f"cannot reach {address}: it has been silent")
        if isinstance(reply := trip.result(), Error):
            raise reply
        return method.reply.FromString(reply)

    def _is_silent(self, address):
        name = self._process.name
        target, _ = self._wires.listeners.get(address, (None, None))
        return (target and target.paused) or {(name, address), (address, name)} & self._wires.cuts

    async def _round_trip(self, address, cluster, method, body):
        await self._wires.cross(self._process.name, address)
        target, dispatcher = self._wires.listeners.get(address, (None, None))
        reply = Unreachable(f"cannot reach {address}: Connection refused")
        if target and not target.dead:
            request = method.request.FromString(body)
            self._wires.watch(address, method, request)
            handling = target.spawn(_handle(dispatcher, cluster, method, request, self._caller))
            await asyncio.wait([handling])
            if not (handling.cancelled() or (handling.exception() is None and target.dead)):
                reply = handling.result()
        await self._wires.cross(address, self._process.name)
        return reply

    async def close(self):
        pass


async def _handle(dispatcher, cluster, method, request, caller):
    try:
        return (await dispatcher.handle(cluster, method, request, caller)).SerializeToString()
    except Error as error:
        return from_failure(to_failure(error))
