"""Where periods start and end."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from rankband import Definition, InvalidArgument, NotFound
from rankband.model.times import find_zone, to_us


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def schedule_of(window, **options):
    return Definition.of("arena", {"windows": [window], **options}).schedule


BERLIN = {"timezone": "Europe/Berlin"}
HALF_PAST_TWO = {**BERLIN, "reset_at": "02:30"}
ISTANBUL = {"timezone": "Europe/Istanbul"}


@pytest.mark.parametrize(
    ("window", "options", "expected"),  # The time, and then its period's id, start and end.
    [
        ("daily", BERLIN, "2025-03-30T12:00 2025-03-30 2025-03-29T23:00 2025-03-30T22:00"),
        ("daily", BERLIN, "2025-10-26T12:00 2025-10-26 2025-10-25T22:00 2025-10-26T23:00"),
        ("daily", HALF_PAST_TWO, "2025-10-26T00:29 2025-10-25 2025-10-25T00:30 2025-10-26T00:30"),
        ("daily", HALF_PAST_TWO, "2025-10-26T01:10 2025-10-26 2025-10-26T00:30 2025-10-27T01:30"),
        ("daily", HALF_PAST_TWO, "2025-10-26T01:40 2025-10-26 2025-10-26T00:30 2025-10-27T01:30"),
        ("daily", HALF_PAST_TWO, "2025-03-30T01:00 2025-03-30 2025-03-30T01:00 2025-03-31T00:30"),
        ("hourly", BERLIN, "2025-03-30T01:00 2025-03-30T03:00 2025-03-30T01:00 2025-03-30T02:00"),
        ("hourly", BERLIN, "2025-10-26T01:30 2025-10-26T02:00 2025-10-26T00:00 2025-10-26T02:00"),
        ("monthly", ISTANBUL, "2026-02-28T20:59:59 2026-02 2026-01-31T21:00 2026-02-28T21:00"),
        ("monthly", ISTANBUL, "2026-02-28T21:00:00 2026-03 2026-02-28T21:00 2026-03-31T21:00"),
        (
            "weekly",
            {"timezone": "Asia/Seoul"},
            "2026-02-18T12:00 2026-02-16 2026-02-15T15:00 2026-02-22T15:00",
        ),
        ("weekly", {}, "2024-12-31T12:00 2024-12-30 2024-12-30T00:00 2025-01-06T00:00"),
        ("weekly", {}, "2025-01-01T12:00 2024-12-30 2024-12-30T00:00 2025-01-06T00:00"),
        ("weekly", {}, "2026-07-05T12:00 2026-06-29 2026-06-29T00:00 2026-07-06T00:00"),
        (
            "weekly",
            {"week_start": "Sunday"},
            "2026-07-05T12:00 2026-07-05 2026-07-05T00:00 2026-07-12T00:00",
        ),
        ("0 18 * * fri", {}, "2026-07-05T12:00 2026-07-03T18:00 2026-07-03T18:00 2026-07-10T18:00"),
    ],
)
def test_the_period_that_holds_a_time(window, options, expected):
    at, id_, start, end = expected.split()
    schedule = schedule_of(window, **options)
    period = schedule.describe(schedule.at(0, to_us(utc(at))))
    assert (period.id, period.start, period.end) == (id_, utc(start), utc(end))


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Berlin", "2025-10-24"),
        ("America/Sao_Paulo", "2018-11-02"),  # Midnight is skipped.
        ("America/Havana", "2025-10-31"),  # Midnight is repeated.
        ("Australia/Lord_Howe", "2025-10-02"),  # By half an hour.
        ("Pacific/Apia", "2011-12-28"),  # A whole day is skipped.
    ],
)
@pytest.mark.parametrize("window", ["daily", "hourly", "*/20 * * * *"])
def test_a_period_starts_when_the_local_clock_first_reaches_its_reset(zone, start, window):
    length = {"daily": 1440, "hourly": 60}.get(window, 20) * 60
    times = [utc(start) + timedelta(minutes=10 * step) for step in range(700)]
    clocks = [t.astimezone(find_zone(zone)).replace(tzinfo=UTC).timestamp() for t in times]
    reached = [max(clocks[: n + 1]) // length for n in range(len(times))]
    schedule = schedule_of(window, timezone=zone)
    spans = {t: schedule.at(0, to_us(t)) for t in random.Random(0).sample(times, len(times))}
    for n, time in enumerate(times[1:], 1):
        span = spans[time]
        assert (span.start_us == to_us(time)) == (reached[n] > reached[n - 1])
        assert span.start_us <= to_us(time) < span.end_us
        assert schedule.named(0, span.id) == schedule.of(span.prefix) == span
        assert spans[times[n - 1]] in (span, schedule.before(span))


@pytest.mark.parametrize(
    "id_", ["2026-07-01", "2026-07", "2026-06-29T00:00", "x", "", "0001-01-01"]
)
def test_an_id_that_is_no_period_is_refused_with_an_example(id_):
    with pytest.raises(NotFound, match="ids such as '1969-12-29'"):
        schedule_of("weekly").named(0, id_)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"windows": ["yearly"]}, "a window must be all, hourly"),
        ({"windows": ["61 * * * *"]}, "Bad minute"),
        ({"windows": ["0 0 30 2 *"]}, "Bad day-of-month"),
        ({"windows": ["* * * * * *"]}, "five fields"),
        ({"windows": []}, "1 to 8 windows"),
        ({"windows": ["daily", "daily"]}, "twice"),
        ({"timezone": "Mars/Olympus"}, "timezone must be"),
        ({"timezone": "../../etc/passwd"}, "timezone must be"),
        ({"timezone": "Europe"}, "timezone must be"),
        ({"timezone": 3}, "timezone cannot be 3"),
        ({"reset_at": "24:00"}, "reset_at must look like"),
        ({"week_start": "mon"}, "week_start must be"),
        ({"grace": "5"}, "grace must look like"),
        ({"retain": "9999d"}, "retain must be from"),
        ({"starts": "2026-01-01"}, "starts must be a datetime with a time zone"),
        ({"starts": utc("2026-01-02"), "ends": utc("2026-01-01")}, "later than starts"),
        ({"max_attempts": 0}, "max_attempts must be"),
        ({"tiers": {"gold": "best"}}, "must look like 'top 100'"),
        ({"tiers": {"gold": "top 101%"}}, "must look like"),
        ({"tiers": {"gold": "score 1.5"}}, "too many digits"),
        ({"tiers": ["gold"]}, "tiers must be like"),
    ],
)
def test_a_wrong_option_is_named(options, said):
    with pytest.raises(InvalidArgument, match=said):
        Definition.of("arena", options)
