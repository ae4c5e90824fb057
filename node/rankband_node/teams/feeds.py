"""A node's feeds: one for each of its primaries and each leaderboard of teams."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial

from rankband import limits
from rankband.concurrency.batching import Gatherer
from rankband.concurrency.waiting import Signal
from rankband.errors import Outdated, Unavailable, quoted
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_coordinator.catalog.teams import all_teams
from rankband_coordinator.metadata.state import Catalog, ClusterState
from rankband_coordinator.reconciler import IDLE_SECONDS, Failures, Job, Lane, Share
from rankband_node.host import Host
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table
from rankband_node.replication.partitions import Partitions
from rankband_node.storage.sorted_set import EMPTY, Level
from rankband_node.teams.feed import Feed, Part, Sides
from rankband_node.teams.progress import Cursor, write_cursors
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import DefinitionRef
from rankband_protos.internal.players_pb2 import PushMembersRequest

_STAGES = ("follow", "resume", "rebuild")
_PUSH_SECONDS = 0.25  # Each push is a record in every partition, so changes gather for this long.


class _Tap:
    """Queues a primary's records for its feeds, which costs a commit next to nothing."""

    def __init__(self, primary: Primary) -> None:
        self.primary = primary
        self.feeds: dict[int, Feed] = {}  # By the id of the teams.
        self.records: deque[tuple[int, Catalog, Level]] = deque()
        primary.ledger.followers.append(self._queue)

    def _queue(self, record: Record) -> None:
        ledger = self.primary.ledger
        self.records.append(
            (ledger.position, ledger.catalog, record.edits.get(Table.ENTRIES, EMPTY))
        )

    def close(self) -> None:
        self.primary.ledger.followers.remove(self._queue)

    async def hand_out(self) -> None:
        """Each entry is looked at once, and then only by the feeds of its own leaderboard."""
        sources = {leaderboard_prefix(feed.source_id) for feed in self.feeds.values()}
        found: dict[bytes, list[tuple[int, Sides]]] = {source: [] for source in sources}
        position, catalog, rows = 0, self.primary.ledger.catalog, 0
        for _ in range(len(self.records)):
            position, catalog, entries = self.records.popleft()
            for source, sides in _by_leaderboard(entries, sources).items():
                found[source].append((position, sides))
            if (rows := rows + len(entries)) > limits.LISTED:
                rows = 0
                await asyncio.sleep(0)
        for feed in self.feeds.values():
            feed.take(position, catalog, own := found[leaderboard_prefix(feed.source_id)])
            if own:
                await asyncio.sleep(0)


def _by_leaderboard(entries: Level, wanted: Container[bytes]) -> dict[bytes, Sides]:
    found = defaultdict[bytes, Sides](lambda: ([], []))
    for side, rows in enumerate(entries.sides()):
        for row in rows:
            if (leaderboard := row.partition(SEPARATOR)[2][:LEADERBOARD_BYTES]) in wanted:
                found[leaderboard][side].append(row)
    return found


