"""What the map's store remembers of the files that were imported into a leaderboard."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Imports:
    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        return cls(**value)
