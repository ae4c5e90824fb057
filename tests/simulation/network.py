"""A network that delays and reorders calls, and can be cut in one direction."""

import asyncio
import contextvars

from rankband.errors import Error, Unreachable
from rankband.wire.methods import from_failure, to_failure
from rankband_node.access.caller import NODE

SILENCE_SECONDS = 2.5  # How long the real stream takes to give up on a silent node.
LONGEST_DELAY_SECONDS = 3
ETCD = "etcd"


class Wires:
    def __init__(self):
        self.listeners = {}  # By address: the process and its dispatcher.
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


def in_the_wires(coroutine):
    """A task that belongs to no process, so it goes on when its sender dies or is paused."""
    loop = asyncio.get_running_loop()
    task = loop.create_task(coroutine, context=contextvars.Context())
    loop.in_flight.add(task)
    task.add_done_callback(loop.in_flight.discard)
    return task


class FakeNetwork:
    def __init__(self, wires, process):
        self._wires = wires
        self._process = process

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
            handling = target.spawn(_handle(dispatcher, cluster, method, request))
            await asyncio.wait([handling])
            if not (handling.cancelled() or (handling.exception() is None and target.dead)):
                reply = handling.result()
        await self._wires.cross(address, self._process.name)
        return reply

    async def close(self):
        pass


async def _handle(dispatcher, cluster, method, request):
    try:
        return (await dispatcher.handle(cluster, method, request, NODE)).SerializeToString()
    except Error as error:
        return from_failure(to_failure(error))
