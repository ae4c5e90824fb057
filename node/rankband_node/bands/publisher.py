"""The ledger's end of the feeds. It pushes its changes to bands, and answers their pulls."""

import random
from collections.abc import Callable, Sequence
from typing import NoReturn

from rankband.concurrency.waiting import Signal
from rankband.errors import InvalidArgument
from rankband.timing import PUSH_SECONDS
from rankband_node.bands.feed import FOLLOWING, LOST, MOVED, Audience, Changes, Feed, Stretch
from rankband_node.concurrency.timers import Pace
from rankband_node.host import Host
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.recent import Committed
from rankband_node.ledger.record import Record
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.methods import PUSH

_BURST_ROUNDS = 10  # After a pause, so many go out at once.


class Publisher:
    """A push gets no reply and may be lost. A band that finds a gap pulls what it lacks."""

    def __init__(self, host: Host, partitions: Partitions, take: Callable[[Feed], None]) -> None:
        """`take` gives a feed to this node's own bands."""
        self._host = host
        self._commits = host.commits
        self._partitions = partitions
        self._take = take
        self._audience = Audience(())
        self._state: object = None  # The one that the audience was made from.
        self._settled: dict[int, int] = {}  # By partition, where the last round ended.
        self._ahead: dict[str, dict[int, int]] = {}  # By node, what it has been sent since.

    async def run(self) -> NoReturn:
        pace = Pace(_BURST_ROUNDS, PUSH_SECONDS, (rested := Signal()).notify)
        while True:
            await rested.until(lambda: pace.allows)
            await self._commits.changed.until(lambda: self._commits.unsent)
            pace.spend()
            made: dict[tuple[int, ...], list[Stretch]] = {}  # Most nodes lack the same.
            alike: dict[tuple[tuple[int, ...], ...], list[str]] = {}
            for node, bands in self._current_audience().by_node.items():
                alike.setdefault((self._sent_to(node), tuple(bands)), []).append(node)
            for (sent, ids), nodes in alike.items():
                if sent not in made:
                    made[sent] = self._stretches_after(sent)
                self._push(nodes, Feed(ids, made[sent], settled=True))
            self._settled.update(self._commits.unsent)
            self._commits.unsent.clear()
            self._ahead.clear()

    def push_to(self, node: str) -> None:
        """Sends a node what it lacks from this one, because a Count is about to follow."""
        if (unsent := self._commits.unsent) and self._ahead.get(node) != unsent:
            if bands := self._current_audience().by_node.get(node):
                stretches = self._stretches_after(self._sent_to(node))
                self._push([node], Feed(bands, [s for s in stretches if s.after < s.newest]))
            self._ahead[node] = unsent.copy()

    def _sent_to(self, node: str) -> tuple[int, ...]:
        """A position for each partition that has news."""
        ahead, settled = self._ahead.get(node, {}), self._settled
        return tuple([ahead.get(n) or settled.get(n, 0) for n in self._commits.unsent])

    def _stretches_after(self, sent: Sequence[int]) -> list[Stretch]:
        room, stretches = self._host.storage.settings.feed_bytes, []
        for (number, newest), after in zip(self._commits.unsent.items(), sent, strict=True):
            if primary := self._partitions.serving(number):
                records = primary.recent.after(start := max(after, primary.recent.floor))
                stretch, room = self._stretch(number, start, records, newest, room)
                stretches.append(stretch)
        return stretches

    def _push(self, nodes: Sequence[str], feed: Feed) -> None:
        message = None
        for node in nodes:
            if node == self._host.node_id:
                self._take(feed)
            else:
                self._host.peers.tell(node, PUSH, message := message or feed.pack())

    @rpc(methods.PULL, "node", eager=True)
    async def pull(self, request: pb.PullRequest) -> pb.Feed:
        if len(request.partitions) != len(request.positions):
            raise InvalidArgument("the pull does not have a position for each partition")
        audience = self._current_audience()
        room = self._host.storage.settings.feed_bytes
        stretches = []
        wanted = list(zip(request.partitions, request.positions, strict=True))
        random.shuffle(wanted)  # The first partitions must not take all the room while behind.
        for number, after in wanted:
            primary = self._partitions.serving(number)
            if not primary or (newest := primary.ledger.position) < after:
                stretches.append(Stretch(number, after, after, after, {}, MOVED))
            elif newest > after:
                records = await self._records_after(primary, after, room) if room > 0 else ()
                if records is None:
                    stretches.append(Stretch(number, after, after, after, {}, LOST))
                else:
                    stretch, room = self._stretch(number, after, records, newest, room)
                    stretches.append(stretch)
        # A band that left the map while the log was read is missing from the later stretches.
        bands = [id_ for id_ in request.bands if id_ in audience.ids and id_ in self._audience.ids]
        return Feed(bands, stretches).pack()

    async def _records_after(
        self, primary: Primary, position: int, most_bytes: int
    ) -> Sequence[Committed] | None:
        wal, newest = primary.replica.wal, primary.ledger.position
        if not wal.holds(position):
            return None
        if position >= primary.recent.floor:
            return primary.recent.after(position)
        logged = await primary.replica.records_after(position, most_bytes)
        if logged is None:
            return None
        return [Committed.of(at, Record.decode(payload)) for at, payload in logged if at <= newest]

    def _stretch(
        self, partition: int, after: int, records: Sequence[Committed], newest: int, room: int
    ) -> tuple[Stretch, int]:
        """Ends with the record that fills the room. Also returns the room that is left."""
        position, needed = after, []
        changes: Changes = {}
        for committed in records:
            if room <= 0:
                break
            position, keys = committed.position, committed.keys
            for band, part in self._audience.parts_of(keys):
                changes.setdefault(band, []).append((position, part))
            if committed.prerequisite:
                needed.append((position, committed.prerequisite))
            room -= keys.nbytes
        newest = max(position, newest)
        return Stretch(partition, after, position, newest, changes, FOLLOWING, needed), room

    def _current_audience(self) -> Audience:
        if (state := self._host.metadata.state) is not self._state:
            self._state = state
            if state.all_bands != self._audience.bands:
                self._audience = Audience(state.all_bands)
        return self._audience
