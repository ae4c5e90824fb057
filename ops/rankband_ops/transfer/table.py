"""What all sources of rows have in common: blocks of rows, and columns found by name."""

import base64
import hashlib
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from rankband.errors import Error, InvalidArgument, quoted
from rankband_coordinator.metadata.import_records import Fingerprint

HEADER_ROWS = 100  # How far down the header may be.

_NAMES_SHOWN = 20
_ID_BYTES = 9
_NAME_BYTES = 64
Value = TypeVar("Value", bound=Hashable)


@dataclass(frozen=True)
class Columns:
    """The column that each part of a submit comes from, and that of the player's name."""

    player: str
    score: str
    at: str | None = None
    match_id: str | None = None
    scopes: Mapping[str, str] = field(default_factory=dict)
    subscores: Sequence[str] = ()
    name: str | None = None


@dataclass(frozen=True)
class BadRow:
    number: int
    error: Error
    column: str | None = None


@dataclass
class Block:
    """Some thousand consecutive rows, by column: a Python call for each cell would be too slow."""

    numbers: Sequence[int]  # Of the rows in `columns`.
    columns: list[Sequence[Any]]
    bad: list[BadRow] = field(default_factory=list)  # The other rows.
    others: Sequence[object] = ()  # If asked for, the cells of all other columns, in any order.

    def drop(self, bad: Sequence[BadRow]) -> None:
        if gone := {row.number for row in bad}:
            kept = [place for place, number in enumerate(self.numbers) if number not in gone]
            self.numbers = [self.numbers[place] for place in kept]
            self.columns = [[column[place] for place in kept] for column in self.columns]
            self.bad = sorted([*self.bad, *bad], key=lambda row: row.number)


class Source(Protocol):
    """Rows to import, which can be read as often as needed."""

    imported_before: str  # Why one of its `match_ids` can be in use for another result.
    copy_advice: str  # What to do if it overlaps an earlier import.
    has_own_times: bool  # False if its time column only says when it was read.

    def blocks(self, columns: Sequence[str], *, others_after: int | None = None) -> Iterator[Block]:
        """With `others_after`, all columns but the first so many of these are `others`."""

    def describe(self, row: BadRow) -> str:
        """Where the row is, and what is wrong with it."""

    def fingerprint(self, columns: Columns) -> Fingerprint:
        """The part that does not come from the rows. Ask for it after they have been read."""

    def match_ids(self, import_id: str, numbers: Sequence[int]) -> Sequence[str]:
        """For rows that have none."""

    def require_unchanged(self) -> None: ...


def short_id(identity: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(identity).digest()[:_ID_BYTES]).decode()


def short_name(name: str) -> str:
    """As the record of an import can hold it."""
    printable = "".join(each if each.isprintable() else "?" for each in name)
    return printable.encode()[:_NAME_BYTES].decode(errors="ignore") or "?"


def fold(name: str) -> str:
    """A column's name without the differences that people do not mean.

    >>> fold(" Match_ID ")
    'match id'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def header_fit(names: Sequence[str], columns: Sequence[str]) -> tuple[int, bool]:
    """Higher for a row that is more likely the header: it has more columns, and is no title."""
    folded = set(map(fold, names)) - {""}
    return len(folded.intersection(map(fold, columns))), len(folded) > 1


def other_places(width: int, places: Sequence[int], others_after: int | None) -> list[int]:
    taken = range(width) if others_after is None else places[:others_after]
    return [place for place in range(width) if place not in taken]


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """Where the column is. Of names that fold alike, only an exact one is taken."""
    alike = [place for place, name in enumerate(names) if fold(name) == fold(wanted)]
    places = [place for place in alike if names[place].strip() == wanted] or alike
    if len(places) > 1:
        raise InvalidArgument(f"{len(places)} columns are named {quoted(wanted)}; rename one")
    return places[0] if places else None


def require_column(names: Sequence[str], wanted: str) -> int:
    place = find_column(names, wanted)
    if place is None:
        raise no_column(names, wanted)
    return place


def no_column(names: Sequence[str], wanted: str) -> InvalidArgument:
    found = f"the file has {listed(names)}" if names else "the file is empty"
    return InvalidArgument(f"there is no column {quoted(wanted)}; {found}")


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(quoted(name.strip()) for name in names[:_NAMES_SHOWN])
    return shown + ", ..." * (len(names) > _NAMES_SHOWN)


class Ambiguous(InvalidArgument):
    """The cell is not wrong, so it is never skipped: the user has to say what it means."""


class Convention:
    """A spelling that differs between countries. A flag or the first clear cell settles it."""

    def __init__(self, flag: str, choice: str | None) -> None:
        self.choice = choice
        self._flag = flag
        self._reason = f"{flag} {choice}"
        self._guesses: set[str | None] = set()

    @property
    def settled_late(self) -> bool:
        """Were cells refused or misread before the file settled the choice?"""
        return self.choice is not None and bool(self._guesses - {self.choice})

    def pick(self, text: str, readings: Mapping[str, Value], guess: str | None = None) -> Value:
        """The meaning of `text`, given its meaning under each choice that allows it."""
        if self.choice is None and len(readings) == 1:
            (self.choice,) = readings
            self._reason = f"{quoted(text)} elsewhere in the file; {self._flag} says which is right"
        if self.choice is not None:
            if self.choice not in readings:
                raise InvalidArgument(f"{quoted(text)} does not agree with {self._reason}")
            return readings[self.choice]
        if len(values := set(readings.values())) == 1:
            return values.pop()
        self._guesses.add(guess)
        if guess is not None:
            return readings[guess]
        ways = " or ".join(f"{self._flag} {c} for {value}" for c, value in readings.items())
        raise Ambiguous(f"{quoted(text)} is ambiguous; pass {ways}")
