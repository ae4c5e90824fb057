"""The shell around moderation: it takes players one at a time, and finishes what was left."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from functools import partial

from rankband.concurrency.waiting import Signal
from rankband.errors import Busy, Conflict, Error, Moved
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband_coordinator.catalog import leaderboards, period_lifecycle, teams
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import RollbackJob
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_node.host import Host
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.unfinished import Task, Unfinished, all_unfinished
from rankband_node.ledger.work import Work, logged_definition
from rankband_node.moderation import orders
from rankband_node.moderation.disqualification import Disqualification
from rankband_node.moderation.merge.giving import Begun
from rankband_node.moderation.orders import Order
from rankband_node.moderation.player_edit import PlayerEdit
from rankband_node.moderation.rollback.sweep import Swept, next_players, sweep

ACTIONS = ("retract", "approve", "reject", "ban", "unban", "remove", "disqualify", "reinstate")

# A player's entries in an archived period, by slot.
ReadArchive = Callable[[Definition, Span, bytes], Awaitable[dict[bytes, bytes]]]


class Moderator:
    """Only one piece of work at a time edits a player on a leaderboard, but a ban never waits."""

    def __init__(self, host: Host, read_archive: ReadArchive) -> None:
        self._host = host
        self._read_archive = read_archive
        self._editing: set[tuple[int, bytes]] = set()
        self._released = Signal()

    async def carry_out(
        self, primary: Primary, leaderboard: int, player: bytes, order: Order, span: Span | None
    ) -> bool:
        """`span` is for a disqualification. Returns whether the order changed anything."""
        if order.action == "ban":
            return await self.edit(primary, leaderboard, player, partial(orders.ban, order=order))
        async with self.alone_with(primary, leaderboard, [player]):
            if span:
                return await self._disqualify(primary, leaderboard, player, span, order)
            on_submit = partial(orders.decide_on_submit, now_us=self._host.clock())
            work = {"unban": orders.unban, "remove": orders.remove}.get(order.action, on_submit)
            return await self.edit(primary, leaderboard, player, lambda edit: work(edit, order))

    async def sweep(
        self, primary: Primary, partition: int, job: RollbackJob, cursor: bytes
    ) -> Swept:
        metadata, settings = self._host.metadata, self._host.storage.settings

        def check_job() -> None:
            # A coordinator that was deposed may still be at a rollback that has since been undone.
            stored = metadata.state.rollbacks.get(job.id)
            if job.state != "dry run" and not (stored and stored.state == job.state):
                raise Moved(f"rollback {job.id} is not {job.state} in this node's map")

        def edit_of(player: bytes) -> PlayerEdit:
            return self.edit_of(primary, job.leaderboard, player)

        check_job()
        named = None if job.players is None else [player.encode() for player in job.players]
        if named and (map_ := metadata.state.map):
            named = [named[index] for index in map_.by_partition(named).get(partition, ())]
        players, following = next_players(
            primary.ledger, job, named, cursor, settings.compaction_rows
        )
        players = [player for player in players if player not in metadata.state.erased_ids]
        async with self.alone_with(primary, job.leaderboard, players):
            return await primary.perform(sweep(edit_of, job, players, Swept(following), check_job))

    async def finish_abandoned(self, primary: Primary) -> None:
        """What a crash, or a caller that went away, left half done."""
        failure = None
        for mark in all_unfinished(primary.ledger):
            is_erased = mark.player in self._host.metadata.state.erased_ids
            if not (is_erased or (mark.leaderboard, mark.player) in self._editing):
                try:
                    async with self.alone_with(primary, mark.leaderboard, [mark.player]):
                        pass
                except Error as error:  # One player's must not hold up the others'.
                    failure = error
        if failure:
            raise failure

    @contextlib.asynccontextmanager
    async def alone_with(
        self, primary: Primary, leaderboard: int, players: Collection[bytes], merge: str = ""
    ) -> AsyncIterator[None]:
        """Keeps other work off these players, and first finishes what earlier work left.

        The steps of a `merge` give its id.
        """
        keys = {(leaderboard, player) for player in players}
        await self._released.until(lambda: self._editing.isdisjoint(keys))
        self._editing |= keys
        try:
            await primary.perform(_wait_for_turn())
            for mark in all_unfinished(primary.ledger):
                if (mark.leaderboard, mark.player) in keys:
                    await self._finish(primary, mark, merge)
            yield
        finally:
            self._editing -= keys
            self._released.notify()

    async def _finish(self, primary: Primary, mark: Unfinished, own_merge: str) -> None:
        if mark.task is Task.MERGE:  # The coordinator finishes it, unless it has ended.
            if (id_ := Begun.of(mark).merge) != own_merge:
                state = await self._host.metadata.current(records.MERGING)
                if any(merge.id == id_ for merge in state.unfinished_merges):
                    raise Busy("the player is being merged")
                await primary.perform(_unmark(primary, mark))
        elif mark.task is Task.DISQUALIFY:
            schedule = logged_definition(primary.ledger, mark.leaderboard).schedule
            if schedule.is_expired(span := schedule.of(schedule.leaderboard + mark.detail)):
                await primary.perform(_unmark(primary, mark))
            else:
                await self._disqualify(primary, mark.leaderboard, mark.player, span, None)
        else:
            work = orders.finish_hiding if mark.task is Task.HIDE else orders.finish_recount
            await self.edit(primary, mark.leaderboard, mark.player, work)

    def edit_of(self, primary: Primary, leaderboard: int, player: bytes) -> PlayerEdit:
        definition = logged_definition(primary.ledger, leaderboard)
        if player in self._host.metadata.state.erased_in(definition):
            raise Conflict("the player is being erased")
        size = self._host.storage.settings.edit_rows
        return PlayerEdit(primary.ledger, leaderboard, player, size)

    async def edit(
        self,
        primary: Primary,
        leaderboard: int,
        player: bytes,
        work: Callable[[PlayerEdit], Work[bool]],
    ) -> bool:
        with self.edit_of(primary, leaderboard, player) as edit:
            return await primary.perform(work(edit))

    async def _disqualify(
        self, primary: Primary, leaderboard: int, player: bytes, span: Span, order: Order | None
    ) -> bool:
        with self.edit_of(primary, leaderboard, player) as edit:
            schedule = edit.definition.schedule
            archived: dict[bytes, bytes] | None = {} if schedule.is_gone(span.prefix) else None
            if schedule.is_archived(span):
                archived = await self._read_archive(edit.definition, span, player)
            moving = Disqualification(edit, span, archived)
            changed = await primary.perform(moving.run(order))
        if moving.unfinished.is_marked(primary.ledger):
            if not edit.is_open(span.prefix):
                await self._have_amended(leaderboard, span)
            await primary.perform(_unmark(primary, moving.unfinished))
        return changed

    async def _have_amended(self, leaderboard: int, span: Span) -> None:
        """A team that is reinstated is recounted too, as it may have lost its members meanwhile."""

        def decide(state: ClusterState) -> Transaction | None:
            if not (old := state.catalog.by_id.get(leaderboard)):
                return None
            cause = f"revision {state.catalog.revision}"
            new = teams.with_stale(old, [span.prefix], cause) if old.teams else old
            if self._host.storage.settings.archive:
                new = period_lifecycle.amending(new, [span.prefix], cause)
            return leaderboards.redefine(state, [new]) if new != old else None

        if decide(self._host.metadata.state):
            await self._host.metadata.change(records.CATALOG, decide)


def _wait_for_turn() -> Work[None]:
    """Work that was interrupted may have left a record on its way. This returns once that is in."""
    yield lambda turn: None


def _unmark(primary: Primary, mark: Unfinished) -> Work[None]:
    yield lambda turn: mark.mark(primary.ledger, turn, False)
