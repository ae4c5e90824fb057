"""The calls that write and read entries."""

from rankband import limits
from rankband.definition import Definition
from rankband.errors import InvalidArgument, Moved, Outdated, Unavailable
from rankband.keys import Marks
from rankband.text import split_texts
from rankband.wire import methods
from rankband.wire.packing import pack_keys, unpack_keys
from rankband.wire.submits import unpack_submits
from rankband_coordinator.mirror import Mirror
from rankband_node.bands.bands import Bands
from rankband_node.bands.replica import Answerable
from rankband_node.ledger.lookup import look_up
from rankband_node.pins import Pins
from rankband_node.replication.partitions import Partitions
from rankband_node.services.dispatch import Dispatcher
from rankband_node.settings import Settings
from rankband_protos.internal import client_pb2 as pb

_MOST_WALKS = 4_096


class DataService:
    def __init__(
        self, mirror: Mirror, partitions: Partitions, bands: Bands, settings: Settings
    ) -> None:
        self._mirror = mirror
        self._partitions = partitions
        self._bands = bands
        self._exports: Pins[Answerable] = Pins(settings)

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add(methods.SUBMIT, self._submit)
        dispatcher.add(methods.REMOVE, self._remove)
        dispatcher.add(methods.LOOKUP, self._lookup)
        dispatcher.add(methods.COUNT, self._count)

    async def _definition(self, reference: pb.DefinitionRef) -> Definition:
        state = await self._mirror.reach(reference.revision)
        definition = state.catalog.by_id.get(reference.id)
        if not definition or definition.revision != reference.revision:
            raise Outdated("the leaderboard has been changed or deleted")
        return definition

    async def _submit(self, request: pb.SubmitRequest) -> pb.SubmitReply:
        definition = await self._definition(request.definition)
        primary = self._partitions.primary(request.partition)
        verdicts = await primary.submit(definition, unpack_submits(definition, request))
        return verdicts.pack(primary.ledger.position)

    async def _remove(self, request: pb.RemoveRequest) -> pb.RemoveReply:
        definition = await self._definition(request.definition)
        primary = self._partitions.primary(request.partition)
        (player,) = split_texts(request.player, "player ids", 1)
        (request_id,) = split_texts(request.request_id, "request ids", 1)
        had_entries = await primary.remove(definition, player, request_id)
        return pb.RemoveReply(position=primary.ledger.position, had_entries=had_entries)

    async def _lookup(self, request: pb.LookupRequest) -> pb.LookupReply:
        definition = await self._definition(request.definition)
        primary = self._partitions.primary(request.partition)
        if primary.ledger.position < request.position:
            raise Moved(
                f"partition {request.partition} has not reached the position that was asked for"
            )
        position = request.position if request.fixed else primary.ledger.position
        marks, data = look_up(
            primary.ledger,
            request.board,
            split_texts(request.players, "player ids", limits.READ_PLAYERS),
            Marks(definition).mark_bytes,
            with_data=request.with_data,
            undone=primary.recent.after(position),
        )
        return pb.LookupReply(position=position, marks=marks, data=data)

    async def _count(self, request: pb.CountRequest) -> pb.CountReply:
        if not request.pinned:  # A scan outlives a change of the definition.
            await self._definition(request.definition)
        probes, taken = unpack_keys(request.probes), sum(walk.take for walk in request.walks)
        if (
            len(probes) > 2 * limits.READ_PLAYERS
            or taken > limits.PAGE_ENTRIES
            or len(request.walks) > _MOST_WALKS
        ):
            raise InvalidArgument("the request asks for too many keys")
        band = await self._band(request)
        view, replica = band.view, self._bands.replicas.get(request.band)
        reply = pb.CountReply(
            cut=band.cut,
            newest=replica.undo.positions if replica and replica.undo else band.cut,
            exact=band.exact,
            counts=view.count_below(probes).astype("<i8").tobytes(),
            size=view.size,
            cut_off=bool(replica and replica.broken_feeds),
        )
        # The last two probes, in the bands at the ends of a board, are only its bounds.
        counted = [probes[: len(probes) - 2 or None]]
        for walk in request.walks:
            start = view.skip(walk.start, walk.end, walk.skip) if walk.skip else walk.start
            reply.walked.append(
                pack_keys(view.walk(start, walk.end, walk.take, backward=walk.backward))
            )
            counted.append(unpack_keys(reply.walked[-1]))
        if replica:
            for keys in counted:
                replica.meter.read(keys)
        return reply

    async def _band(self, request: pb.CountRequest) -> Answerable:
        pin = f"{request.band} {request.pin}"
        if request.pinned:
            if pinned := self._exports.get(pin):
                return pinned
            raise Unavailable("the scan paused for too long, or a node restarted; start it again")
        band = await self._bands.at(request.band, list(request.cut), set(request.fixed))
        if request.pin:
            self._exports.put(pin, band)
        return band
