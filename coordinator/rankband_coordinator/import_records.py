"""What the map's store remembers of the files that were imported into a leaderboard."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from rankband.checks import check_whole
from rankband.errors import InvalidArgument
from rankband.text import encode_text
from rankband_coordinator.sketches import check_sketch

MOST_IMPORTS = 100  # Of one leaderboard,
MOST_SKETCHED = 20  # of which this many keep their sketches.
MOST_IN_CLUSTER = 5_000

_SHORT = re.compile(r"[A-Za-z0-9_: -]{0,32}")


@dataclass(frozen=True)
class Fingerprint:
    """Enough to know a source's rows again. It holds no player's id."""

    name: str  # For people: the file's name, or the Redis key.
    file: str  # A digest of the bytes and of the columns' names. It begins the rows' match ids.
    content: str = ""  # A digest of the bytes alone.
    has_ids: bool = False  # The rows bring their own match ids.
    # The rest is empty unless the leaderboard keeps sums.
    rows: str = ""  # A digest of the cells' values, whatever their order and spelling.
    lines: str = ""  # A digest of which row has which number, if match ids depend on that.
    parts: str = ""  # What a row has besides player and score, such as "scope time".
    plain: str = ""  # A sketch of the rows' players and scores.
    exact: str = ""  # A sketch of the rows with their `parts`, if they have any.

    def without_sketches(self) -> Self:
        return replace(self, plain="", exact="")

    def check(self) -> None:
        encode_text(self.name, "an import's name")
        check_short(self.file, self.content, self.rows, self.lines, self.parts)
        check_sketch(self.plain)
        check_sketch(self.exact)


@dataclass(frozen=True)
class Import:
    """All the runs that count one source's rows once. A set of windows has a bit for each."""

    id: str  # It begins the match ids of rows that have none.
    source: Fingerprint
    began_us: int  # The times of rows that have none count up from here.
    since_us: int  # None of its match ids was used before this time,
    history_seconds: int  # and history has kept them for this long.
    again: bool = False  # It was told to count rows that had counted before.
    running: bool = False  # The last run has not ended.
    missed: bool = False  # Some row was too late for some window.
    # Each of these sets of windows holds the next.
    begun: int = 0
    whole: int = 0  # Every row has counted there.
    settled: int = 0  # Every row counted there in an earlier import, under other match ids.

    def without_sketches(self) -> Self:
        return replace(self, source=self.source.without_sketches())


@dataclass(frozen=True)
class Imports:
    items: Sequence[Import] = ()  # The oldest first.

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        items = ({**each, "source": Fingerprint(**each["source"])} for each in value["items"])
        return cls([Import(**each) for each in items])

    def check(self) -> None:
        """For a record that comes from a backup."""
        check_whole("the number of imports", len(self.items), 0, MOST_IMPORTS)
        for each in self.items:
            check_short(each.id)
            each.source.check()


def check_short(*texts: str) -> None:
    if not all(map(_SHORT.fullmatch, texts)):
        raise InvalidArgument("an import's id or digest is malformed")
