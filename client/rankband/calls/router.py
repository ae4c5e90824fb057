"""What a client knows about the cluster, and how it gets a request to the right node."""

import asyncio
import contextlib
import math
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from rankband.calls.gather import Gatherer
from rankband.calls.replicas import ReplicaChoice
from rankband.cut import Cut
from rankband.definition import Definition
from rankband.errors import (
    Busy,
    CutTooOld,
    HandshakeFailed,
    InvalidArgument,
    Moved,
    NotFound,
    Outdated,
    Retry,
    Swamped,
    Unavailable,
    Unreachable,
    quoted,
)
from rankband.map import Map
from rankband.text import encode_text
from rankband.wire import methods
from rankband.wire.methods import DocumentMethod, Method, Network, Reply, Request

Result = TypeVar("Result")

_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.2
_FIRST_SWAMPED_SECONDS, _LONGEST_SWAMPED_SECONDS = 0.25, 1.0
_LONG_POLL_SECONDS = 2.0  # How long a node may wait for a definition to change.
# For this long after hearing every partition's position, a read can ask all its bands at once.
_FRESH_SECONDS = 0.02
_NUMBERS = int, float
_DOUBT_SECONDS = 1.0  # Between two fetches of a map that no node has objected to.


class Router:
    """Caches the map, definitions and the newest cut, and mends them when a node objects."""

    def __init__(self, addresses: Sequence[str], network: Network, own_node: str = "") -> None:
        """`own_node` is the id of the node that this runs on, if it does."""
        self.network = network
        self.closed = False
        self._contacts = list(addresses)  # Nodes to ask for the map, the last to answer first.
        self._map: Map | None = None
        self._map_source = ""
        self.replicas = ReplicaChoice(own_node)
        self._definitions: dict[str, Definition] = {}
        self._map_fetches = Gatherer(self._fetch_map, window=1)
        self._definition_fetches = Gatherer(self._fetch_definition, window=1)
        self._polls = Gatherer(self._poll, window=1)
        self.known = Cut("", ())  # The newest positions seen in any reply.
        self.time_us = 0  # The latest time seen in any reply.
        self._heard_at = -math.inf
        self._doubted_at = -math.inf

    async def retrying(self, timeout: float, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeats `attempt` until it gives a result, fails for good or runs out of time."""
        check_timeout(timeout)
        cause: object = "the cluster did not reply"
        pause, swamped_pause = _FIRST_PAUSE_SECONDS, _FIRST_SWAMPED_SECONDS
        try:
            async with asyncio.timeout(timeout):
                while not self.closed:
                    try:
                        return await attempt()
                    except Retry as error:
                        cause = error
                    if isinstance(cause, Swamped):  # Quick retries would only add to its load.
                        await asyncio.sleep(swamped_pause * random.uniform(0.5, 1))
                        swamped_pause = min(2 * swamped_pause, _LONGEST_SWAMPED_SECONDS)
                        continue
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                    if self._map and isinstance(cause, Moved | Unreachable):
                        with contextlib.suppress(Retry):
                            await self.fresh_map()
                    elif self._map and pause == _LONGEST_PAUSE_SECONDS:
                        self.doubt_map()
        except TimeoutError:
            raise Unavailable(f"no answer within {timeout:g} s: {cause}") from None
        raise Unavailable("the client is closed")

    async def map(self) -> Map:
        return self._map or await self.fresh_map()

    async def fresh_map(self) -> Map:
        return await self._map_fetches.put(None, None)

    def doubt_map(self) -> None:
        """Fetches the map in the background. A node that is cut off cannot say that it is old."""
        if (now := asyncio.get_running_loop().time()) >= self._doubted_at + _DOUBT_SECONDS:
            self._doubted_at = now
            fetch = self._map_fetches.put(None, None)
            fetch.add_done_callback(lambda _: fetch.cancelled() or fetch.exception())

    async def _fetch_map(self, _: None, callers: list[None]) -> list[Map]:
        source, value = await self._ask(methods.MAP, {})
        self._map_source, known = source, self._map
        adopted = self.adopt(Map.from_json(value))
        if adopted is known and len(adopted.nodes) > 1:
            self._contacts.sort(key=source.__eq__)  # No news: it may be cut off from etcd.
        return [adopted] * len(callers)

    def adopt(self, fetched: Map) -> Map:
        """Keeps the newer of two maps, and returns it."""
        if self._map and (fetched.cluster, fetched.version) == (
            self._map.cluster,
            self._map.version,
        ):
            return self._map
        if self._map is None or fetched.cluster != self._map.cluster:
            self._map = fetched
            self._definitions.clear()
            self.time_us = 0
            self.known = Cut(fetched.cluster, (0,) * len(fetched.partitions))
            self._heard_at = -math.inf
        elif fetched.version > self._map.version:
            self._map = fetched
        addresses = (node.address for node in self._map.nodes.values())
        self._contacts += [new for new in addresses if new and new not in self._contacts]
        return self._map

    async def definition(self, name: str) -> Definition:
        return self.cached_definition(name) or await self.fresh_definition(name)

    def cached_definition(self, name: str) -> Definition | None:
        return self._definitions.get(name) if isinstance(name, str) else None

    async def fresh_definition(self, name: str) -> Definition:
        encode_text(name, "a leaderboard's name")
        return await self._definition_fetches.put(name, None)

    async def _fetch_definition(self, name: str, callers: list[None]) -> list[Definition]:
        await self.map()
        try:
            definition = await self._describe(name, None)
        except NotFound:
            self.forget_definition(name)
            raise
        self._definitions[name] = definition
        return [definition] * len(callers)

    async def _describe(self, name: str, after: int | None) -> Definition:
        reply = await self.ask(methods.DESCRIBE, {"name": name, "after": after})
        self.saw_time(reply["time_us"])
        return Definition.from_json(reply["definition"])

    async def changed_definition(self, known: Definition, timeout: float) -> Definition:
        """Waits, for however long, until the definition is a later one."""
        found = known
        while found.revision <= known.revision:
            found = await self.retrying(
                timeout + 2 * _LONG_POLL_SECONDS, lambda: self._polls.put(known, None)
            )
        return found

    async def _poll(self, known: Definition, callers: list[None]) -> list[Definition]:
        found = await self._describe(known.name, known.revision)
        if found.revision > known.revision:
            self.forget_definition(known.name)
        return [found] * len(callers)

    def forget_definition(self, name: str) -> None:
        self._definitions.pop(name, None)

    async def recheck(self, definition: Definition) -> None:
        """Raises `Outdated` if the definition has changed, and with it what is a valid call."""
        if await self.fresh_definition(definition.name) != definition:
            raise Outdated(f"leaderboard {quoted(definition.name)} has changed")

    async def ask(self, method: DocumentMethod, arguments: object) -> Any:
        """Asks whichever node answers."""
        return (await self._ask(method, arguments))[1]

    async def _ask(self, method: DocumentMethod, arguments: object) -> tuple[str, Any]:
        request = methods.document(arguments)
        failures = []
        for address in list(self._contacts):
            try:
                reply = await self._call(address, "", method, request)
            except Unreachable as error:
                failures.append(error)
            except Busy:
                self._contacts.sort(key=address.__eq__)  # It may be cut off from etcd.
                raise
            else:
                return address, methods.content(reply)
        if not self._map and all(isinstance(each, HandshakeFailed) for each in failures):
            raise Unavailable(str(failures[0]))
        raise failures[0]

    async def call_primary(
        self, map: Map, partition: int, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if not (primary := map.partitions[partition].primary):
            raise Moved(f"partition {partition} has no primary; see `rankband cluster status`")
        return await self.call_node(map, primary, method, request)

    async def call_node(
        self, map: Map, node_id: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        return await self._call(self.address_of(map, node_id), map.cluster, method, request)

    async def call_any(
        self, map: Map, seed: int, method: Method[Request, Reply], request: Request
    ) -> Reply:
        """Asks the node that `seed` picks, and then the others until one can answer."""
        nodes = list(map.nodes)
        nodes = nodes[seed % len(nodes) :] + nodes[: seed % len(nodes)]
        *others, last = sorted(nodes, key=map.away.__contains__)
        for node in others:
            with contextlib.suppress(Unreachable, Busy):
                return await self.call_node(map, node, method, request)
        return await self.call_node(map, last, method, request)

    def address_of(self, map: Map, node_id: str) -> str:
        return map.nodes[node_id].address or self._map_source

    async def _call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if self.closed:
            raise Unreachable("the client is closed")
        try:
            return await self.network.call(address, cluster, method, request)
        except Unreachable:
            self._contacts.sort(key=address.__eq__)
            raise
        except Outdated:
            self._definitions.clear()
            raise
        except CutTooOld:
            self._heard_at = -math.inf
            raise

    def saw_time(self, time_us: int) -> None:
        self.time_us = max(self.time_us, time_us)

    def saw_position(self, map: Map, partition: int, position: int) -> None:
        if map.cluster == self.known.cluster and position > self.known.positions[partition]:
            self.known = self.known.with_position(partition, position)

    def saw_cut(self, map: Map, positions: Iterable[int]) -> None:
        if map.cluster == self.known.cluster:
            self.known = self.known.raised(positions)

    def saw_settled(self, map: Map, positions: Iterable[int]) -> None:
        """Notes a band's word on how far every band has been fed."""
        if map.cluster == self.known.cluster:
            self.known = self.known.raised(positions)
            self._heard_at = asyncio.get_running_loop().time()

    @property
    def knowledge_is_fresh(self) -> bool:
        return asyncio.get_running_loop().time() - self._heard_at < _FRESH_SECONDS


def check_timeout(timeout: object) -> None:
    if not isinstance(timeout, _NUMBERS) or not 0 < timeout < 1e9:
        raise InvalidArgument(
            f"timeout must be a positive number of seconds, not {quoted(timeout)}"
        )
