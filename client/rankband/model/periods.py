"""A leaderboard's periods: which one holds an instant, and how far each has come.

A period is open, then closed to submits, then final, and then perhaps archived or expired. Periods
pass each stage in the order of their ends, so one instant for each stage says it all, but for the
few that held submits have made late.
"""

import contextlib
import heapq
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Protocol

from rankband import limits
from rankband.errors import InvalidArgument, NotFound, quoted
from rankband.model.calendars import EARLIEST_US, LATEST_US, Rolling, Stretch
from rankband.model.times import from_us
from rankband.results import Period

ALWAYS_US = -(2**60)
NEVER_US = 2**60

LEADERBOARD_BYTES = 3
PERIOD_BYTES = 5  # The window's number and the period's.
ALL_TIME = b"\x01"  # Stands in the place of both.
_FIRST_WINDOW = 2
_MOST_PLACES = limits.WINDOWS + limits.REMOVED


WAITING, FROZEN, FINAL, ARCHIVED = "waiting", "frozen", "final", "archived"

Ranges = list[tuple[bytes, bytes]]


class Late(NamedTuple):
    """A period that had held submits when it closed, and so goes through its stages by itself."""

    prefix: str  # In hex.
    stage: str = WAITING
    # Once it is final: its event follows those of the periods up to here, and of lower numbers.
    after_us: int = 0
    number: int = 0


class Reach(NamedTuple):
    """The periods that end after an instant, and some more."""

    after_us: int
    waiting: tuple[bytes, ...]  # Periods' prefixes, without the leaderboard's.

    def includes(self, span: "Span") -> bool:
        return span.end_us > self.after_us or span.prefix[LEADERBOARD_BYTES:] in self.waiting


@dataclass(frozen=True)
class Timeline:
    """What has happened to a leaderboard. It travels with the definition, into every log."""

    as_of_us: int = 0  # No clock that knows this definition is earlier.
    opened_us: tuple[int, ...] = ()  # A window has only the periods that end after this.
    season_ends_us: tuple[int, ...] = ()
    # Each of these is about the periods that end at or before it.
    closed_us: int = 0  # A partition that has logged this takes no more submits for them.
    frozen_us: int = 0  # A partition that has logged this lets only an amendment change them.
    final_us: int = 0  # All partitions have logged the freeze of these periods.
    archived_us: int = 0
    sealed_us: int = 0  # These periods are archived, and their submits have left history.
    expired_us: int = 0
    final_cut: tuple[int, ...] = ()  # This cut holds every submit of the final periods.
    late: tuple[Late, ...] = ()
    # Periods whose archive lacks an amendment: the prefix in hex, and what tells two apart.
    amending: tuple[tuple[str, str], ...] = ()
    rewrites: int = 0  # Grows when archives have new revisions.
    replaying: bool = False  # A replay is filling the leaderboard, and no period closes.
    has_hidden: bool = False  # It has had an `inactive_after` that has been cleared since.
    settled_us: int = 0  # With leagues: the players of these periods have their next divisions.
    # The rest is for teams. Some of their periods are counted from the source's final boards:
    source_id: int = 0
    backlog_us: tuple[int, int] = (0, 0)  # those that end after one instant and by another,
    stale: tuple[tuple[str, str], ...] = ()  # and these, which are listed as in `amending`.

    @property
    def gone_us(self) -> int:
        """These are no longer read from memory."""
        return max(self.archived_us, self.expired_us)


@dataclass(frozen=True)
class Span:
    """A period as the system knows it."""

    window: int  # Its place among the definition's windows.
    prefix: bytes  # What the keys of all its boards start with.
    id: str
    start_us: int
    end_us: int

    @property
    def order(self) -> tuple[int, int]:
        return self.end_us, self.window


class Window(Protocol):
    def at(self, time_us: int) -> Stretch: ...
    def numbered(self, number: int) -> Stretch: ...
    def id_of(self, number: int) -> str: ...
    def named(self, period_id: str) -> Stretch | None: ...


