"""Where a rollback runs: the coordinator's job, which takes it through every partition."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rankband import limits
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import NotFound, Outdated, counted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.boards import scope_of
from rankband.model.keys import Marks
from rankband.reads.ranks import RankQuery
from rankband.reads.reading import PLAIN
from rankband.reads.target import Target
from rankband.results import Move
from rankband.session import Session
from rankband.transport import reference
from rankband_coordinator.catalog import settling
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import RollbackJob
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.reconciler import Job
from rankband_node.host import Host
from rankband_node.moderation.rollback import rollbacks
from rankband_protos.internal import methods
from rankband_protos.internal.moderation_pb2 import SweepReply, SweepRequest

_PARTITIONS_AT_ONCE = 4


def rollback_jobs(host: Host, state: ClusterState) -> list[Job]:
    async def stop_if_cancelled(job: RollbackJob) -> None:
        metadata = host.metadata
        await metadata.changed.until(
            lambda: metadata.state.rollbacks.get(job.id, job).state != job.state
        )
        raise Outdated(f"rollback {job.id} is no longer {job.state}")

    async def roll(job: RollbackJob, driver: Driver) -> None:
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(stop_if_cancelled(job))
            swept = await driver.run()
            watching.cancel()
        amended = driver.final_periods if host.storage.settings.archive else ()
        cut, now_us = host.session.router.known.positions, max(host.clock(), driver.time_us)
        await host.commit_as_leader(lambda state: rollbacks.end(state, swept, amended, cut, now_us))
        done = "retracted" if job.state == "running" else "restored"
        line = f"rollback {job.id} {done} {counted(swept.submits, 'submit')}"
        await host.note(line)

    async def tidy() -> None:
        await host.commit_as_leader(rollbacks.tidy)

    def job_of(name: str, job: RollbackJob) -> Job:
        driver = Driver(host.session, name, job, DEFAULT_TIMEOUT_SECONDS)
        return Job(f"finish rollback {job.id}", partial(roll, job, driver), lambda: driver.progress)

    jobs = [
        job_of(definition.name, job)
        for job in state.unfinished_rollbacks
        if (definition := state.catalog.by_id.get(job.leaderboard))
        and not (job.amend and settling.is_unsettled(definition))
        and all(merge.leaderboard != job.leaderboard for merge in state.unfinished_merges)
    ]
    return jobs + [Job("forget old rollbacks", tidy)] * bool(rollbacks.tidy(state))


class Driver:
    """Run again, it changes nothing and gives the same counts."""

    def __init__(self, session: Session, name: str, job: RollbackJob, timeout: float) -> None:
        """`timeout` is for each stretch of a partition."""
        self.progress = ""
        self.time_us = 0  # No partition has dated one of its changes later.
        self.final_periods: set[bytes] = set()  # By their prefixes.
        self._router = session.router
        self._name = name
        self._job = job
        self._timeout = timeout
        self._submits, self._refused, self._oldest_us = 0, 0, job.until_us
        self._preview = _Preview(session, name, timeout)
        self.moves = self._preview.moves

    async def run(self) -> RollbackJob:
        """Returns the job with its counts."""
        router, turns, done = self._router, asyncio.Semaphore(_PARTITIONS_AT_ONCE), 0
        count = len((await router.retrying(self._timeout, router.map)).partitions)

        async def sweep(partition: int) -> None:
            nonlocal done
            async with turns:
                await self._sweep(partition)
            done += 1
            self.progress = f"{done} of {counted(count, 'partition')} done"

        unwrap(await settle([sweep(partition) for partition in range(count)]))
        definition = await router.retrying(self._timeout, lambda: router.definition(self._name))
        spans = sorted(map(definition.schedule.of, self.final_periods), key=lambda s: s.order)
        names = list(map(definition.schedule.name_of, spans))
        return replace(
            self._job,
            submits=self._submits,
            refused=self._refused,
            oldest_us=self._oldest_us,
            final_periods=names[-limits.LISTED :],
        )

    async def _sweep(self, partition: int) -> None:
        router = self._router
        request = SweepRequest(partition=partition, job=records.encode(self._job))

        async def next_stretch() -> SweepReply:
            if (definition := await router.definition(self._name)).id != self._job.leaderboard:
                raise NotFound("the leaderboard was deleted")
            request.definition.CopyFrom(reference(definition))
            return await router.call_partition(partition, methods.SWEEP, request)

        while True:
            reply = await router.retrying(self._timeout, next_stretch)
            self.time_us = max(self.time_us, reply.time_us)
            self._submits += reply.submits
            self._refused += reply.refused
            self._oldest_us = min(self._oldest_us, reply.oldest_us)
            self.final_periods.update(reply.final_periods)
            await self._preview.add(reply.moves)
            if not reply.HasField("cursor"):
                return
            request.cursor = reply.cursor


class _Preview:
    """The moves of a dry run.

    A partition no longer has an archived entry, so it also reports those that would stay as they
    are. Only what differs from the board counts towards the limit.
    """

    def __init__(self, session: Session, name: str, timeout: float) -> None:
        self._session = session
        self._name = name
        self._timeout = timeout
        self._unchecked: list[SweepReply.Move] = []
        self._found: list[tuple[bytes, Move]] = []  # Each with its board.

    async def add(self, reported: Sequence[SweepReply.Move]) -> None:
        if len(self._found) < limits.LISTED:
            self._unchecked += reported
        if len(self._unchecked) >= limits.LISTED:
            await self._check()

    async def moves(self) -> list[Move]:
        await self._check()
        found = sorted(self._found[: limits.LISTED], key=lambda each: (each[0], each[1].rank))
        return [move for _, move in found]

    async def _check(self) -> None:
        boards: dict[bytes, dict[bytes, bytes]] = {}
        for reported in self._unchecked:
            boards.setdefault(reported.board, {})[reported.player] = reported.mark
        self._unchecked = []
        for board, marks in boards.items():
            read = partial(self._moves_on, board, marks)
            moves = await self._session.router.retrying(self._timeout, read)
            self._found += [(board, move) for move in moves]

    async def _moves_on(self, board: bytes, marks: dict[bytes, bytes]) -> list[Move]:
        definition = await self._session.router.definition(self._name)
        span, decode = definition.schedule.of(board), Marks(definition).decode
        query = RankQuery(Target(definition, span, board), PLAIN)
        standings = await self._session.ranks.read(query, list(marks))
        where = definition.schedule.names[span.window], span.id, scope_of(definition, board)
        return [
            Move(now.player, *where, now.rank, now.score, new[0][0] if mark else None)
            for now, mark in zip(standings, marks.values(), strict=True)
            if now and (new := decode(mark)) != ([now.score], [now.subscores], [now.at])
        ]
