"""A running cluster as the source of a backup. Each partition's primary keeps its tables pinned."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection
from functools import partial
from typing import Any, NoReturn

from rankband.calls.gather import settle, unwrap
from rankband.calls.operating import ask
from rankband.calls.router import Router
from rankband.definition import Definition
from rankband.errors import Busy
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.map import Map
from rankband.periods import Span
from rankband.wire.methods import content, document
from rankband.wire.packing import Keys, unpack_keys
from rankband_coordinator.backups import SavedCatalog
from rankband_node.backups import methods
from rankband_node.ledger.rows import Table
from rankband_ops.backups.folder import Contents
from rankband_ops.backups.turns import CALL_SECONDS
from rankband_protos.internal import backup_pb2 as pb

_KEEP_SECONDS = 10.0  # Well within the time after which an unused pin lapses.


@contextlib.asynccontextmanager
async def pinned_cluster(router: Router, backup: str) -> AsyncIterator["PinnedCluster"]:
    await router.retrying(DEFAULT_TIMEOUT_SECONDS, router.map)  # A wrong address shows sooner.
    cluster = await router.retrying(CALL_SECONDS, partial(_pin, router, backup))
    keeping = asyncio.create_task(cluster.keep_pinned())
    try:
        yield cluster
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])


async def _pin(router: Router, backup: str) -> "PinnedCluster":
    """One attempt. It fails if a definition, a rollback or an erasure changes during it."""
    map_ = await router.map()
    calls = [
        router.call_primary(
            map_, n, methods.PIN_LEDGER, document({"backup": backup, "partition": n})
        )
        for n in range(len(map_.partitions))
    ]
    pins = list(map(content, unwrap(await settle(calls))))
    changes = {pin["changed"] for pin in pins}
    parts: list[Any] = []
    while not parts or len(parts) < parts[0]["parts"]:
        wanted = {"revision": max(changes), "part": len(parts)}
        parts.append(await router.ask(methods.READ_CATALOG, wanted))
        if changes != {parts[-1]["changed"]}:
            raise Busy("the definitions keep changing, or a node is cut off from etcd")
    return PinnedCluster(router, map_, backup, pins, parts)


class PinnedCluster:
    """A pin stays on the node that made it, whichever node is the primary by then."""

    def __init__(
        self, router: Router, map: Map, backup: str, pins: list[Any], parts: list[Any]
    ) -> None:
        self._router = router
        self._map = map
        self._revision = parts[0]["changed"]
        self._unread = set(range(len(pins)))
        cut, time_us = [pin["position"] for pin in pins], max(pin["time_us"] for pin in pins)
        catalog = SavedCatalog.joined([SavedCatalog.from_json(part["catalog"]) for part in parts])
        self.contents = Contents(backup, map.cluster, cut, time_us, catalog)
        self.erased: Collection[bytes] = {player.encode() for player in parts[0]["erasing"]}
        self.rows: int | None = sum(pin["rows"] for pin in pins)

    async def keep_pinned(self) -> NoReturn:
        while True:
            await asyncio.sleep(_KEEP_SECONDS)
            await self._keep(self._unread, True)

    async def _keep(self, partitions: Collection[int], keep: bool) -> None:
        """A failure does no harm here: the pin lapses, and a read that needs it says so."""
        order, call = {"backup": self.contents.id, "keep": keep}, self._router.call_primary
        requests = ((n, document({**order, "partition": n})) for n in partitions)
        await settle([call(self._map, n, methods.KEEP_PIN, request) for n, request in requests])

    async def batches(self, partition: int) -> AsyncIterator[tuple[Table, list[Keys]]]:
        router, position = self._router, self.contents.cut[partition]
        request = pb.ReadRowsRequest(
            backup=self.contents.id, partition=partition, position=position
        )
        read = partial(router.call_primary, self._map, partition, methods.READ_ROWS, request)
        for table in Table:
            request.table = table
            while True:
                reply = await router.retrying(CALL_SECONDS, read)
                yield table, list(map(unpack_keys, reply.pieces))
                request.start = reply.next
                if not reply.next:
                    break
        self._unread.remove(partition)
        await self._keep([partition], False)

    async def manifest(self, definition: Definition, span: Span) -> dict[str, Any] | None:
        period = {"id": definition.id, "period": span.prefix.hex(), "revision": self._revision}
        manifest: dict[str, Any] | None = await ask(
            self._router, CALL_SECONDS, methods.READ_MANIFEST, **period
        )
        return manifest

    async def file(self, name: str) -> bytes:
        request = pb.ArchiveFile(name=name)
        read = partial(self._router.call_any, self._map, 0, methods.READ_FILE, request)
        return (await self._router.retrying(CALL_SECONDS, read)).data
