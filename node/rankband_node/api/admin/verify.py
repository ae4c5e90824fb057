"""`cluster verify`: every copy gives its digest at one cut, and they are compared."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from functools import partial

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Busy, Conflict, Pending, Unavailable
from rankband.transport import Keys
from rankband_coordinator.health import verification
from rankband_coordinator.health.verification import LedgerDigest
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.store import StoreUnavailable
from rankband_coordinator.report import NO_REPORT, primary_report
from rankband_node.bands.bands import Bands
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.lookup import tables_at
from rankband_node.ledger.purge_filter import PurgeFilter
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_node.storage.sorted_set import View
from rankband_node.storage.sorted_set.digest import digest
from rankband_protos import Method
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import CountRequest
from rankband_protos.internal.health_pb2 import DigestReply, DigestRequest, RebuildRequest
from rankband_protos.internal.operators_pb2 import VerifyReply, VerifyRequest


@dataclass(frozen=True)
class _Findings:
    partition_replicas: int
    band_replicas: int
    entries: int
    differences: list[str]
    unchecked: list[str]


class VerifyService:
    def __init__(self, host: Host, partitions: Partitions, bands: Bands) -> None:
        self._host = host
        self._metadata = host.metadata
        self._partitions = partitions
        self._bands = bands

    @rpc(methods.VERIFY, "admin")
    async def verify(self, request: VerifyRequest) -> VerifyReply:
        """With `repair`, later attempts compare again until the bad copies are rebuilt."""
        if not request.repair:
            return VerifyReply(**asdict(await self._compare(repair=False)))
        found = await current_call().once(_Findings, lambda: self._compare(repair=True))
        if found.differences:
            try:
                again = await self._compare(repair=False)
            except Unavailable as error:  # A primary that differed is being replaced.
                raise Busy(str(error)) from None
            for left in (*again.differences, *set(again.unchecked) - set(found.unchecked)):
                raise Pending(left)
        return VerifyReply(**asdict(found))

    async def _compare(self, *, repair: bool) -> _Findings:
        state = await self._metadata.mapped()
        reports = await self._host.peers.reports(list(state.nodes))
        primaries = [primary_report(reports, each) for each in state.partitions.values()]
        if down := [report.number for report in primaries if not report.serving]:
            changing = state.partitions[down[0]].primary in state.live and not any(
                report.faults for report in reports.values()
            )
            raise (Busy if changing else Unavailable)(
                f"there is no cut to verify at, as partition {down[0]} is not serving"
            )
        cut, bounds = [report.applied for report in primaries], verification.slice_bounds(state)
        ledgers = [
            (n, node)
            for n, p in state.partitions.items()
            for node in dict.fromkeys((*p.replicas, *p.in_sync))
        ]
        bands = [(band.id, node) for band in state.bands for node in band.nodes]
        ledgers_up = [
            (n, node)
            for n, node in ledgers
            if node in reports and node in state.partitions[n].in_sync
        ]
        bands_up = [
            (id_, node) for id_, node in bands if reports.get(node, NO_REPORT).band(id_).serving
        ]
        unchecked = [
            f"partition {n} on {state.name_of(node)} is not in sync"
            for n, node in ledgers
            if (n, node) not in ledgers_up
        ]

        def ask(
            node: str, method: Method[DigestRequest, DigestReply], id_: int
        ) -> Awaitable[DigestReply]:
            request = DigestRequest(id=id_, cut=cut, bounds=bounds, revision=state.revision)
            return self._host.peers.call(node, method, request)

        calls = [ask(node, methods.DIGEST_LEDGER, number) for number, node in ledgers_up]
        calls += [ask(node, methods.DIGEST_BAND, id_) for id_, node in bands_up]
        digests = unwrap(await settle(calls))
        if (await self._newest_revision()) != state.catalog.revision:
            raise Busy("a leaderboard changed while the cluster was being verified")
        copies: dict[int, dict[str, LedgerDigest]] = {}
        for (number, node), value in zip(ledgers_up, digests, strict=False):
            copies.setdefault(number, {})[node] = _digests_of(value)
        answers = dict(zip(bands_up, digests[len(ledgers_up) :], strict=True))
        band_digests = {copy: _digests_of(a).slices for copy, a in answers.items() if a.slices}
        unchecked += [
            f"band {id_} on {state.name_of(node)} is down or behind the ledger"
            for id_, node in bands
            if (id_, node) not in band_digests
        ]
        differences = list(verification.compare(state, copies, band_digests))

        if repair and (tie := next((d for d in differences if d.tied), None)):
            raise Conflict(
                f"{tie.what}; no majority says which is right, so nothing was repaired: "
                f"stop the node that is wrong, and delete its folder partitions/{tie.id}"
            )
        if repair:
            for kind, id_, node in dict.fromkeys((d.kind, d.id, d.node) for d in differences):
                await self._host.peers.call(node, methods.REBUILD, RebuildRequest(**{kind: id_}))
            await self._host.note(*[f"rebuilding, because {d.what}" for d in differences[:20]])
        truths = (next(iter(each.values())) for each in copies.values())
        entries = sum(count for truth in truths for count, _ in truth.slices)
        whats = [difference.what for difference in differences]
        return _Findings(len(ledgers_up), len(band_digests), entries, whats, unchecked)

    async def _newest_revision(self) -> int:
        with contextlib.suppress(StoreUnavailable):
            await self._metadata.current(records.CATALOG)
        return self._metadata.state.catalog.revision

    @rpc(methods.DIGEST_LEDGER, "node")
    async def digest_ledger(self, request: DigestRequest) -> DigestReply:
        catalog = (await self._metadata.reach(request.revision)).catalog
        for table in Table:
            await PurgeFilter.prepare(catalog, table)
        purged = PurgeFilter(catalog)
        views = await tables_at(self._partitions.replica(request.id), request.cut[request.id])

        def live_keys(rows: Keys) -> Keys:
            keys = keys_of(rows)
            return keys[purged.spared(keys)]

        def live_rows(table: Table) -> Callable[[Keys], Keys]:
            spared = PurgeFilter(catalog, table).spared
            return lambda rows: rows[spared(rows)]

        slices = await self._digest(views.pop(Table.ENTRIES), live_keys, request.bounds[:])
        rows, hash_ = sum(s.rows for s in slices), sum(s.hash for s in slices) % 2**64
        tables = {str(Table.ENTRIES): DigestReply.Digest(rows=rows, hash=hash_)}
        for table, view in views.items():
            (tables[table],) = await self._digest(view, live_rows(table), [b""])
        return DigestReply(slices=slices, tables=tables)

    @rpc(methods.DIGEST_BAND, "node")
    async def digest_band(self, request: DigestRequest) -> DigestReply:
        spared = PurgeFilter((await self._metadata.reach(request.revision)).catalog).spared
        band = await self._bands.at([request.id], request.cut[:], (), CountRequest.REST_FIXED)
        if list(band.cut) != request.cut:
            return DigestReply()
        view, bounds = band.views[0], request.bounds[:]
        return DigestReply(slices=await self._digest(view, lambda keys: keys[spared(keys)], bounds))

    async def _digest(
        self, view: View, rekey: Callable[[Keys], Keys], bounds: list[bytes]
    ) -> list[DigestReply.Digest]:
        async with self._host.storage.long_jobs:
            slices = await offload(partial(digest, view, rekey, bounds))
        return [DigestReply.Digest(rows=rows, hash=hash_) for rows, hash_ in slices]

    @rpc(methods.REBUILD, "node")
    async def rebuild(self, request: RebuildRequest) -> Empty:
        if request.HasField("partition"):
            self._partitions.replica(request.partition).condemn(
                "it differs from the other replicas"
            )
        elif band := self._bands.replicas.get(request.band):
            band.condemn("it differs from the ledger")
        return Empty()


def _digests_of(reply: DigestReply) -> LedgerDigest:
    tables = {str(t): [d.rows, d.hash] for t in Table if (d := reply.tables.get(t)) is not None}
    return LedgerDigest(tables, [[each.rows, each.hash] for each in reply.slices])
