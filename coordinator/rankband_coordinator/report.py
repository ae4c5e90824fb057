"""What a node says about itself when it is asked."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class PartitionReport:
    number: int
    log: str = ""  # The id of its log. Empty until the node has opened one.
    last: int = 0  # The position at which its log ends.
    records: int = 0  # How many records that is.
    serving: bool = False  # It is the primary, and has committed its whole log.


@dataclass(frozen=True)
class BandReport:
    id: int
    entries: int
    serving: bool  # It holds its whole range and has caught up with the feeds.
    seasoned: bool  # It also has a full undo period, so it can take over from another band.


@dataclass(frozen=True)
class Report:
    partitions: tuple[PartitionReport, ...]
    bands: tuple[BandReport, ...]
    problems: tuple[str, ...]

    def partition(self, number: int) -> PartitionReport:
        found = (report for report in self.partitions if report.number == number)
        return next(found, PartitionReport(number))

    def band(self, band_id: int) -> BandReport:
        found = (report for report in self.bands if report.id == band_id)
        return next(found, BandReport(band_id, 0, serving=False, seasoned=False))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        return cls(
            tuple(PartitionReport(**report) for report in value["partitions"]),
            tuple(BandReport(**report) for report in value["bands"]),
            tuple(value["problems"]),
        )


NO_REPORT = Report((), (), ())
Reports = Mapping[str, Report]  # By node id. A node that did not answer is missing.
