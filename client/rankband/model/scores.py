"""Scores are whole numbers of steps of 10^-decimals, which are never rounded and never wrap.

With `decimals="float"` a score is a double, and a step leads from one double to the next.
"""

import decimal
import math
import numbers
import re
import struct
from decimal import Decimal
from typing import Final, Literal

from rankband import limits
from rankband.errors import InvalidArgument, quoted

Score = int | Decimal | float
Subscores = tuple[Score, ...]
Decimals = int | Literal["float"]
FLOAT: Final = "float"
ScoreLike = int | float | Decimal | str

LOWEST_STEPS = -(2**63)
HIGHEST_STEPS = 2**63 - 1

_FLOAT_TOLERANCE_STEPS = Decimal("1e-7")
_NUMBER = re.compile(r"[+-]?([0-9]{1,400}(\.[0-9]{0,400})?|\.[0-9]{1,400})([eE][+-]?[0-9]{1,4})?")
_CLOCK = re.compile(r"([+-]?)([0-9]{1,18}(?::[0-5][0-9]){1,2})(\.[0-9]{1,400})?")
_BEST = re.compile(r"best ([1-9][0-9]{0,8})")
_DOUBLE = struct.Struct(">d")
# The application's own context may have any precision, so arithmetic never uses it.
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def to_steps(score: object, decimals: Decimals, what: str = "score") -> int:
    """The score as a count of steps.

    >>> to_steps("12.5", 2), to_steps(0.1 + 0.2, 1), to_steps("1:23.4", 1)
    (1250, 3, 834)
    """
    if decimals == FLOAT:
        return _float_steps(score, what)
    steps: int = score * 10**decimals if type(score) is int else _scale(score, decimals, what)
    if not LOWEST_STEPS <= steps <= HIGHEST_STEPS:
        raise _out_of_range(score, decimals, what)
    return steps


def from_steps(steps: int, decimals: Decimals) -> Score:
    if decimals == FLOAT:
        return math.copysign(_DOUBLE.unpack(abs(steps).to_bytes(8))[0], steps)
    return Decimal(steps).scaleb(-decimals, _EXACT) if decimals else steps


def format_score(score: Score) -> str:
    """The score in plain digits. Only a float may have an exponent."""
    return format(score, "f") if isinstance(score, Decimal) else str(score)


def format_seconds(score: Score) -> str:
    """
    >>> format_seconds(Decimal("83.450")), format_seconds(7391)
    ('1:23.450', '2:03:11')
    """
    digits = format(as_decimal(score, "score"), "f")
    whole, point, fraction = digits.removeprefix("-").partition(".")
    hours, rest = divmod(int(whole), 3600)
    clock = f"{hours}:{rest // 60:02}" if hours else f"{rest // 60}"
    return f"{'-' * digits.startswith('-')}{clock}:{rest % 60:02}{point}{fraction}"


def typed_text(score: Score) -> str:
    """For a reader who lacks the definition: a float has an exponent, and a Decimal a point."""
    text = format_score(score)
    return f"{text}e0" if isinstance(score, float) and "e" not in text else text


def parse_typed(text: str) -> Score:
    number = as_decimal(text, "score")
    return float(number) if "e" in text else number if "." in text else int(text)


def best_count(text: object, what: str, others: str) -> int:
    """The N of "best N". `others` lists what else the option may be, for the error."""
    match = _BEST.fullmatch(text) if isinstance(text, str) else None
    if not (match and 2 <= int(match[1]) <= limits.BEST_COUNT):
        raise InvalidArgument(
            f"{what} must be {others}, or 'best 2' to 'best {limits.BEST_COUNT}'; "
            f"not {quoted(text)}"
        )
    return int(match[1])


def _float_steps(score: object, what: str) -> int:
    """The bits of doubles of one sign are in the order of their sizes. Both zeros are step 0."""
    is_ready = isinstance(score, float) and math.isfinite(score)
    number = score if isinstance(score, float) and is_ready else float(as_decimal(score, what))
    if math.isinf(number):
        raise InvalidArgument(f"{what} {quoted(score)} is outside the range of a double")
    size = int.from_bytes(_DOUBLE.pack(abs(number)))
    return -size if number < 0 else size


def _scale(score: object, decimals: int, what: str) -> int:
    number = as_decimal(score, what)
    if number and number.adjusted() > 19:
        raise _out_of_range(score, decimals, what)
    scaled = number.scaleb(decimals, _EXACT)
    whole = scaled.to_integral_value(context=_EXACT)
    if whole != scaled and (
        isinstance(score, str | Decimal)
        or _EXACT.subtract(scaled, whole).copy_abs() > _FLOAT_TOLERANCE_STEPS
    ):
        allowed = f"at most {decimals} decimal places" if decimals else "a whole number"
        raise InvalidArgument(f"{what} {quoted(score)} has too many digits: it must be {allowed}")
    return int(whole)


def as_decimal(score: object, what: str) -> Decimal:
    number = Decimal("NaN")
    if isinstance(score, Decimal) or (isinstance(score, str) and _NUMBER.fullmatch(score)):
        number = Decimal(score)
    elif isinstance(score, str) and (clock := _CLOCK.fullmatch(score)):
        seconds = sum(int(part) * 60**n for n, part in enumerate(clock[2].split(":")[::-1]))
        number = Decimal(f"{clock[1]}{seconds}{clock[3] or ''}")
    elif isinstance(score, numbers.Integral) and not isinstance(score, bool):
        number = Decimal(int(score))
    elif isinstance(score, float):
        # The shortest digits that read back as this float are what its author meant.
        number = Decimal(int(score) if score.is_integer() else repr(float(score)))
    if not number.is_finite():
        kinds = "an int, a float, a Decimal, digits, or a time like 1:23.456"
        raise InvalidArgument(f"{what} must be a finite number ({kinds}), not {quoted(score)}")
    return number


def _out_of_range(score: object, decimals: int, what: str) -> InvalidArgument:
    lowest, highest = from_steps(LOWEST_STEPS, decimals), from_steps(HIGHEST_STEPS, decimals)
    return InvalidArgument(f"{what} {quoted(score)} is outside the range {lowest} to {highest}")
