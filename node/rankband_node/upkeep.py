"""The jobs of a node's own primaries: compacting history, finishing moderation, and tidying."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from rankband.errors import Outdated, Retry, quoted
from rankband.model.definition import Definition
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.reconciler import IDLE_SECONDS, Failures, Job, Lane, Share
from rankband_node.host import Host
from rankband_node.ledger.history_compaction import HistoryCompaction, has_history, pass_number
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.rows import Table
from rankband_node.moderation.moderator import Moderator
from rankband_node.moderation.rollback import rollbacks
from rankband_node.players.tidying import Pass, needing_passes, tidy
from rankband_node.replication.partitions import Partitions

_TICK_SECONDS = 1.0

Chore = Callable[[int, Primary], Awaitable[None]]


class Upkeep:
    def __init__(self, host: Host, partitions: Partitions, moderator: Moderator) -> None:
        self._host = host
        self._partitions = partitions
        self._moderator = moderator
        self._numbered_at = -math.inf
        self._passes: dict[int, int] = {}  # By leaderboard: the number of its latest compaction.
        self._due: dict[int, set[int]] = {}  # By leaderboard: the partitions that still owe it.
        # By leaderboard, partition and its epoch: the last pass that has ended.
        self._tidied: dict[tuple[int, int, int], Pass] = {}

    def lanes(self) -> list[Lane]:
        return [
            Lane(self._compactions),
            Lane(self._unfinished),
            Lane(self._tidyings, _TICK_SECONDS / 4),
        ]

    def _compactions(self, state: ClusterState) -> list[Job]:
        by_id, now_us, serving = state.catalog.by_id, self._host.clock(), self._serving()
        if (now := asyncio.get_running_loop().time()) >= self._numbered_at + _TICK_SECONDS:
            last, self._passes = self._passes, {d.id: pass_number(d, now_us) for d in by_id.all()}
            self._numbered_at = now
            self._due |= {i: set(serving) for i, n in self._passes.items() if last.get(i, n) != n}
        self._due = {id_: left for id_, left in self._due.items() if left and id_ in by_id}
        return [
            job
            for id_, left in self._due.items()
            for job in self._on_each(
                [number for number in serving if number in left],
                f"forget the history of {quoted(by_id[id_].name)}",
                partial(self._compact, id_),
            )
        ]

    async def _compact(self, leaderboard: int, number: int, primary: Primary) -> None:
        def is_barred() -> bool:
            """A rollback would miss the submits that were folded away before it came to them."""
            return leaderboard in rollbacks.busy(self._host.metadata.state)

        if has_history(primary.ledger, leaderboard):
            size = self._host.storage.settings.compaction_rows
            compaction = HistoryCompaction(primary.ledger, leaderboard, size, is_barred)
            await primary.perform(compaction.run(self._host.clock()))
        self._due[leaderboard].discard(number)

    def untidy(self) -> Iterator[str]:
        """For the status: the passes that are overdue."""
        serving, now_us = self._serving().items(), self._host.clock()
        for definition in needing_passes(self._host.metadata.state.catalog):
            lasts = (self._tidied.get((definition.id, n, each.epoch)) for n, each in serving)
            if any(map(Pass.of(definition, now_us).is_overdue, lasts)):
                yield f"the boards of {quoted(definition.name)} are being tidied"

    async def _tidyings(self, _: ClusterState) -> list[Job]:
        metadata, jobs, tidied = self._host.metadata, [], dict[tuple[int, int, int], Pass]()
        await metadata.changed.until(lambda: needing_passes(metadata.state.catalog), IDLE_SECONDS)
        serving, now_us = self._serving().items(), self._host.clock()
        for definition in needing_passes(metadata.state.catalog):
            keys = {n: (definition.id, n, primary.epoch) for n, primary in serving}
            tidied |= {key: self._tidied[key] for key in keys.values() if key in self._tidied}
            pass_ = Pass.of(definition, now_us)
            due = [number for number, key in keys.items() if tidied.get(key) != pass_]
            what = f"tidy the boards of {quoted(definition.name)}"
            jobs += self._on_each(due, what, partial(self._tidy, definition, pass_))
        self._tidied = tidied
        return jobs

    async def _tidy(self, due: Definition, pass_: Pass, number: int, primary: Primary) -> None:
        await primary.barrier(due.revision)
        size = self._host.storage.settings.compaction_rows
        await primary.perform(tidy(primary.ledger, due.id, size, self._host.clock()))
        self._tidied[due.id, number, primary.epoch] = pass_

    def _unfinished(self, _: ClusterState) -> list[Job]:
        """Moderation that a primary began, and that a crash or a failover has interrupted."""
        numbers = [
            n
            for n, primary in self._serving().items()
            if primary.ledger.view(Table.UNFINISHED).size
        ]
        finish = self._moderator.finish_abandoned
        return self._on_each(numbers, "finish moderation", lambda _, primary: finish(primary))

    def _serving(self) -> dict[int, Primary]:
        partitions = self._partitions
        return {n: primary for n in partitions.local if (primary := partitions.serving(n))}

    def _on_each(self, numbers: Sequence[int], what: str, chore: Chore) -> list[Job]:
        """The partitions do it side by side."""

        async def on_one(number: int, failures: Failures) -> None:
            with failures.of(number):
                try:
                    await chore(number, self._partitions.primary(number))
                except Retry as error:  # The partition reports the cause itself.
                    raise Outdated(str(error)) from None

        async def on_all(numbers: Sequence[int], failures: Failures) -> None:
            await asyncio.gather(*(on_one(number, failures) for number in numbers))

        return [Job(f"{what} in partition {n}", Share(on_all, n)) for n in numbers]
