"""The planner's settings. They are kept in the store, so every coordinator has the same."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from rankband.errors import InvalidArgument, quoted

_RANGES = {
    "tolerance": (1.05, 10),
    "most_steps": (1, 16),
    "period_seconds": (1, 86_400),
    "fullest": (0.1, 1),
}


@dataclass(frozen=True)
class Tuning:
    paused: bool = False  # Drains, pins and repairs go on regardless.
    period_seconds: float = 15  # Between the end of one round's steps and the next round.
    most_steps: int = 8  # In one round.
    tolerance: float = 1.12  # A node with more than this times the mean is relieved.
    fullest: float = 0.8  # The share of a node's memory that may be planned for.
    most_entries: int = 32_000_000  # A larger band is split.
    most_writes: float = 100_000  # So is one in which more keys change each second.
    most_reads: float = 60_000  # Rows a second for each replica. A hotter band gets another.
    least_entries: int = 200_000  # A smaller band is not split just to even out entries.
    least_load: float = 2_000  # Rows a second. Below this mean for each node, load is ignored.

    def changed(self, changes: Mapping[str, Any]) -> Self:
        kinds: dict[str, Any] = {field.name: field.type for field in fields(self)}
        for name, value in changes.items():
            if name not in kinds:
                raise InvalidArgument(f"unknown setting {quoted(name)}; use {', '.join(kinds)}")
            lowest, highest = _RANGES.get(name, (1, 10**12))
            if kinds[name] is bool:
                if not isinstance(value, bool):
                    raise InvalidArgument(f"{name} must be true or false, not {quoted(value)}")
            elif type(value) not in (int, kinds[name]) or not lowest <= value <= highest:
                number = "a whole number" if kinds[name] is int else "a number"
                raise InvalidArgument(
                    f"{name} must be {number} from {lowest} to {highest:,}, not {quoted(value)}"
                )
        return replace(self, **changes)
