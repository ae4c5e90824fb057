"""The coordinator's work on erasures: hiding a player at once, and scrubbing the files later."""

from collections.abc import Sequence
from functools import partial

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Busy
from rankband_coordinator.catalog import period_lifecycle
from rankband_coordinator.catalog.teams import all_teams
from rankband_coordinator.metadata.cache import Decide
from rankband_coordinator.metadata.records import Erasure
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.reconciler import Job
from rankband_node.archives.archivist import Archivist
from rankband_node.host import Host
from rankband_node.moderation.erasure import erasures
from rankband_node.moderation.moderator import ReadArchive
from rankband_protos import Method, Request
from rankband_protos.internal import methods
from rankband_protos.internal import moderation_pb2 as pb


class Eraser:
    def __init__(self, host: Host, archivist: Archivist | None, read_archive: ReadArchive) -> None:
        self._host = host
        self._read_archive = read_archive
        self._archivist = archivist
        self._out_of_files: set[str] = set()  # Only the map's store may still name these.

    def hiding_jobs(self, state: ClusterState) -> list[Job]:
        new = state.erasures.at(erasures.HIDING)
        return [Job(f"hide erasure {e.id}", partial(self._hide, e)) for e in new]

    def scrubbing_jobs(self, state: ClusterState) -> list[Job]:
        due = erasures.due(state, self._host.clock())
        ending = list(state.erasures.at(erasures.ENDING))
        jobs = [Job("scrub an erased player", partial(self._scrub, due))] if due else []
        return jobs + [Job("end an erasure", partial(self._end, ending))] * bool(ending)

    async def _ask(
        self, nodes: Sequence[str], method: Method[Request, Empty], request: Request
    ) -> None:
        unwrap(await settle([self._host.peers.call(node, method, request) for node in nodes]))

    async def _hide(self, erasure: Erasure) -> None:
        host = self._host
        state = await host.metadata.mapped()
        number = state.map.partition_of(erasure.player.encode()) if state.map else 0
        request = pb.HideRequest(erasure=erasure.id, partition=number, revision=state.revision)
        hidden = await host.peers.call(state.partitions[number].primary, methods.HIDE, request)
        # A node hides the player in archives once it has heard of the erasure.
        await self._ask(state.staying, methods.REACH, pb.ReachRequest(revision=state.revision))
        await self._leave_archived_teams(erasure)
        await host.commit_as_leader(
            lambda s: erasures.hidden(s, erasure.id, number, hidden.position),
            erasures.key_of(erasure),
        )

    async def _leave_archived_teams(self, erasure: Erasure) -> None:
        """Teams follow the ledger, which no longer has the player's archived entries."""
        catalog, player = self._host.metadata.state.catalog, erasure.player.encode()
        sources = {each.timeline.source_id for each in all_teams(catalog)}
        for source in map(catalog.by_id.__getitem__, sorted(sources)):
            spans = period_lifecycle.archived_spans(source)
            if periods := [s.prefix for s in spans if await self._read_archive(source, s, player)]:
                await self._host.commit_as_leader(
                    partial(period_lifecycle.stale_in_teams, source=source.id, periods=periods)
                )

    async def _scrub(self, due: Sequence[Erasure]) -> None:
        metadata, players = self._host.metadata, {erasure.player for erasure in due}
        if not self._out_of_files >= {erasure.id for erasure in due}:
            await self._scrub_files(due)
        if any({m.player, m.into} & players for m in metadata.state.unfinished_merges):
            return  # Its record names the player until it has ended.
        if metadata.state.steps:
            return  # A pending split can use an erased player's key as a boundary.
        if moving := erasures.move_boundary(
            metadata.state, [player.encode() for player in sorted(players)]
        ):
            if await metadata.commit(moving.transaction, leader=self._host.node_id):
                await self._host.note(moving.reason)
            return
        await self._change_all(lambda state: erasures.leave_rollbacks(state, players))
        await self._change_all(lambda state: erasures.scrubbed(state, {e.id for e in due}))
        self._out_of_files.clear()

    async def _scrub_files(self, due: Sequence[Erasure]) -> None:
        """In this order, each is copied only from what has been scrubbed before it."""
        before = self._host.metadata.state
        if before.steps:
            raise Busy(f"step {before.steps[0].id} is moving copies")
        request = pb.ScrubRequest(positions=dict(sorted((e.partition, e.position) for e in due)))
        for method in (methods.SCRUB_LEDGER, methods.SCRUB_BANDS, methods.SCRUB_LOGS):
            await self._ask(list(before.nodes), method, request)
        if _copies(self._host.metadata.state) != _copies(before):
            raise Busy("copies moved meanwhile")
        if self._archivist:
            await self._archivist.erase([erasure.player.encode() for erasure in due])
        self._out_of_files = {erasure.id for erasure in due}

    async def _change_all(self, decide: Decide) -> None:
        """Each transaction takes only some of the erasures."""
        host = self._host
        while decide(host.metadata.state):
            await host.commit_as_leader(decide)

    async def _end(self, ending: Sequence[Erasure]) -> None:
        metadata = self._host.metadata
        await metadata.store.compact(metadata.state.revision)
        await metadata.commit(erasures.ended(ending), leader=self._host.node_id)


def _copies(state: ClusterState) -> object:
    return state.all_bands, [(p.replicas, p.in_sync) for p in state.partitions.values()]
