"""The option `leagues`: small boards that fill one after another, in divisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import check_whole, encode_text

LEAGUE = "league"  # A league is the board of this scope, whose value is the league's id.
Zone = Literal["up", "stay", "down"]


@dataclass(frozen=True)
class Leagues:
    """The option `leagues`: small boards that fill themselves, and last for one period.

    `size`: the most players in one league.
    `divisions`: their names, from the lowest.
    `promote`, `relegate`: how many of a full league go up and down when its period ends.
    """

    size: int
    divisions: Sequence[str] = (LEAGUE,)
    promote: int = 0
    relegate: int = 0

    def __post_init__(self) -> None:
        check_whole("a league's size", self.size, 1, limits.LEAGUE_SEATS)
        check_whole("promote", self.promote, 0, self.size)
        check_whole("relegate", self.relegate, 0, self.size)
        if self.promote + self.relegate > self.size:
            raise InvalidArgument("promote and relegate together are more than a league's size")
        names = self.divisions
        if not (isinstance(names, list | tuple) and 0 < len(names) <= limits.DIVISIONS):
            raise InvalidArgument(
                f"divisions must be a list of 1 to {limits.DIVISIONS} names, not {quoted(names)}"
            )
        if max(len(encode_text(name, "a division")) for name in names) > limits.DIVISION_BYTES:
            raise InvalidArgument(f"a division's name is at most {limits.DIVISION_BYTES} bytes")
        if len(set(names)) < len(names):
            raise InvalidArgument(f"divisions {quoted(names)} name one division twice")
        object.__setattr__(self, "divisions", tuple(names))

    def id_of(self, division: int, seat: int) -> str:
        """A division's seats count from 0 in each period, and its leagues from 1."""
        return f"{self.divisions[division]}-{seat // self.size + 1}"

    def parse_id(self, league_id: str) -> tuple[int, int] | None:
        """The division and the league's last seat, or None if no league has such an id."""
        name, _, number = league_id.rpartition("-")
        if not (name in self.divisions and number.isascii() and number.isdigit()):
            return None
        seat = int(number) * self.size - 1
        return (self.divisions.index(name), seat) if 0 <= seat < limits.DIVISION_SEATS else None

    def step(self, division: int, place: int, total: int) -> int:
        """How many divisions the player in this place of `total` goes up: 1, 0 or -1.

        >>> leagues = Leagues(30, ["bronze", "silver", "gold"], promote=6, relegate=6)
        >>> [leagues.step(1, place, 10) for place in (2, 3, 8, 9)]
        [1, 0, 0, -1]
        """
        if (place - 1) * self.size < self.promote * total:
            return int(division + 1 < len(self.divisions))
        return -int(division > 0 and place > total - self.relegate * total // self.size)

    def zone(self, division: int, place: int, total: int) -> Zone:
        zones: tuple[Zone, ...] = "stay", "up", "down"
        return zones[self.step(division, place, total)]
