"""Instants and durations. Inside the system an instant is microseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta

from rankband.errors import InvalidArgument, quoted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND_US = 10**6

_MICROSECOND = timedelta(microseconds=1)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def to_us(at: object, what: str = "at") -> int:
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise InvalidArgument(f"{what} must be a datetime with a time zone, not {quoted(at)}")
    return (at - EPOCH) // _MICROSECOND


def from_us(time_us: int) -> datetime:
    return EPOCH + time_us * _MICROSECOND


def parse_duration(text: object, what: str) -> int:
    """Seconds in a duration such as "90s", "5m", "12h" or "30d"."""
    match = re.fullmatch(r"([0-9]{1,12})([smhd])", text) if isinstance(text, str) else None
    if not match:
        raise InvalidArgument(f"{what} must look like '90s', '12h' or '30d', not {quoted(text)}")
    return int(match[1]) * _UNIT_SECONDS[match[2]]
