"""The coordinator's work on erasures: hiding a player at once, and scrubbing her out later."""

from collections.abc import Callable, Sequence
from functools import partial

from rankband.calls.gather import settle, unwrap
from rankband.errors import Busy
from rankband.wire.methods import DocumentMethod, content, document
from rankband_coordinator import erasures, journal
from rankband_coordinator.records import Erasure
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction
from rankband_node.archive.archivist import Archivist
from rankband_node.duties import Job
from rankband_node.host import Host
from rankband_node.peers import methods as peer_methods


class Eraser:
    def __init__(self, host: Host, archivist: Archivist | None) -> None:
        self._host = host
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

    async def _ask(self, nodes: Sequence[str], method: DocumentMethod, **arguments: object) -> None:
        request = document(arguments)
        unwrap(await settle([self._host.peers.call(node, method, request) for node in nodes]))

    async def _hide(self, erasure: Erasure) -> None:
        mirror = self._host.mirror
        state = await mirror.mapped()
        number = min(state.map.by_partition([erasure.player.encode()])) if state.map else 0
        request = document({"id": erasure.id, "partition": number, "revision": state.revision})
        primary = state.partitions[number].primary
        position = content(await self._host.peers.call(primary, peer_methods.HIDE, request))
        # A node hides her in archives once it has heard of the erasure.
        await self._ask(state.staying, peer_methods.REACH, revision=state.revision)
        await mirror.change(
            erasures.key_of(erasure), lambda s: erasures.hidden(s, erasure.id, number, position)
        )

    async def _scrub(self, due: Sequence[Erasure]) -> None:
        mirror, players = self._host.mirror, {erasure.player for erasure in due}
        if not self._out_of_files >= {erasure.id for erasure in due}:
            await self._scrub_files(due)
        if mirror.state.steps:
            return  # A step may name her too. It is looked at once it has ended.
        if moving := erasures.move_boundary(
            mirror.state, [player.encode() for player in sorted(players)]
        ):
            if await mirror.store.commit(moving.transaction):
                await journal.note(mirror, self._host.clock(), [moving.reason])
            return
        await self._change_all(lambda state: erasures.leave_rollbacks(state, players))
        await self._change_all(lambda state: erasures.scrubbed(state, {e.id for e in due}))
        self._out_of_files.clear()

    async def _scrub_files(self, due: Sequence[Erasure]) -> None:
        """In this order, each is copied only from what has been scrubbed before it."""
        before = self._host.mirror.state
        if before.steps:
            raise Busy(f"step {before.steps[0].id} is moving copies")
        places = list(dict(sorted((e.partition, e.position) for e in due)).items())
        for method in (
            peer_methods.SCRUB_LEDGER,
            peer_methods.SCRUB_BANDS,
            peer_methods.SCRUB_LOGS,
        ):
            await self._ask(list(before.nodes), method, places=places)
        if _copies(self._host.mirror.state) != _copies(before):
            raise Busy("copies moved meanwhile")
        if self._archivist:
            await self._archivist.erase([erasure.player.encode() for erasure in due])
        self._out_of_files = {erasure.id for erasure in due}

    async def _change_all(self, decide: Callable[[ClusterState], Transaction | None]) -> None:
        mirror = self._host.mirror
        while transaction := decide(mirror.state):
            await mirror.reach(await mirror.store.commit(transaction) or mirror.state.revision + 1)

    async def _end(self, ending: Sequence[Erasure]) -> None:
        mirror = self._host.mirror
        await mirror.store.compact(mirror.state.revision)
        await mirror.reach(await mirror.store.commit(erasures.forget(ending)) or 0)


def _copies(state: ClusterState) -> object:
    return state.all_bands, [(p.replicas, p.in_sync) for p in state.partitions.values()]
