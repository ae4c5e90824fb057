"""Scores are whole numbers of steps of 10^-decimals. Nothing here rounds or wraps."""

import decimal
import numbers
import re
from decimal import Decimal

from rankband.errors import InvalidArgument, quoted

Score = int | Decimal
ScoreLike = int | float | Decimal | str

LOWEST_STEPS = -(2**63)
HIGHEST_STEPS = 2**63 - 1

_FLOAT_TOLERANCE_STEPS = Decimal("1e-7")
_NUMBER = re.compile(r"[+-]?([0-9]{1,400}(\.[0-9]{0,400})?|\.[0-9]{1,400})([eE][+-]?[0-9]{1,4})?")
# The application's own context may have any precision, so arithmetic never uses it.
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def to_steps(score: object, decimals: int, what: str = "score") -> int:
    """The score as a count of steps.

    >>> to_steps("12.5", 2), to_steps(0.1 + 0.2, 1)
    (1250, 3)
    """
    steps: int = score * 10**decimals if type(score) is int else _scale(score, decimals, what)
    if not LOWEST_STEPS <= steps <= HIGHEST_STEPS:
        raise _out_of_range(score, decimals, what)
    return steps


def from_steps(steps: int, decimals: int) -> Score:
    return Decimal(steps).scaleb(-decimals, _EXACT) if decimals else steps


def format_score(score: Score) -> str:
    """The score in plain digits, never with an exponent."""
    return format(score, "f") if isinstance(score, Decimal) else str(score)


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
    elif isinstance(score, numbers.Integral) and not isinstance(score, bool):
        number = Decimal(int(score))
    elif isinstance(score, float):
        # The shortest digits that read back as this float are what its author meant.
        number = Decimal(int(score) if score.is_integer() else repr(float(score)))
    if not number.is_finite():
        kinds = "an int, a float, a Decimal or digits"
        raise InvalidArgument(f"{what} must be a finite number ({kinds}), not {quoted(score)}")
    return number


def _out_of_range(score: object, decimals: int, what: str) -> InvalidArgument:
    lowest, highest = from_steps(LOWEST_STEPS, decimals), from_steps(HIGHEST_STEPS, decimals)
    return InvalidArgument(f"{what} {quoted(score)} is outside the range {lowest} to {highest}")