class Feeds:
    def __init__(self, host: Host, partitions: Partitions) -> None:
        self._host = host
        self._partitions = partitions
        self._taps: dict[int, _Tap] = {}
        self._pushes = Gatherer(self._push_together, window=1, batch_rows=limits.SUBMIT_ROWS)
        self._saves = Gatherer(_save_together, window=1)
        self.pushed = Signal()

    def lanes(self) -> list[Lane]:
        """A feed that has far to go holds up none that is following."""
        return [Lane(partial(self._look, stage), _PUSH_SECONDS) for stage in _STAGES]

    def of(self, number: int, teams: int) -> Feed | None:
        tap = self._taps.get(number)
        is_current = tap and tap.primary is self._partitions.serving(number)
        return tap.feeds.get(teams) if tap and is_current else None

    def progress(self, number: int) -> tuple[dict[int, int], set[bytes]]:
        """For a barrier: up to which instant the teams have the source's final periods, and the
        prefixes of their periods that are late in the source.
        """
        fed_us, late = {}, set()
        for id_ in self._taps[number].feeds if number in self._taps else ():
            if (feed := self.of(number, id_)) and feed.fed and not feed.is_broken:
                schedule = feed.fed[1].schedule
                fed_us[id_] = schedule.timeline.final_us
                waiting = (p for p in schedule.late if not schedule.is_final(schedule.of(p)))
                late |= {leaderboard_prefix(id_) + prefix[LEADERBOARD_BYTES:] for prefix in waiting}
        return fed_us, late

    async def _look(self, stage: str, _: ClusterState) -> list[Job]:
        metadata = self._host.metadata
        await metadata.changed.until(
            lambda: self._taps or all_teams(metadata.state.catalog), IDLE_SECONDS
        )
        for number in sorted({*self._taps, *self._partitions.local}) if stage == "follow" else ():
            if tap := self._tap(number):
                await tap.hand_out()
        jobs = self._jobs(stage, metadata.state)
        self.pushed.notify()
        return jobs

    def _tap(self, number: int) -> _Tap | None:
        """Starts and ends feeds, so that they match the partition's catalog."""
        primary, tap = self._partitions.serving(number), self._taps.get(number)
        wanted = {
            definition.id: definition
            for definition in (all_teams(primary.ledger.catalog) if primary else ())
            if not definition.timeline.replaying
        }
        if tap and not (wanted and tap.primary is primary):
            self._taps.pop(number).close()
        if not (primary and wanted):
            return None
        tap = self._taps[number] = self._taps.get(number) or _Tap(primary)
        tap.feeds = {i: feed for i, feed in tap.feeds.items() if i in wanted and not feed.is_broken}
        for id_, definition in wanted.items():
            if (
                id_ not in tap.feeds
                and definition.timeline.source_id in primary.ledger.catalog.by_id
            ):
                tap.feeds[id_] = Feed(
                    self._host, primary, number, definition, self._send, self._saves.put
                )
        return tap

    def _jobs(self, stage: str, state: ClusterState) -> list[Job]:
        due = list(self._due(stage, state))

        async def run_one(place: int, failures: Failures) -> None:
            with failures.of(place):
                try:
                    await due[place][1].run()
                except Unavailable as error:  # The partition that is at fault reports it.
                    raise Outdated(str(error)) from None

        async def run(places: Sequence[int], failures: Failures) -> None:
            await asyncio.gather(*(run_one(place, failures) for place in places))
            self.pushed.notify()

        return [Job(what, Share(run, place)) for place, (what, _) in enumerate(due)]

    def _due(self, stage: str, state: ClusterState) -> Iterator[tuple[str, Feed]]:
        for number, tap in self._taps.items():
            for id_, feed in tap.feeds.items():
                if feed.stage == stage and feed.is_due and (teams := state.catalog.by_id.get(id_)):
                    yield f"{stage} the teams of {quoted(teams.name)} in partition {number}", feed

    async def _send(self, teams: int, partition: int, revision: int, part: Part) -> Iterable[bytes]:
        rows = len(part.added) + len(part.removed)
        return await self._pushes.put((teams, partition), (revision, part), rows)

    async def _push_together(
        self, to: tuple[int, int], parts: list[tuple[int, Part]]
    ) -> list[list[bytes]]:
        """The parts of all this node's primaries become one record."""
        teams, partition = to
        request = PushMembersRequest(
            definition=DefinitionRef(id=teams, revision=max(revision for revision, _ in parts)),
            partition=partition,
            parts=[part for _, part in parts],
        )
        router = self._host.session.router
        reply = await router.call_partition(partition, methods.PUSH_MEMBERS, request)
        return [reply.too_late[:]] * len(parts)


async def _save_together(primary: Primary, cursors: list[tuple[int, Cursor]]) -> list[None]:
    """As one record, or many feeds would keep each other's cursors from ever being current."""
    await primary.decide(None, partial(write_cursors, primary.ledger, dict(cursors)))
    return [None] * len(cursors)
