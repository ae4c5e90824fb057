"""The ledger's end of the feeds: the copies that bands start from, and the changes that follow."""

from collections.abc import Sequence

import numpy as np

from rankband.errors import CutTooOld
from rankband.wire.packing import Keys
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.recent import Committed
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.offload import offload
from rankband_node.pins import Pins
from rankband_node.replication.partitions import Partitions
from rankband_node.settings import Settings
from rankband_node.sorted_set import Level, View
from rankband_protos.internal import peer_pb2 as pb

_IDLE_SECONDS = 5.0


class FeedSource:
    """Keeps nothing about its followers: each pull says where they are, and sets the pace."""

    def __init__(self, partitions: Partitions, settings: Settings) -> None:
        self._partitions = partitions
        self._settings = settings
        self._copies: Pins[tuple[int, View]] = Pins(settings)

    async def pull(self, request: pb.PullRequest) -> pb.PullReply:
        serving = self._partitions.serving
        wanted = [(f, *item) for f in request.followers for item in sorted(f.positions.items())]

        def has_news(number: int, position: int) -> bool:
            primary = serving(number)
            return not primary or primary.ledger.position != position

        if not any(follower.eager for follower in request.followers):
            await self._partitions.news.until(
                lambda: any(has_news(number, position) for _, number, position in wanted),
                _IDLE_SECONDS,
            )
        reply = pb.PullReply()
        room = self._settings.feed_bytes
        # Those furthest behind come last, so that one that is catching up starves no other.
        for follower, number, position in sorted(wanted, key=lambda want: want[0].eager):
            if room > 0 and (follower.eager or has_news(number, position)):
                feed = reply.feeds.add(band=follower.band, partition=number, position=position)
                room -= await self._fill(feed, follower, serving(number), room)
        return reply

    async def _fill(
        self, feed: pb.Feed, follower: pb.Follower, primary: Primary | None, room: int
    ) -> int:
        """Returns the bytes that it added."""
        if primary is None or primary.ledger.position < feed.position:
            feed.state = pb.Feed.STATE_MOVED
            return 0
        records = await self._records_after(primary, feed.position)
        if records is None:
            feed.state = pb.Feed.STATE_LOST
            return 0
        feed.newest = primary.ledger.position
        size = 0
        for committed in records:
            if keys := committed.keys.clipped(follower.start, follower.end):
                feed.changes.add(position=committed.position, runs=keys.pack())
                size += keys.nbytes
            feed.position = committed.position
            if size >= room:
                break
        return size

    async def _records_after(self, primary: Primary, position: int) -> Sequence[Committed] | None:
        wal, newest = primary.replica.wal, primary.ledger.position
        if not wal.holds(position):
            return None
        if position >= primary.recent.floor:
            return primary.recent.after(position)
        logged = await primary.replica.records_after(position)
        if logged is None:
            return None
        return [Committed.of(at, Record.decode(payload)) for at, payload in logged if at <= newest]

    async def copy(self, request: pb.CopyRequest) -> pb.CopyReply:
        """Sends the runs as they are, removed keys too. They add up in the band as they do here."""
        if not request.cursor:
            ledger = self._partitions.primary(request.partition).ledger
            view = ledger.view(Table.ENTRIES)
            if view.runs:
                self._copies.put(request.pin, (ledger.position, view))
            return pb.CopyReply(
                position=ledger.position,
                cursor=1,
                done=not view.runs,
                catalog=ledger.catalog.revision,
            )
        pinned = self._copies.get(request.pin)
        if pinned is None:
            raise CutTooOld("the copy was left unused for too long, or its source restarted")
        position, view = pinned
        first, count = request.cursor - 1, self._settings.chunk_keys
        keys = await offload(
            lambda: _keys_between(view.slice(first, count), request.start, request.end)
        )
        end = sum(map(len, view.levels))
        done = first + count >= end
        if done:
            self._copies.drop(request.pin)
        return pb.CopyReply(
            position=position, runs=keys.pack(), cursor=request.cursor + count, done=done, end=end
        )


def _keys_between(entries: Level, start: bytes, end: bytes) -> Level:
    def rekey(rows: Keys) -> Keys:
        keys = keys_of(rows)
        return keys[(keys >= np.bytes_(start)) & (keys < np.bytes_(end))]

    return entries.rekeyed(rekey)
