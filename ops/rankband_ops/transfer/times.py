"""Times as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Literal

from rankband.errors import InvalidArgument, quoted
from rankband.model.times import find_zone
from rankband_ops.transfer.table import Ambiguous, Convention

DateOrder = Literal["dmy", "mdy", "ymd"]
RepeatedHour = Literal["first", "second"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Seconds to nanoseconds since 1970. From 2001 to 2286 the number of digits tells the unit.
_UNIX_TIME = re.compile(r"([0-9]{10})((?:[0-9]{3}){0,3})(?:\.([0-9]*))?")
_DAY_NUMBER = re.compile(r"[0-9]{5}([.,][0-9]+)?")
_ISO_START = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ]|$)|[0-9]{8}(T|$)")
_CLOCK = re.compile(
    r"[\sT](?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?)"
    r"( ?(?P<half>[AP])\.?M\.?)?( ?(?P<utc>Z|UTC|GMT))?"
    r"( ?(?P<sign>[-+])(?P<hours>[0-9]{1,2})(:?(?P<minutes>[0-9]{2}))?"
    r"( \([^()]*\))?)?"  # JavaScript names the zone after its offset.
    r"(?P<year> [0-9]{4})?$"  # Where `date` and `ctime` put it.
)
_FILLER = re.compile(
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=[0-9])(ST|ND|RD|TH)\b|(?<=SEP)T\b|\bAT$"
)
_PUNCTUATION = re.compile(r"[-/.,\s]+")
_CERTAIN = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y"]
_BY_ORDER = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}


class Times:
    def __init__(
        self,
        date_order: DateOrder | None,
        timezone: str | None,
        repeated_hour: RepeatedHour | None = None,
    ) -> None:
        self._repeated_hour = repeated_hour
        self.convention = Convention("--date-order", date_order)
        self._zone = None if timezone is None else _find_zone(timezone)

    def read(self, cell: object) -> datetime:
        """The instant in a cell. A date alone is its midnight."""
        text = str(cell).strip()
        try:
            if not isinstance(cell, str | int | float | Decimal):
                raise ValueError
            at = self._parse(text)
            return (at if at.tzinfo else self._localize(at, text)).astimezone(UTC)
        except (ValueError, OverflowError):
            advice = "write it like 2025-03-04T18:30:00Z"
            if _DAY_NUMBER.fullmatch(text):
                advice = "if it is a spreadsheet's day number, format the column as dates"
            raise InvalidArgument(f"{quoted(text)} is not a time; {advice}") from None

    def _parse(self, text: str) -> datetime:
        if _ISO_START.match(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if unix := _UNIX_TIME.fullmatch(text):
            microseconds = (unix[2] + (unix[3] or "")).ljust(6, "0")[:6]
            return _EPOCH + timedelta(seconds=int(unix[1]), microseconds=int(microseconds))
        upper = " ".join(text.upper().split())
        clock = _CLOCK.search(upper)
        day = _read_date(upper[: clock.start()] + (clock["year"] or "") if clock else upper)
        if not isinstance(day, date):
            day = self.convention.pick(text, day)
        return datetime.combine(day, _read_clock(clock) if clock else time())

    def _localize(self, at: datetime, text: str) -> datetime:
        if self._zone is None:
            raise Ambiguous(
                f"{quoted(text)} has no time zone; pass --timezone UTC, or a name such as "
                "Europe/Paris"
            )
        first, second = at.replace(tzinfo=self._zone), at.replace(tzinfo=self._zone, fold=1)
        if first.utcoffset() == second.utcoffset():
            return first
        if first.timestamp() > second.timestamp():
            raise InvalidArgument(f"a clock change in {self._zone} skips {quoted(text)}")
        if self._repeated_hour is None:
            raise Ambiguous(
                f"a clock change in {self._zone} repeats {quoted(text)}; pass --repeated-hour "
                "first or --repeated-hour second"
            )
        return first if self._repeated_hour == "first" else second


def _find_zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else find_zone(name)
    except InvalidArgument:
        raise InvalidArgument(
            f"unknown --timezone {quoted(name)}; use UTC, or a name such as Europe/Paris"
        ) from None


@lru_cache(maxsize=4096)
def _read_date(text: str) -> date | dict[str, date]:
    """The date, or what it would be in each order that allows it."""
    words = _PUNCTUATION.sub(" ", _FILLER.sub("", text)).strip()
    if certain := _first_fit(words, _CERTAIN):
        return certain
    readings = {order: day for order, fits in _BY_ORDER.items() if (day := _first_fit(words, fits))}
    if not readings:
        raise ValueError
    return readings


def _first_fit(words: str, layouts: list[str]) -> date | None:
    for layout in layouts:
        with suppress(ValueError):
            return datetime.strptime(words, layout).replace(tzinfo=UTC).date()
    return None


def _read_clock(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if clock["half"] == "P" else 0)
    offset = "Z" if clock["utc"] else ""
    if clock["sign"]:
        offset = f"{clock['sign']}{clock['hours']:0>2}:{clock['minutes'] or '00'}"
    return time.fromisoformat(f"{hour:02}{clock['rest']}{offset}")
