"""Choosing the records that lead from a base to a moment. It does no I/O."""

from collections import deque
from collections.abc import Iterator

from rankband.model.times import SECOND_US
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger.record import Record
from rankband_node.storage.disk import Damaged
from rankband_ops.backups.folder import Contents
from rankband_protos.internal import record_pb2 as pb
from rankband_protos.internal.audit_pb2 import Log
from rankband_protos.internal.backup_pb2 import LogFile

# A record can reach the backup after a file that is dated later: it may have been waiting to
# commit, or a primary that was being replaced has answered.
_LATE_US = 10 * SECOND_US


class Replay:
    """Takes each log up to its first record from after the moment.

    Nodes' clocks differ a little, so a record may rest on one of another partition that is dated
    later. That one is taken too.
    """

    def __init__(self, base: Contents, until_us: int) -> None:
        self._until_us = until_us
        self.cut = list(base.cut)  # Of the records that have been taken.
        self._read = list(base.cut)
        self._needed = list(base.cut)
        self._waiting = [deque[tuple[int, pb.Record]]() for _ in base.cut]
        self.catalog: Catalog = base.catalog.catalog  # The newest that any partition has logged.
        self._logged = [self.catalog] * len(base.cut)
        self._time_us = 0

    @property
    def is_complete(self) -> bool:
        is_past = self._time_us >= self._until_us + (0 if all(self._waiting) else _LATE_US)
        return is_past and all(map(int.__ge__, self.cut, self._needed))

    def take(self, file: LogFile) -> Iterator[Record]:
        """The files must come in order."""
        for log in file.logs:
            self._queue(log)
        self._time_us, before = file.time_us, None
        while before != self.cut:
            before = self.cut.copy()
            for partition, waiting in enumerate(self._waiting):
                while waiting and self._is_due(partition, waiting[0][1].logged_us):
                    self.cut[partition], message = waiting.popleft()
                    yield self._note(partition, Record.of(message))

    def _is_due(self, partition: int, logged_us: int) -> bool:
        if logged_us <= self._until_us:
            return True
        is_needed = self.cut[partition] < self._needed[partition]
        if is_needed and logged_us > self._until_us + _LATE_US:
            raise Damaged(f"the moment needs a record of partition {partition} from long after it")
        return is_needed

    def _queue(self, log: Log) -> None:
        number, previous, waiting = log.partition, log.start, self._waiting[log.partition]
        for position, payload in zip(log.positions, log.records, strict=True):
            if position > self._read[number]:
                if previous != self._read[number]:
                    raise Damaged(f"the saved log of partition {number} lacks some records")
                # While one partition is down, the others' logs can run on for hours.
                if not waiting or waiting[-1][1].logged_us <= self._until_us + _LATE_US:
                    waiting.append((position, pb.Record.FromString(payload)))
                self._read[number] = position
            previous = position

    def _note(self, partition: int, record: Record) -> Record:
        if needed := record.prerequisite:
            self._needed[needed.partition] = max(self._needed[needed.partition], needed.position)
        if edit := record.catalog:
            for cut in filter(None, (each.timeline.final_cut for each in edit.defined)):
                self._needed = list(map(max, self._needed, cut))
            logged = self._logged[partition] = edit.applied_to(self._logged[partition])
            if not logged.toward and logged.revision > self.catalog.revision:
                self.catalog = logged
        return record
