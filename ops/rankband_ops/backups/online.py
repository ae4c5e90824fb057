"""A running cluster as the source of a backup. Each partition's primary keeps its tables frozen."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Collection
from functools import partial
from typing import Any, NoReturn

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Busy
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.definition import Definition
from rankband.model.map import Map
from rankband.model.periods import Span
from rankband.transport import Keys, Router, unpack_keys
from rankband_node.backups.saved_catalog import SavedCatalog
from rankband_node.ledger.rows import Table
from rankband_ops.backups.bounded_map import CALL_SECONDS
from rankband_ops.backups.folder import Contents
from rankband_protos import Method
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal import methods

_KEEP_SECONDS = 10.0  # Well within the time after which a node lets an unused ledger go.


@contextlib.asynccontextmanager
async def frozen_cluster(
    router: Router, backup: str, *, is_base: bool = False
) -> AsyncIterator["FrozenCluster"]:
    await router.retrying(DEFAULT_TIMEOUT_SECONDS, router.map)  # A wrong address shows sooner.
    cluster = await router.retrying(CALL_SECONDS, partial(_freeze, router, backup, is_base))
    keeping = asyncio.create_task(cluster.keep_frozen())
    try:
        yield cluster
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])


async def _freeze(router: Router, backup: str, is_base: bool) -> "FrozenCluster":
    """One attempt. It fails if a definition, rollback, merge or erasure changes during it."""
    map_ = await router.map()
    requests = (
        pb.FreezeRequest(backup=backup, partition=p.number, is_base=is_base)
        for p in map_.partitions
    )
    calls = [router.call_primary(map_, r.partition, methods.FREEZE_LEDGER, r) for r in requests]
    ledgers = unwrap(await settle(calls))
    changes = {ledger.changed for ledger in ledgers}
    parts: list[pb.ReadCatalogReply] = []
    while not parts or len(parts) < parts[0].parts:
        wanted = pb.ReadCatalogRequest(revision=max(changes), part=len(parts))
        parts.append(await router.ask(methods.READ_CATALOG, wanted))
        if changes != {parts[-1].changed}:
            raise Busy("the definitions keep changing, or a node is cut off from etcd")
    return FrozenCluster(router, map_, backup, ledgers, parts)


class FrozenCluster:
    """A frozen ledger stays on the node that froze it, whichever node is the primary by then."""

    def __init__(
        self,
        router: Router,
        map: Map,
        backup: str,
        ledgers: list[pb.FreezeReply],
        parts: list[pb.ReadCatalogReply],
    ) -> None:
        self._router = router
        self._map = map
        self._revision = parts[0].changed
        self._unread = set(range(len(ledgers)))
        cut = [ledger.position for ledger in ledgers]
        time_us = max(ledger.time_us for ledger in ledgers)
        catalog = SavedCatalog.joined(
            [SavedCatalog.from_json(json.loads(part.catalog)) for part in parts]
        )
        self.contents = Contents(backup, map.cluster, cut, time_us, catalog)
        self.erased: Collection[bytes] = {player.encode() for player in parts[0].erasing}
        self.rows: int | None = sum(ledger.rows for ledger in ledgers)

    async def keep_frozen(self) -> NoReturn:
        while True:
            await asyncio.sleep(_KEEP_SECONDS)
            await self._tell(methods.KEEP_FROZEN, self._unread)

    async def _tell(
        self, method: Method[pb.FreezeRequest, Empty], partitions: Collection[int]
    ) -> None:
        """A failure does no harm here: the ledger is let go, and a read that needs it says so."""
        requests = (pb.FreezeRequest(backup=self.contents.id, partition=n) for n in partitions)
        await settle(
            [self._router.call_primary(self._map, r.partition, method, r) for r in requests]
        )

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
        await self._tell(methods.DROP_FROZEN, [partition])

    async def manifest(self, definition: Definition, span: Span) -> dict[str, Any] | None:
        request = pb.ReadManifestRequest(
            leaderboard=definition.id, period=span.prefix, revision=self._revision
        )
        reply = await self._router.perform(methods.READ_MANIFEST, request, CALL_SECONDS)
        return dict(json.loads(reply.data)) if reply.data else None

    async def file(self, name: str) -> bytes:
        request = pb.ArchiveFile(name=name)
        read = partial(self._router.call_any, self._map, 0, methods.READ_FILE, request)
        return (await self._router.retrying(CALL_SECONDS, read)).data
