"""The call that erases a player, and each node's part in the coordinator's job for it."""

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Busy, Moved, Pending
from rankband.model.checks import check_reason, checked_text
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.metadata.records import Erasure
from rankband_node.auth.caller import current_caller
from rankband_node.bands.bands import Bands
from rankband_node.host import Host
from rankband_node.moderation.erasure import erasures
from rankband_node.moderation.erasure.erasures import HIDING
from rankband_node.moderation.erasure.hiding import erase
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal import moderation_pb2 as pb
from rankband_protos.internal.client_pb2 import Position
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.moderation_pb2 import EraseRequest, EraseResponse

_ID_CHARACTERS = 12


class ErasureService:
    def __init__(self, host: Host, partitions: Partitions, bands: Bands) -> None:
        self._host = host
        self._partitions = partitions
        self._bands = bands

    @rpc(v1.ERASE, "admin", time="stores")
    async def erase(self, request: EraseRequest) -> EraseResponse:
        host, call = self._host, current_call()

        async def begin() -> tuple[str, int]:
            """Returns the erasure's id, which may be that of an earlier one, and a revision."""
            player = checked_text(request.player, "a player id")
            reason = check_reason(request.reason)
            await host.metadata.mapped()
            id_, by = call.id[:_ID_CHARACTERS], current_caller().name
            wanted = Erasure(id_, player, by, reason, host.clock())
            state = await host.metadata.change(
                erasures.key_of(wanted), lambda state: erasures.begin(state, wanted, request.wait)
            )
            return state.erasing.get(player, wanted).id, state.revision

        id_, revision = await call.once(tuple[str, int], begin)
        erasure = (await host.metadata.reach(revision)).erasure(id_)
        if erasure and (erasure.stage == HIDING or request.wait):
            raise Pending(f"the erasure is {erasure.stage}")
        await logged_everywhere(host.session.router, 0)
        call.cut = host.session.router.known.token
        return EraseResponse()

    @rpc(methods.REACH, "node")
    async def reach(self, request: pb.ReachRequest) -> Empty:
        await self._host.metadata.reach(request.revision)
        return Empty()

    @rpc(methods.HIDE, "node")
    async def hide(self, request: pb.HideRequest) -> Position:
        host, primary = self._host, self._partitions.primary(request.partition)
        await host.metadata.reach(request.revision)

        def erasure() -> Erasure:
            # A request that arrives late must not take what a new player of that name has earned.
            if not (
                (hiding := host.metadata.state.erasure(request.erasure)) and hiding.stage == HIDING
            ):
                raise Moved("the player is already hidden")
            return hiding

        await primary.perform(erase(primary.ledger, erasure, host.storage.settings.compaction_rows))
        return Position(position=primary.ledger.position)

    @rpc(methods.SCRUB_LEDGER, "node")
    async def scrub_ledger(self, request: pb.ScrubRequest) -> Empty:
        await self._partitions.discard_damaged()
        for number, position in sorted(request.positions.items()):
            if self._partitions.is_on_disk(number):
                await self._partitions.replica(number).scrub(position)
        return Empty()

    @rpc(methods.SCRUB_BANDS, "node")
    async def scrub_bands(self, request: pb.ScrubRequest) -> Empty:
        cut = [request.positions.get(number, 0) for number in self._host.metadata.state.partitions]
        if not self._bands.is_settled:
            raise Busy("a band is being built or retired")
        for replica in list(self._bands.replicas.values()):
            await replica.scrub(cut)
        return Empty()

    @rpc(methods.SCRUB_LOGS, "node")
    async def scrub_logs(self, request: pb.ScrubRequest) -> Empty:
        held = filter(self._partitions.is_on_disk, sorted(request.positions))
        replicas = {number: self._partitions.replica(number) for number in held}
        unwrap(await settle([r.release_through(request.positions[n]) for n, r in replicas.items()]))
        return Empty()
