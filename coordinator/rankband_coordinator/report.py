"""What a node says about itself when it is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rankband.model.map import Partition

# "clock" is for a wrong wall clock, and "time" for a node that does not know the time.
ProblemKind = Literal[
    "store", "partition", "band", "disk", "memory", "upkeep", "job", "archive", "clock", "time"
]
FAULTS: tuple[ProblemKind, ...] = "store", "partition", "band", "disk", "memory", "upkeep"


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind  # Code goes by this,
    text: str  # and people by this.


@dataclass(frozen=True)
class PartitionReport:
    number: int
    log: str = ""  # The id of its log. Empty until the node has opened one.
    last: int = 0  # The position at which its log ends.
    records: int = 0  # How many records that is.
    serving: bool = False  # The replica is the primary, and has committed its whole log.
    applied: int = 0  # The position of its ledger.
    nbytes: int = 0  # The memory that its entries take.
    held: Sequence[str] = ()  # The prefixes, in hex, of the periods that have held submits.
    torn: bool = False  # A tail was cut off its log, and no peer has shown that it was no commit.


@dataclass(frozen=True)
class BandReport:
    id: int
    entries: int = 0
    serving: bool = False  # The replica holds its whole range and has caught up with the feeds.
    ready_for_cutover: bool = False  # With a full undo period, a replica can replace another.
    built: float = 0.0  # The share of its copies that has arrived.
    records: int = 0  # How many records of all the partitions it has followed.
    nbytes: int = 0
    writes: float = 0.0  # Keys added or removed each second.
    reads: float = 0.0  # Keys counted or returned each second.
    quantiles: Sequence[str] = ()  # Keys, in hex, that divide its entries evenly.
    hot_keys: Sequence[str] = ()  # And those that divide its recent writes and reads evenly.


@dataclass(frozen=True)
class Report:
    partitions: tuple[PartitionReport, ...]
    bands: tuple[BandReport, ...]
    problems: tuple[Problem, ...]
    memory_bytes: int = 0  # What the node may use.
    time_us: int = 0
    archive: str = ""  # Its folder or S3 prefix, if it has one.
    jobs: tuple[str, ...] = ()  # The jobs that the coordinator is running, with their progress.
    overdue: tuple[str, ...] = ()  # What time has made due on its primaries, and is not done yet.

    def of_kind(self, *kinds: ProblemKind) -> list[str]:
        return [problem.text for problem in self.problems if problem.kind in kinds]

    @property
    def faults(self) -> list[str]:
        """The problems that may keep the node from holding a copy. A step to it is undone."""
        return self.of_kind(*FAULTS)

    @property
    def used_bytes(self) -> int:
        return sum(b.nbytes for b in self.bands) + sum(p.nbytes for p in self.partitions)

    def partition(self, number: int) -> PartitionReport:
        return self._partitions.get(number) or PartitionReport(number)

    @cached_property
    def _partitions(self) -> Mapping[int, PartitionReport]:
        return {report.number: report for report in self.partitions}

    def band(self, band_id: int) -> BandReport:
        return self._bands.get(band_id) or BandReport(band_id)

    @cached_property
    def _bands(self) -> Mapping[int, BandReport]:
        return {report.id: report for report in self.bands}


NO_REPORT = Report((), (), ())
Reports = Mapping[str, Report]  # By node id. A node that did not answer is missing.


def primary_report(reports: Reports, partition: Partition) -> PartitionReport:
    """What its primary says of a partition. Empty if that node did not answer."""
    return reports.get(partition.primary, NO_REPORT).partition(partition.number)
