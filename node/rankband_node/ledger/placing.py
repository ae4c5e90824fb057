"""Which periods a submit counts in."""

from dataclasses import dataclass

from rankband.errors import quoted
from rankband.model.calendars import EARLIEST_US
from rankband.model.definition import Definition
from rankband.model.keys import decode_time, encode_time
from rankband.model.periods import ALWAYS_US, LEADERBOARD_BYTES, NEVER_US, Span
from rankband.model.times import from_us


@dataclass(frozen=True, eq=False)
class Placement:
    periods: tuple[bytes, ...] = ()  # Prefixes, without the leaderboard's.
    missed: int = 0  # A bit for each window whose period no longer takes submits.
    attempted: Span | None = None  # The period in which it uses up one of `max_attempts`.
    refusal: str = ""


def counting_window(definition: Definition) -> int:
    """The one whose periods `max_attempts` is about."""
    name = next((window for window in definition.windows if window != "all"), None)
    return definition.schedule.window_named(name)


class Placer:
    """Until a period closes. Most submits fall alike, so it first tries the last answer."""

    def __init__(self, definition: Definition, now_us: int) -> None:
        self._definition = definition
        self._schedule = schedule = definition.schedule
        closed_us = max(definition.timeline.closed_us, now_us - definition.grace_us)
        self._since_us, self._until_us = now_us, NEVER_US
        self._open_from_us = {}  # For each window, the start of its first open period.
        for window, name in zip(schedule.places, definition.windows, strict=True):
            first = schedule.first_ending_after(window, max(closed_us, schedule.opened_us(window)))
            start_us = first.start_us if first else NEVER_US
            if first:
                self._until_us = min(self._until_us, first.end_us + definition.grace_us)
            self._open_from_us[window] = (
                start_us if name in ("all", "season") else max(start_us, EARLIEST_US)
            )
        self._closed_us = closed_us
        self._counting = counting_window(definition)
        self._known: dict[tuple[object, ...], Placement] = {}
        self._last = b"", b"", b"", Placement()

    def holds_at(self, now_us: int) -> bool:
        return self._since_us <= now_us < self._until_us

    def place(self, time: bytes, wanted: bytes) -> Placement:
        """`wanted` has a bit for each window that the submit is limited to, or is empty."""
        start, end, last_wanted, placement = self._last
        if not (start <= time < end and wanted == last_wanted):
            start_us, end_us, placement = self._place(decode_time(time), wanted)
            self._last = encode_time(start_us), encode_time(end_us), wanted, placement
        return placement

    def _place(self, time_us: int, wanted: bytes) -> tuple[int, int, Placement]:
        """Also returns a stretch of time in which submits fall alike."""
        definition, schedule = self._definition, self._schedule
        name = f"leaderboard {quoted(definition.name)}"
        if time_us < schedule.starts_us:
            refusal = f"{name} does not start until {from_us(schedule.starts_us)}"
            return ALWAYS_US, schedule.starts_us, Placement(refusal=refusal)
        if time_us >= schedule.ends_us:
            refusal = f"{name} ended at {from_us(schedule.ends_us)}"
            return schedule.ends_us, NEVER_US, Placement(refusal=refusal)
        start_us, end_us, missed, spans = schedule.starts_us, schedule.ends_us, 0, []
        for window, open_from_us in self._open_from_us.items():
            if wanted and not wanted[0] & schedule.bit_of(window):
                continue
            if time_us < open_from_us:
                missed |= schedule.bit_of(window)
                end_us = min(end_us, open_from_us)
            else:
                holding = schedule.holding(window, time_us)
                since_us = max(self._closed_us, schedule.opened_us(window))
                spans += [span for span in holding if span.end_us > since_us]
                start_us = max(start_us, schedule.current_from_us(holding[0]))
                end_us = min(end_us, holding[0].end_us)
        refusal = ""
        if not spans:
            refusal = f"every period of {name} that holds its time has closed"
        elif definition.max_attempts and missed & schedule.bit_of(self._counting):
            counting = quoted(definition.schedule.names[self._counting])
            refusal = f"{name} counts max_attempts in window {counting}, whose period has closed"
        if refusal:
            return start_us, end_us, Placement(refusal=f"the submit is too late: {refusal}")
        periods = tuple(span.prefix[LEADERBOARD_BYTES:] for span in spans)
        attempted = next((span for span in spans if span.window == self._counting), None)
        placement = Placement(periods, missed, attempted if definition.max_attempts else None)
        return start_us, end_us, self._known.setdefault((periods, missed), placement)
