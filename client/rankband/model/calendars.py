"""Calendar windows: where each period starts and ends in a time zone.

Every such window is a cron line over the local clock. A period goes by the number of the local
minute at which it starts, so its keys and its id do not depend on time-zone data.
"""

import functools
import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.times import find_zone, from_us, to_us

WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
EARLIEST_US = to_us(datetime(1970, 1, 1, tzinfo=UTC))
LATEST_US = to_us(datetime(8000, 1, 1, tzinfo=UTC))

_MINUTE = timedelta(minutes=1)
_SECOND = timedelta(seconds=1)
_ORIGIN = datetime(1, 1, 1)  # noqa: DTZ001
_ID_LENGTHS = {"monthly": len("2026-03"), "weekly": len("2026-03-08"), "daily": len("2026-03-08")}
_ID_ENDING = "0000-00-01T00:00"
_REMEMBERED = 4_096


class Stretch(NamedTuple):
    start_us: int
    end_us: int
    number: int


class Calendar:
    """
    >>> daily = calendar_of("daily", "Europe/Berlin", "00:00", "monday")
    >>> daily.id_of(daily.at(to_us(datetime(2025, 3, 29, 23, tzinfo=UTC))).number)
    '2025-03-30'
    """

    def __init__(self, line: str, zone: ZoneInfo, id_length: int) -> None:
        self._line = line
        self._zone = zone
        self._id_length = id_length
        self._known: list[Stretch] = []  # In order.

    def at(self, time_us: int) -> Stretch:
        known = self._known
        place = bisect_right(known, (time_us + 1,))
        if place and time_us < known[place - 1].end_us:
            return known[place - 1]
        found = self._search(time_us)
        # A new list each time, as loops in several threads share a calendar.
        self._known = [*known[:place], found, *known[place:]] if len(known) < _REMEMBERED else []
        return found

    def _search(self, time_us: int) -> Stretch:
        local = from_us(time_us).astimezone(self._zone).replace(tzinfo=None, microsecond=0, fold=0)
        try:
            start = next(CronSim(self._line, local + _SECOND, reverse=True))
            # When the clocks have just gone back, resets later on the clock have already happened.
            later = CronSim(self._line, start)
            while (end_us := self._instant(following := next(later))) <= time_us:
                start = following
        except StopIteration:
            raise InvalidArgument(f"the cron line {quoted(self._line)} never matches") from None
        return Stretch(self._instant(start), end_us, (start - _ORIGIN) // _MINUTE)

    def _instant(self, local: datetime) -> int:
        """A time that the clocks repeat is the first, and one that they skip is when they jump."""
        first, second = (local.replace(tzinfo=self._zone, fold=fold) for fold in (0, 1))
        high, low = to_us(first), to_us(second)
        while high - low > 1:
            middle = (low + high) // 2
            if from_us(middle).astimezone(self._zone).utcoffset() == first.utcoffset():
                low = middle
            else:
                high = middle
        return high

    def numbered(self, number: int) -> Stretch:
        return self.at(self._instant(_ORIGIN + number * _MINUTE))

    def id_of(self, number: int) -> str:
        return (_ORIGIN + number * _MINUTE).isoformat()[: self._id_length]

    def named(self, period_id: str) -> Stretch | None:
        try:
            local = datetime.fromisoformat(period_id + _ID_ENDING[len(period_id) :])
            start = next(CronSim(self._line, local.replace(tzinfo=None) - _SECOND))
        except (ValueError, OverflowError, StopIteration):
            return None
        if not 1970 <= start.year < 8000:
            return None
        found = self.at(self._instant(start))
        return found if self.id_of(found.number) == period_id else None


class Rolling:
    """A window like "last 7d". Its periods overlap: one ends with each day, which is its id."""

    def __init__(self, daily: Calendar, days: int) -> None:
        self.daily = daily
        self._earlier_minutes = (days - 1) * 24 * 60

    def at(self, time_us: int) -> Stretch:
        """Of the periods that hold the instant, the first to end."""
        return self._ending_with(self.daily.at(time_us))

    def numbered(self, number: int) -> Stretch:
        return self._ending_with(self.daily.numbered(number))

    def id_of(self, number: int) -> str:
        return self.daily.id_of(number)

    def named(self, period_id: str) -> Stretch | None:
        day = self.daily.named(period_id)
        return day and self._ending_with(day)

    def _ending_with(self, day: Stretch) -> Stretch:
        return day._replace(start_us=self.daily.numbered(day.number - self._earlier_minutes)[0])


def rolling_days(window: str) -> int:
    """How many days a rolling window covers, or 0 for any other window."""
    if not window.startswith("last"):
        return 0
    match = re.fullmatch(r"last ([1-9][0-9]?)d", window)
    if not (match and 2 <= int(match[1]) <= limits.ROLLING_DAYS):
        raise InvalidArgument(
            f"a rolling window is 'last 2d' to 'last {limits.ROLLING_DAYS}d', not {quoted(window)}"
        )
    return int(match[1])


@functools.lru_cache(maxsize=1_024)
def calendar_of(window: str, timezone: str, reset_at: str, week_start: str) -> Calendar:
    hour, minute = parse_clock(reset_at)
    line = {
        "hourly": "0 * * * *",
        "daily": f"{minute} {hour} * * *",
        "weekly": f"{minute} {hour} * * {WEEKDAYS.index(week_start)}",
        "monthly": f"{minute} {hour} 1 * *",
    }.get(window, window)
    if len(line.split()) != 5:
        raise InvalidArgument(
            "a window must be all, hourly, daily, weekly, monthly, season, like 'last 7d', or a "
            f"cron line of five fields, not {quoted(window)}"
        )
    calendar = Calendar(line, find_zone(timezone), _ID_LENGTHS.get(window, len(_ID_ENDING)))
    try:
        calendar.at(EARLIEST_US)
    except CronSimError as error:
        raise InvalidArgument(f"the cron line {quoted(window)} is wrong: {error}") from None
    return calendar


def parse_clock(reset_at: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", reset_at):
        return int(match[1]), int(match[2])
    raise InvalidArgument(f"reset_at must look like '04:00', not {quoted(reset_at)}")
