"""Spellings that differ between countries, settled by a flag or by the file itself."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

from rankband.errors import InvalidArgument, quoted

Value = TypeVar("Value", bound=Hashable)


class Ambiguous(InvalidArgument):
    """The cell is not wrong, so it is never skipped: the user has to say what it means."""


class Convention:
    """One choice for a whole file. The first cell that can be read in only one way makes it."""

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
