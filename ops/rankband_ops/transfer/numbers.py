"""Numbers and race times as people write them. Text is respelled, and never made a float."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from rankband.errors import InvalidArgument, quoted
from rankband.model.scores import FLOAT, HIGHEST_STEPS, LOWEST_STEPS, Decimals, ScoreLike
from rankband_ops.transfer.table import Convention

DecimalMark = Literal["point", "comma"]

_WHOLE = r"-?[0-9]{1,19}"
_PLAIN = re.compile(r"-?[0-9]+\.[0-9]+")
_SPELLINGS = {
    name: re.compile(
        rf"(?P<sign>[-+\u2212]?)(?=[{mark}]?[0-9])"
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?:[{grouping} \xa0\u202f'\u2019][0-9]{{3}})+)"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]+)?"
    )
    for name, mark, grouping in [("point", ".", ","), ("comma", ",", ".")]
}
_CLOCK = re.compile(r"[-+]?[0-9]+(?::[0-5][0-9]){1,2}(?:[.,][0-9]+)?")
_FULL_WIDTH = {ord(each) + 0xFEE0: each for each in "+,-.:0123456789"}
_NOT_DIGITS = re.compile("[^0-9]")


class Numbers:
    def __init__(self, decimal_mark: DecimalMark | None) -> None:
        self.convention = Convention("--decimal-mark", decimal_mark)

    def plain_steps(self, cells: Sequence[Any], decimals: Decimals) -> Sequence[int] | None:
        """The steps of a whole column, or None unless each cell is plainly a valid score."""
        if decimals == FLOAT:
            return None
        kinds = set(map(type, cells))
        if kinds == {int}:
            steps, scale = cells, 10**decimals
        elif kinds != {str}:
            return None
        elif _all_match(_WHOLE, cells):
            steps, scale = list(map(int, cells)), 10**decimals
        elif (
            decimals
            and self.convention.choice == "point"
            and _all_match(rf"{_WHOLE}(?:\.[0-9]{{1,{decimals}}})?", cells)
        ):
            parts = (cell.partition(".") for cell in cells)
            steps, scale = [int(whole + rest.ljust(decimals, "0")) for whole, _, rest in parts], 1
        else:
            return None
        if scale > 1:
            steps = [each * scale for each in steps]
        return steps if min(steps) >= LOWEST_STEPS and max(steps) <= HIGHEST_STEPS else None

    def read(self, cell: object, decimals: Decimals) -> ScoreLike:
        """The number in a cell, for a leaderboard's value that has this many `decimals`."""
        if not isinstance(cell, str):
            if isinstance(cell, int | float | Decimal):
                return cell
            raise InvalidArgument(f"{quoted(cell)} is not a number")
        if len(cell) < 20 and cell.isdecimal():
            return int(cell)
        if self.convention.choice == "point" and _PLAIN.fullmatch(cell):
            return cell
        narrow = cell.strip().translate(_FULL_WIDTH)
        if ":" in narrow:
            return self._clock(cell, narrow.replace("\u2212", "-"))
        readings = {
            name: _respell(match)
            for name, spelling in _SPELLINGS.items()
            if (match := spelling.fullmatch(narrow))
        }
        if not readings:
            raise InvalidArgument(f"{quoted(cell)} is not a number")
        # Where scores have three decimals, 1.234 is simply how they are written.
        guess = "point" if (decimals == FLOAT or decimals >= 3) and "." in cell else None
        return self.convention.pick(cell, readings, guess)

    def _clock(self, cell: str, narrow: str) -> str:
        """A comma in a time settles the file's mark. A point does not: all countries write one."""
        if not _CLOCK.fullmatch(narrow):
            raise InvalidArgument(
                f"{quoted(cell)} is not a number, or a time such as 23:11, 1:23.456 or 2:03:11"
            )
        text = narrow.replace(",", ".")
        if "," in narrow and self.convention.choice is None:
            self.convention.pick(cell, {"comma": text})
        return text


def _all_match(pattern: str, cells: Sequence[str]) -> bool:
    lines = "\n".join(cells) + "\n"
    return lines.count("\n") == len(cells) and bool(re.fullmatch(rf"(?:{pattern}\n)*+", lines))


def _respell(match: re.Match[str]) -> str:
    sign = "" if match["sign"] in ("", "+") else "-"
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    return f"{sign}{_NOT_DIGITS.sub('', match['whole'])}{fraction}{match['exponent'] or ''}"
