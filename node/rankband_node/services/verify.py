"""`cluster verify`: every copy gives its digest at one cut, and they are compared."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from rankband.calls.gather import settle, unwrap
from rankband.errors import Busy, Conflict, Unavailable
from rankband.wire import methods
from rankband.wire.methods import content, document
from rankband.wire.packing import Keys
from rankband_coordinator import journal, records, verification
from rankband_coordinator.report import NO_REPORT, primary_report
from rankband_coordinator.store import StoreUnavailable
from rankband_coordinator.verification import LedgerDigest
from rankband_node.bands.bands import Bands
from rankband_node.gone import Gone
from rankband_node.host import Host
from rankband_node.ledger.past import tables_at
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.offload import offload
from rankband_node.peers import methods as peer_methods
from rankband_node.replication.partitions import Partitions
from rankband_node.services.dispatch import Dispatcher
from rankband_node.sorted_set import View
from rankband_node.sorted_set.digest import digest
from rankband_protos.internal.client_pb2 import CountRequest


class VerifyService:
    def __init__(self, host: Host, partitions: Partitions, bands: Bands) -> None:
        self._host = host
        self._mirror = host.mirror
        self._partitions = partitions
        self._bands = bands

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.VERIFY, self._verify)
        dispatcher.add_json(peer_methods.DIGEST_LEDGER, self._digest_ledger)
        dispatcher.add_json(peer_methods.DIGEST_BAND, self._digest_band)
        dispatcher.add_json(peer_methods.REBUILD, self._rebuild)

    async def _verify(self, repair: bool) -> dict[str, Any]:
        state = await self._mirror.mapped()
        reports = await self._host.peers.reports(list(state.nodes))
        primaries = [primary_report(reports, each) for each in state.partitions.values()]
        if down := [report.number for report in primaries if not report.serving]:
            changing = state.partitions[down[0]].primary in state.live and not any(
                report.problems for report in reports.values()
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

        shared = {"bounds": [bound.hex() for bound in bounds], "revision": state.revision}
        calls = [
            self._ask(node, peer_methods.DIGEST_LEDGER, number=n, position=cut[n], **shared)
            for n, node in ledgers_up
        ]
        calls += [
            self._ask(node, peer_methods.DIGEST_BAND, id=id_, cut=cut, **shared)
            for id_, node in bands_up
        ]
        digests = unwrap(await settle(calls))
        if (await self._newest_revision()) != state.catalog.revision:
            raise Busy("a leaderboard changed while the cluster was being verified")
        copies: dict[int, dict[str, LedgerDigest]] = {}
        for (number, node), value in zip(ledgers_up, digests, strict=False):
            copies.setdefault(number, {})[node] = LedgerDigest(**value)
        answers = dict(zip(bands_up, digests[len(ledgers_up) :], strict=True))
        band_digests = {copy: slices for copy, slices in answers.items() if slices}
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
                await self._ask(node, peer_methods.REBUILD, kind=kind, id=id_)
            await journal.note(
                self._mirror,
                self._host.clock(),
                [f"rebuilding, because {d.what}" for d in differences[:20]],
            )
        return {
            "partition_replicas": len(ledgers_up),
            "band_replicas": len(band_digests),
            "entries": sum(
                count for c in copies.values() for count, _ in next(iter(c.values())).slices
            ),
            "differences": [difference.what for difference in differences],
            "unchecked": unchecked,
        }

    async def _newest_revision(self) -> int:
        with contextlib.suppress(StoreUnavailable):
            await self._mirror.current(records.CATALOG)
        return self._mirror.state.catalog.revision

    async def _ask(self, node: str, method: methods.DocumentMethod, **arguments: object) -> Any:
        return content(await self._host.peers.call(node, method, document(arguments)))

    async def _digest_ledger(
        self, number: int, position: int, bounds: list[str], revision: int
    ) -> dict[str, Any]:
        catalog = (await self._mirror.reach(revision)).catalog
        for table in Table:
            await Gone.prepare(catalog, table)
        gone = Gone(catalog)
        views = await tables_at(self._partitions.replica(number), position)

        def live_keys(rows: Keys) -> Keys:
            keys = keys_of(rows)
            return keys[gone.spared(keys)]

        def live_rows(table: Table) -> Callable[[Keys], Keys]:
            spared = Gone(catalog, table).spared
            return lambda rows: rows[spared(rows)]

        slices = await self._digest(views.pop(Table.ENTRIES), live_keys, bounds)
        tables = {Table.ENTRIES: [sum(s[0] for s in slices), sum(s[1] for s in slices)]}
        for table, view in views.items():
            (tables[table],) = await self._digest(view, live_rows(table), [""])
        return {"tables": tables, "slices": slices}

    async def _digest_band(
        self, id: int, cut: list[int], bounds: list[str], revision: int
    ) -> list[list[int]] | None:
        """None if the band cannot reach the cut."""
        gone = Gone((await self._mirror.reach(revision)).catalog)
        band = await self._bands.at([id], cut, (), CountRequest.REST_FIXED)
        if list(band.cut) != cut:
            return None
        return await self._digest(band.views[0], lambda keys: keys[gone.spared(keys)], bounds)

    async def _digest(
        self, view: View, rekey: Callable[[Keys], Keys], bounds: list[str]
    ) -> list[list[int]]:
        async with self._host.storage.long_jobs:
            return await offload(partial(digest, view, rekey, list(map(bytes.fromhex, bounds))))

    async def _rebuild(self, kind: str, id: int) -> None:
        if kind == "band" and id in self._bands.replicas:
            self._bands.replicas[id].condemn("it differs from the ledger")
        elif kind == "partition":
            self._partitions.replica(id).condemn("it differs from the other replicas")
