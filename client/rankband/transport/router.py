"""What a client knows about the cluster, and how it gets a request to the right node."""

import asyncio
import contextlib
import math
import random
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from google.protobuf.empty_pb2 import Empty

from rankband import errors
from rankband.concurrency.batching import Gatherer
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.checks import encode_text
from rankband.model.cut import Cut
from rankband.model.definition import Definition
from rankband.model.map import Map
from rankband.timing import LONG_POLL_SECONDS, PUSH_SECONDS
from rankband.transport.messages import unpack_definition, unpack_map
from rankband.transport.protocol import Network
from rankband.transport.replicas import ReplicaChoice
from rankband_protos import Method, Reply, Request
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import DescribeRequest
from rankband_protos.internal.exchange_pb2 import Attempt, AttemptReply

Result = TypeVar("Result")

_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.2
_FIRST_SWAMPED_SECONDS, _LONGEST_SWAMPED_SECONDS = 0.25, 1.0
_NUMBERS = int, float
_SLICE_DEFINITIONS = 100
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
                    except errors.Retry as error:
                        cause = error
                    if isinstance(
                        cause, errors.Swamped
                    ):  # Quick retries would only add to its load.
                        await asyncio.sleep(swamped_pause * random.uniform(0.5, 1))
                        swamped_pause = min(2 * swamped_pause, _LONGEST_SWAMPED_SECONDS)
                        continue
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                    if self._map and isinstance(cause, errors.Moved | errors.Unreachable):
                        with contextlib.suppress(errors.Retry):
                            await self.fresh_map()
                    elif self._map and pause == _LONGEST_PAUSE_SECONDS:
                        self.doubt_map()
        except TimeoutError:
            raise errors.Unavailable(f"no answer within {timeout:g} s: {cause}") from None
        raise errors.Unavailable("the client is closed")

    async def map(self) -> Map:
        return self._map or await self.fresh_map()

    @property
    def node_addresses(self) -> list[str]:
        return [n.address for n in self._map.nodes.values() if n.address] if self._map else []

    async def fresh_map(self) -> Map:
        return await self._map_fetches.put(None, None)

    def doubt_map(self) -> None:
        """Fetches the map in the background. A node that is cut off cannot say that it is old."""
        if (now := asyncio.get_running_loop().time()) >= self._doubted_at + _DOUBT_SECONDS:
            self._doubted_at = now
            fetch = self._map_fetches.put(None, None)
            fetch.add_done_callback(lambda _: fetch.cancelled() or fetch.exception())

    async def _fetch_map(self, _: None, callers: list[None]) -> list[Map]:
        source, message = await self._ask(methods.MAP, Empty())
        self._map_source, known = source, self._map
        adopted = self.adopt(unpack_map(message))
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
        except errors.NotFound:
            self.forget_definition(name)
            raise
        self._definitions[name] = definition
        return [definition] * len(callers)

    async def _describe(self, name: str, after: int | None) -> Definition:
        reply = await self.ask(methods.DESCRIBE, DescribeRequest(leaderboard=name, after=after))
        self.saw_time(reply.time_us)
        return unpack_definition(reply.definition)

    async def definitions(self) -> list[Definition]:
        """All that the caller may use, in order of name."""
        listed = (await self.ask(methods.LIST, Empty())).definitions
        definitions: list[Definition] = []
        for start in range(0, len(listed), _SLICE_DEFINITIONS):
            definitions += map(unpack_definition, listed[start : start + _SLICE_DEFINITIONS])
            await asyncio.sleep(0)  # A node runs this too, for the public API.
        return definitions

    async def changed_definition(self, known: Definition, timeout: float) -> Definition:
        """Waits, for however long, until the definition is a later one."""
        found = known
        while found.revision <= known.revision:
            found = await self.retrying(
                timeout + 2 * LONG_POLL_SECONDS, lambda: self._polls.put(known, None)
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
            raise errors.Outdated(f"leaderboard {errors.quoted(definition.name)} has changed")

    async def perform(
        self,
        method: Method[Request, Reply],
        request: Request,
        timeout: float,
        relayed_for: str = "",
    ) -> Reply:
        """Makes an administrative call: repeats attempts at it until some node has finished it."""
        check_timeout(timeout)
        if timeout > DEFAULT_TIMEOUT_SECONDS and method is not methods.INIT:
            await self.retrying(DEFAULT_TIMEOUT_SECONDS, self.map)  # A wrong address shows sooner.
        attempt = Attempt(
            method=method.name,
            request=request.SerializeToString(),
            call_id=secrets.token_hex(10),
            relayed_for=relayed_for,
        )

        home = ""

        async def finished() -> AttemptReply:
            nonlocal home
            with contextlib.suppress(errors.Busy):  # A cluster that is being created has no map.
                await self.map()  # With it, the call can go on at another node.
            while True:
                address, outcome = await self._ask(methods.PERFORM, attempt, home)
                home = address if outcome.is_local else ""
                if outcome.HasField("reply"):
                    return outcome
                if outcome.memo == attempt.memo:
                    raise errors.Pending(outcome.waiting)
                attempt.memo = outcome.memo

        outcome = await self.retrying(timeout, finished)
        self.forget_definition(outcome.redefined)
        if outcome.cut:  # This client's next read must include the change.
            cut, map = Cut.parse(outcome.cut), await self.retrying(timeout, self.map)
            self.saw_cut(map, cut.positions if cut.cluster == map.cluster else self.known.positions)
        return method.reply.FromString(outcome.reply)

    async def ask(self, method: Method[Request, Reply], request: Request) -> Reply:
        """Asks whichever node answers."""
        return (await self._ask(method, request))[1]

    async def _ask(
        self, method: Method[Request, Reply], request: Request, first: str = ""
    ) -> tuple[str, Reply]:
        failures = []
        for address in sorted(self._contacts, key=first.__ne__):
            try:
                reply = await self._call(address, "", method, request)
            except errors.Unreachable as error:
                failures.append(error)
            except errors.Busy:
                self._contacts.sort(key=address.__eq__)  # The node may be cut off from etcd.
                raise
            else:
                return address, reply
        if not self._map and all(isinstance(each, errors.HandshakeFailed) for each in failures):
            raise errors.Unavailable(str(failures[0]))
        raise failures[0]

    async def call_primary(
        self, map: Map, partition: int, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if not (primary := map.partitions[partition].primary):
            raise errors.Moved(
                f"partition {partition} has no primary; see `rankband cluster status`"
            )
        return await self.call_node(map, primary, method, request)

    async def call_partition(
        self, partition: int, method: Method[Request, Reply], request: Request
    ) -> Reply:
        """Calls a partition's primary, and notes the position that it answers with."""
        map = await self.map()
        reply = await self.call_primary(map, partition, method, request)
        self.saw_position(map, partition, reply.position)  # type: ignore[attr-defined]
        return reply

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
            with contextlib.suppress(errors.Unreachable, errors.Busy):
                return await self.call_node(map, node, method, request)
        return await self.call_node(map, last, method, request)

    def address_of(self, map: Map, node_id: str) -> str:
        return map.nodes[node_id].address or self._map_source

    async def _call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if self.closed:
            raise errors.Unreachable("the client is closed")
        try:
            return await self.network.call(address, cluster, method, request)
        except errors.Unreachable:
            self._contacts.sort(key=address.__eq__)
            raise
        except errors.Outdated:
            self._definitions.clear()
            raise
        except errors.CutTooOld:
            self.replicas.shun(set())  # The lead may be far behind, so the next is drawn anew.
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
        return asyncio.get_running_loop().time() - self._heard_at < PUSH_SECONDS


def check_timeout(timeout: object) -> None:
    if not isinstance(timeout, _NUMBERS) or not 0 < timeout < 1e9:
        raise errors.InvalidArgument(
            f"timeout must be a positive number of seconds, not {errors.quoted(timeout)}"
        )