class AllTime:
    def at(self, time_us: int) -> Stretch:
        return Stretch(ALWAYS_US, NEVER_US, 1)

    def numbered(self, number: int) -> Stretch:
        return self.at(0)

    def id_of(self, number: int) -> str:
        return "all"

    def named(self, period_id: str) -> Stretch | None:
        return self.at(0) if period_id == "all" else None


class Seasons:
    """Seasons count from 1."""

    def __init__(self, ends_us: Sequence[int]) -> None:
        self._edges = (ALWAYS_US, *ends_us, NEVER_US)

    def at(self, time_us: int) -> Stretch:
        return self.numbered(bisect_right(self._edges, time_us))

    def numbered(self, number: int) -> Stretch:
        last = len(self._edges) - 1
        return Stretch(self._edges[min(number - 1, last)], self._edges[min(number, last)], number)

    def id_of(self, number: int) -> str:
        return str(number)

    def named(self, period_id: str) -> Stretch | None:
        number = int(period_id) if period_id.isascii() and period_id.isdigit() else 0
        return self.numbered(number) if 0 < number < len(self._edges) else None


@dataclass(frozen=True)
class Schedule:
    """Periods are cut to fit between `starts_us` and `ends_us`, and there are none outside."""

    leaderboard: bytes
    names: Sequence[str]  # With those that have been removed.
    windows: Sequence[Window]
    places: Sequence[int]  # Of the windows that have not.
    starts_us: int
    ends_us: int
    timeline: Timeline

    def window_named(self, name: object) -> int:
        for place in self.places:
            if name is None or name == self.names[place]:
                return place
        windows = ", ".join(repr(self.names[place]) for place in self.places)
        raise InvalidArgument(f"unknown window {quoted(name)}; the leaderboard has {windows}")

    def bit_of(self, window: int) -> int:
        """A set of windows has a bit for each, in the definition's order. A removed one has 0."""
        return 1 << self.places.index(window) if window in self.places else 0

    def at(self, window: int, time_us: int) -> Span:
        """Before an event starts this is its first period, and after it ends, its last."""
        return self._span(window, self._stretch_at(window, time_us))

    def _stretch_at(self, window: int, time_us: int) -> Stretch:
        earliest, latest = max(self.starts_us, EARLIEST_US), min(self.ends_us, LATEST_US) - 1
        return self.windows[window].at(min(max(time_us, earliest), latest))

    def before(self, span: Span) -> Span | None:
        start_us = self.current_from_us(span)
        first = start_us <= max(self.starts_us, EARLIEST_US)
        return None if first else self.at(span.window, start_us - 1)

    def current_from_us(self, span: Span) -> int:
        """When a period becomes the current one: at its start, or its last day if it is rolling."""
        window = self.windows[span.window]
        if isinstance(window, Rolling):
            return max(window.daily.at(span.end_us - 1).start_us, self.starts_us)
        return span.start_us

    def holding(self, window: int, time_us: int) -> list[Span]:
        """The periods that hold an instant, in order. Only a rolling window has several."""
        spans = [self.at(window, time_us)]
        while isinstance(self.windows[window], Rolling):
            if not (following := self.after(spans[-1])) or following.start_us > time_us:
                break
            spans.append(following)
        return spans

    def after(self, span: Span) -> Span | None:
        last = span.end_us >= min(self.ends_us, LATEST_US)
        return None if last else self.at(span.window, span.end_us)

    def named(self, window: int, period_id: object) -> Span:
        text = str(period_id) if type(period_id) is int and period_id < 10**9 else period_id
        if not isinstance(text, str):
            raise InvalidArgument(f"a period's id must be text, not {quoted(period_id)}")
        found = self.windows[window].named(text) if len(text) < 20 else None
        last = self._stretch_at(window, NEVER_US - 1)
        if found and self.starts_us < found.end_us <= last.end_us:
            return self._span(window, found)
        example = self.at(window, max(self.timeline.as_of_us, self.opened_us(window))).id
        raise NotFound(
            f"window {quoted(self.names[window])} has no period {quoted(period_id)}; "
            f"its periods have ids such as {example!r}"
        )

    def of(self, key: bytes) -> Span:
        """The period of a key, a board or a prefix."""
        prefix = period_prefix(key)
        period = prefix[LEADERBOARD_BYTES:]
        with contextlib.suppress(ValueError, IndexError, OverflowError):
            window = self.window_of(period)
            span = self._span(window, self.windows[window].numbered(int.from_bytes(period[1:])))
            if span.prefix == prefix:
                return span
        raise InvalidArgument("the key is in no period of the leaderboard")

    def window_of(self, period: bytes) -> int:
        """For a period's prefix without the leaderboard's."""
        return self.names.index("all") if period == ALL_TIME else period[0] - _FIRST_WINDOW

    def prefix_after(self, span: Span) -> bytes:
        """The next period's prefix, even if it is a season with no start yet. Empty if none."""
        if self.names[span.window] == "season":
            return span.prefix[:-4] + (int(span.id) + 1).to_bytes(4)
        following = self.after(span)
        return following.prefix if following else b""

    def _span(self, window: int, stretch: Stretch) -> Span:
        prefix = self.window_prefix(window)
        number = b"" if prefix.endswith(ALL_TIME) else stretch.number.to_bytes(PERIOD_BYTES - 1)
        return Span(
            window,
            prefix + number,
            self.windows[window].id_of(stretch.number),
            max(stretch.start_us, self.starts_us),
            min(stretch.end_us, self.ends_us),
        )

    def window_prefix(self, window: int) -> bytes:
        """An "all" that was removed and added again is numbered like any other window."""
        is_first_all = self.names[window] == "all" and self.names.index("all") == window
        return self.leaderboard + (ALL_TIME if is_first_all else bytes([window + _FIRST_WINDOW]))

    def opened_us(self, window: int) -> int:
        opened = self.timeline.opened_us
        return opened[window] if window < len(opened) else 0

    def first_ending_after(self, window: int, time_us: int) -> Span | None:
        return self.at(window, time_us) if time_us < self.ends_us else None

    def ending_after(self, time_us: int) -> Iterator[Span]:
        """The periods of all windows, in the order in which they become final."""

        def of_window(window: int) -> Iterator[Span]:
            span = self.first_ending_after(window, max(time_us, self.opened_us(window)))
            while span and span.end_us < NEVER_US:
                yield span
                span = self.after(span)

        return heapq.merge(*map(of_window, self.places), key=lambda span: span.order)

    def next_end_us(self, after_us: int) -> int:
        """The first end of `ending_after`, at a fraction of the cost."""
        end_us = NEVER_US
        for window in self.places:
            if (time_us := max(after_us, self.opened_us(window))) < self.ends_us:
                end_us = min(end_us, self._stretch_at(window, time_us).end_us, self.ends_us)
        return end_us

    @cached_property
    def late(self) -> Mapping[bytes, Late]:
        return {bytes.fromhex(late.prefix): late for late in self.timeline.late}

    @cached_property
    def reach(self) -> Reach:
        """The periods that moderation changes."""
        waiting = (p[LEADERBOARD_BYTES:] for p, late in self.late.items() if late.stage == WAITING)
        return Reach(self.timeline.frozen_us, tuple(waiting))

    @cached_property
    def gone(self) -> Ranges:
        """The keys of the periods that are archived or expired."""
        gone_us = self.timeline.gone_us
        # A late period is archived by itself, so that instant may not have reached it.
        ahead = (s for s in map(self.of, self.late) if s.end_us > gone_us and self.is_archived(s))
        return sorted(
            [*self._ranges(gone_us), *((s.prefix, s.prefix + b"\xff" * 4) for s in ahead)]
        )

    @cached_property
    def sealed(self) -> Ranges:
        """Of those that not even an amendment can change."""
        return self._ranges(max(self.timeline.sealed_us, self.timeline.expired_us))

    @cached_property
    def expired(self) -> Ranges:
        return self._ranges(self.timeline.expired_us)

    def _ranges(self, until_us: int) -> Ranges:
        """Has the removed windows too. Leaves out the late periods that are still in memory."""
        spans = map(self.of, sorted(self.late))
        spared = [s.prefix for s in spans if not (self.is_archived(s) or self.is_expired(s))]
        removed = map(self.window_prefix, set(range(len(self.names))) - set(self.places))
        ranges = [(start, start[:-1] + bytes([start[-1] + 1])) for start in removed]
        for window in self.places if until_us else ():
            start, kept = self.window_prefix(window), self.first_ending_after(window, until_us)
            end = kept.prefix if kept else start + b"\xff" * 4
            for prefix in spared:
                if start <= prefix < end:
                    ranges.append((start, prefix))
                    start = prefix + b"\xff" * 4
            ranges.append((start, max(start, end)))
        return sorted(ranges)

    def is_gone(self, key: bytes) -> bool:
        return is_within(self.gone, key)

    def is_final(self, span: Span) -> bool:
        if late := self.late.get(span.prefix):
            return late.stage in (FINAL, ARCHIVED)
        return span.end_us <= max(self.timeline.final_us, self.opened_us(span.window))

    def is_archived(self, span: Span) -> bool:
        late, timeline = self.late.get(span.prefix), self.timeline
        archived = late.stage == ARCHIVED if late else span.end_us <= timeline.archived_us
        oldest_us = max(self.opened_us(span.window), timeline.expired_us)
        return archived and span.end_us > oldest_us and span.window in self.places

    def name_of(self, span: Span) -> str:
        """As WINDOW/ID."""
        return f"{self.names[span.window]}/{span.id}"

    def is_expired(self, span: Span) -> bool:
        is_old = self.opened_us(span.window) < span.end_us <= self.timeline.expired_us
        return (is_old and self.is_final(span)) or span.window not in self.places

    def event_order(self, span: Span) -> tuple[int, int]:
        late = self.late.get(span.prefix)
        return (late.after_us, _MOST_PLACES + late.number) if late else span.order

    def finals_after(self, order: tuple[int, int]) -> Iterator[Span]:
        """The final periods, in the order in which they became so."""
        in_time = (s for s in self.ending_after(order[0] - 1) if s.prefix not in self.late)
        kept = (span for span in map(self.of, self.late) if span.window in self.places)
        late = sorted(filter(self.is_final, kept), key=self.event_order)
        spans = heapq.merge(takewhile(self.is_final, in_time), late, key=self.event_order)
        return (span for span in spans if self.event_order(span) > order)

    def describe(self, span: Span) -> Period:
        return Period(
            self.names[span.window],
            span.id,
            None if span.start_us == ALWAYS_US else from_us(span.start_us),
            None if span.end_us == NEVER_US else from_us(span.end_us),
            self.is_final(span),
            self.is_archived(span),
        )


def period_prefix(key: bytes) -> bytes:
    all_time = key[LEADERBOARD_BYTES : LEADERBOARD_BYTES + 1] == ALL_TIME
    return key[: LEADERBOARD_BYTES + (1 if all_time else PERIOD_BYTES)]


def split_periods(packed: bytes, count: int) -> tuple[bytes, ...]:
    """The first prefixes of periods, without the leaderboard's, that are packed end to end."""
    periods, start = [], 0
    for _ in range(count):
        end = start + (1 if packed[start] == ALL_TIME[0] else PERIOD_BYTES)
        periods.append(packed[start:end])
        start = end
    return tuple(periods)


def is_within(ranges: Ranges, key: bytes) -> bool:
    return any(start <= key < end for start, end in ranges)
