"""`rankband backup --follow`: saving the logs as they grow, and a base now and then."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NoReturn, Protocol

from rankband.concurrency.waiting import Signal
from rankband.errors import Error, PermissionDenied, Unavailable
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.cut import Cut
from rankband.model.times import SECOND_US, moment_text
from rankband.transport import Router
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.tasks import first_cause
from rankband_node.audit.logs import IDLE_SECONDS, fetch_logs
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.record import Erasing
from rankband_ops.backups.continuous.coverage import drop_before
from rankband_ops.backups.continuous.folder import ContinuousFolder, Erased, Generation
from rankband_ops.backups.online import FrozenCluster, frozen_cluster
from rankband_ops.backups.saving import back_up
from rankband_protos.internal import methods
from rankband_protos.internal.audit_pb2 import Log
from rankband_protos.internal.backup_pb2 import LogFile, ReadChangesRequest
from rankband_protos.internal.record_pb2 import Record

SAVE_SECONDS = 2.0

_FILE_BYTES = 16 * 2**20  # So much of the logs is saved without waiting.
_REPORT_SECONDS = 10.0
_TIDY_SECONDS = 600.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5.0, 300.0  # After a base has failed.


@dataclass(frozen=True)
class Policy:
    base_every_us: int
    keep_us: int | None = None  # How far back a restore must reach. None keeps everything.


class Watcher(Protocol):
    def status(self, until_us: int | None, behind_seconds: float | None) -> None:
        """The last moment that can be restored. None while there is no base to start from."""

    def base(self, time_us: int) -> None: ...

    def gap(self, why: str) -> None: ...

    def trouble(self, why: str) -> None:
        """Something has failed, and will be tried again."""


class Tail:
    """What has been fetched of the logs since the last file. It does no I/O."""

    def __init__(self, last: LogFile) -> None:
        self.cut = list(last.cut)
        self.revision = last.revision
        self._whole_us = [last.time_us] * len(self.cut)  # Each log has been fetched to this time.
        self._logs: list[Log] = []
        self.erased: list[Erased] = []
        self.size = 0

    def add(self, log: Log) -> bool:
        """False if records are missing before it."""
        if log.start != self.cut[log.partition]:
            return False
        number, whole_us = log.partition, 0
        for position, payload in zip(log.positions, log.records, strict=True):
            if (record := Record.FromString(payload)).erased:
                told = Erasing.parse(record.erased)
                self.erased.append(Erased(told.player, number, position, not told.more))
            self.cut[number], self.size = position, self.size + len(payload)
            whole_us = record.logged_us - 1
        self._logs += [log] if log.records else []
        whole_us = log.time_us if self.cut[number] >= log.newest else whole_us
        self._whole_us[number] = max(self._whole_us[number], whole_us)
        return True

    @property
    def time_us(self) -> int:
        return min(self._whole_us)

    def file(self) -> LogFile:
        return LogFile(cut=self.cut, revision=self.revision, time_us=self.time_us, logs=self._logs)

    def saved(self, file: LogFile) -> None:
        self.revision, self._logs, self.erased, self.size = file.revision, [], [], 0


class Follower:
    def __init__(
        self, router: Router, folder: ContinuousFolder, policy: Policy, watcher: Watcher
    ) -> None:
        self._router, self._folder, self._policy, self._watcher = router, folder, policy, watcher
        self._loop = asyncio.get_running_loop()
        self._cluster = ""
        self._number = 0  # Of the last log file.
        self._saved = LogFile()  # That file, without its records.
        self._base_us: int | None = None  # The time of the generation's last base.
        self._offset_us = time.time_ns() // 1000 - self._steady_us()  # Nodes' replies correct it.
        self._changed = Signal()
        self._away: set[str] = set()  # Of "cluster" and "store", those whose last use failed.
        self._stopping = False

    def stop(self) -> None:
        """`run` then saves what the cluster has by now, as far as it answers, and returns."""
        self._stopping = True

    async def run(self) -> None:
        router = self._router
        self._cluster = (await router.retrying(DEFAULT_TIMEOUT_SECONDS, router.map)).cluster
        await offload(partial(self._folder.claim, self._cluster))
        if await offload(self._folder.generations):
            await asyncio.sleep(SAVE_SECONDS)  # An earlier follower may be writing its last file.
        generations = await offload(self._folder.generations)
        number = generations[-1].number if generations else 1
        while not self._stopping:
            await self._follow(Generation(self._folder, number))
            number += 1
        self._report()

    async def _follow(self, generation: Generation) -> None:
        """Returns at a gap, or when told to stop."""
        self._base_us = await offload(partial(self._resume, generation))
        try:
            async with asyncio.TaskGroup() as tasks:
                others = [
                    tasks.create_task(self._keep_reporting()),
                    tasks.create_task(self._keep_basing(generation)),
                    tasks.create_task(self._keep_tidying()),
                ]
                await self._keep_saving(generation)
                for task in others:
                    task.cancel()
        except ExceptionGroup as failures:
            raise first_cause(failures) from None

    def _resume(self, generation: Generation) -> int | None:
        generation.remove_unfinished_bases()
        self._number = generation.last_log()
        self._saved = generation.log(self._number) if self._number else LogFile()
        bases = generation.bases(skips_damaged=True)
        return bases[-1].time_us if bases else None

    async def _keep_saving(self, generation: Generation) -> None:
        while not self._saved.cut:
            if self._stopping:
                return
            with self._surviving("cluster"):
                await self._router.retrying(SAVE_SECONDS, self._begin)
        tail, due, stop_us = Tail(self._saved), self._loop.time(), 0
        while True:
            is_stopping, logs = self._stopping, list[Log]()
            if tail.size < _FILE_BYTES:
                with self._surviving("cluster"):
                    logs = await self._router.retrying(SAVE_SECONDS, partial(self._fetch, tail))
                    if missing := set(range(len(tail.cut))) - {log.partition for log in logs}:
                        raise Unavailable(f"partition {min(missing)} is not serving")
            lost = [log.partition for log in logs if not tail.add(log)]
            is_behind = any(tail.cut[log.partition] < log.newest for log in logs)
            stop_us = stop_us or self._now_us() * is_stopping
            is_last = is_stopping and (not is_behind or tail.time_us >= stop_us)
            if lost or is_last or tail.size >= _FILE_BYTES or self._loop.time() >= due:
                due = self._loop.time() + SAVE_SECONDS
                if not await self._save(generation, tail) and not is_last:
                    await asyncio.sleep(SAVE_SECONDS)
                    continue
            if lost:
                self._watcher.gap(
                    f"partition {lost[0]} no longer has the records that follow "
                    f"{moment_text(self._saved.time_us)}, so the backup has a gap from then "
                    "until its next base"
                )
            if lost or is_last:
                return
            if not is_behind:
                await asyncio.sleep(IDLE_SECONDS)

    async def _begin(self) -> None:
        """A generation starts where the logs end now. Its first base comes after that."""
        changes = await self._router.ask(methods.READ_CHANGES, ReadChangesRequest())
        cut = (await logged_everywhere(self._router, 0)).cut
        self._saved = LogFile(cut=cut, revision=changes.revision, time_us=changes.time_us)

    async def _fetch(self, tail: Tail) -> list[Log]:
        cursor = Cut(self._cluster, tuple(tail.cut))
        logs = await fetch_logs(self._router, cursor, dict(enumerate(tail.cut)))
        self._offset_us = max(log.time_us for log in logs) - self._steady_us()
        return logs

    async def _save(self, generation: Generation, tail: Tail) -> bool:
        file, request = tail.file(), ReadChangesRequest(after=tail.revision)
        with contextlib.suppress(Unavailable):  # The next file gets them.
            ask = partial(self._router.ask, methods.READ_CHANGES, request)
            file.metadata.CopyFrom(await self._router.retrying(SAVE_SECONDS, ask))
            file.revision = file.metadata.revision
        if file.metadata.has_more or not file.HasField("metadata"):
            file.time_us = self._saved.time_us
        with self._surviving("store"):
            if file.logs or file.metadata.changes or file.time_us > self._saved.time_us:
                await offload(partial(generation.put_log, self._number + 1, file, tail.erased))
                self._number += 1
                self._saved = LogFile(cut=file.cut, revision=file.revision, time_us=file.time_us)
                self._changed.notify()
            tail.saved(file)
            return True
        return False

    async def _keep_basing(self, generation: Generation) -> NoReturn:
        def is_due() -> bool:
            since_us = self._saved.time_us - (self._base_us or 0)
            return self._number > 0 and since_us >= self._policy.base_every_us

        pause = _FIRST_PAUSE_SECONDS
        while True:
            await self._changed.until(is_due)
            try:
                await offload(generation.remove_unfinished_bases)
                folder = generation.base_folder(self._number + 1)
                base = await back_up(self._frozen, folder, lambda *_: None)
            except PermissionDenied:
                raise
            except Error as error:
                self._watcher.trouble(f"a base failed, and is tried again in {pause:g} s: {error}")
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                self._base_us, pause = base.time_us, _FIRST_PAUSE_SECONDS
                self._watcher.base(base.time_us)
                self._report()
                self._changed.notify()

    @contextlib.asynccontextmanager
    async def _frozen(self, backup: str) -> AsyncIterator[FrozenCluster]:
        """A base is sealed only when the saved logs have reached it."""
        number = self._number
        async with frozen_cluster(self._router, backup, is_base=True) as source:
            yield source
        base = source.contents
        await self._changed.until(
            lambda: (
                self._number > number
                and self._saved.time_us >= base.time_us
                and all(map(int.__ge__, self._saved.cut, base.cut))
            )
        )

    async def _keep_tidying(self) -> None:
        while (keep_us := self._policy.keep_us) is not None:
            if base_us := self._base_us:
                try:
                    await offload(partial(drop_before, self._folder, self._saved.time_us - keep_us))
                except Error as error:
                    self._watcher.trouble(f"old files are not dropped for now: {error}")
            await self._changed.until(self._has_base_after(base_us), _TIDY_SECONDS)

    def _has_base_after(self, base_us: int | None) -> Callable[[], bool]:
        return lambda: self._base_us != base_us

    async def _keep_reporting(self) -> NoReturn:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            self._report()

    def _report(self) -> None:
        if self._base_us is None:
            self._watcher.status(None, None)
        else:
            behind_us = self._now_us() - self._saved.time_us
            self._watcher.status(self._saved.time_us, max(0, behind_us) / SECOND_US)

    def _now_us(self) -> int:
        """The cluster's time, as its last answer and this machine's steady clock give it."""
        return self._steady_us() + self._offset_us

    def _steady_us(self) -> int:
        return int(self._loop.time() * SECOND_US)

    @contextlib.contextmanager
    def _surviving(self, used: str) -> Iterator[None]:
        """An outage of the cluster or of the store ends the block, and is told once."""
        try:
            yield
        except Unavailable as error:
            if used not in self._away:
                self._watcher.trouble(f"falling behind, and trying again: {error}")
            self._away.add(used)
        else:
            self._away.discard(used)
