"""Which time a node goes by. Readings go in and an offset comes out: no await, clock or disk.

A sample's times are offsets from this node's steady clock, so they stay true as time passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from statistics import median_low
from typing import NamedTuple

from rankband.errors import counted

SECOND_US = 10**6
TOLERANCE_US = 2 * SECOND_US  # Clocks that are this close agree.
PROBATION_US = 600 * SECOND_US  # How long a jump of most wall clocks must last to be believed.
_IN_STEP_US = SECOND_US // 10  # A node's time may be this far from that of the majority.
_SLEW = 200  # A small correction takes this many times its own length.


class Trust(IntEnum):
    UNKNOWN = 0  # The node's time is only a lower bound, so it assigns none.
    ASSUMED = 1  # The node has some evidence, but no majority. Any majority overrules it at once.
    CHECKED = 2


@dataclass(frozen=True)
class Anchor:
    """What a node stores, to know the time after a restart."""

    boot: str
    steady_us: int
    time_us: int
    wall_error_us: int  # How far the wall clock was ahead of that time.


def _recalled(anchor: Anchor, boot: str, steady_us: int, wall_us: int) -> int | None:
    """The time now, if the anchor can tell it better than the wall clock."""
    if boot and anchor.boot == boot and anchor.steady_us <= steady_us:
        return anchor.time_us + steady_us - anchor.steady_us

    def is_soon_after(time_us: int) -> bool:
        return 0 <= time_us - anchor.time_us <= PROBATION_US

    # After a reboot, a wall clock that was wrong may still be wrong by as much.
    corrected_us = wall_us - anchor.wall_error_us
    return corrected_us if is_soon_after(corrected_us) and not is_soon_after(wall_us) else None


class Sample(NamedTuple):
    """One node's clocks."""

    trust: Trust
    time: int
    wall: int
    guess: int | None  # The time by its own evidence alone. None if that contradicts itself.
    error: int = 0  # How far off the delay of the messages may have put these.


class _Jump(NamedTuple):
    since_us: int
    size_us: int


class Timekeeper:
    """The node's time is its steady clock plus `offset_us`.

    A method that takes `samples` gets this node's own first, and then those of the peers that
    answered. `nodes` also counts those that did not.
    """

    def __init__(self, boot: str, steady_us: int, wall_us: int, anchor: Anchor | None) -> None:
        self.trust = Trust.UNKNOWN
        self.offset_us = (anchor.time_us if anchor else 0) - steady_us
        self._carried: int | None = None  # An earlier time, carried on by the steady clock.
        self._leapt = False  # The steady clock has leapt since, so `_carried` needs a witness.
        self._jump: _Jump | None = None
        self._slewed_at_us = steady_us
        if anchor and (time_us := _recalled(anchor, boot, steady_us, wall_us)) is not None:
            self._carried = time_us - steady_us

    def own_sample(self, wall: int) -> Sample:
        if self.trust is Trust.CHECKED:
            return Sample(self.trust, self.offset_us, wall, self.offset_us)
        least = self.offset_us - TOLERANCE_US
        guesses = (each for each in (self._carried, wall) if each is not None and each >= least)
        return Sample(self.trust, self.offset_us, wall, next(guesses, None))

    def leap(self, by_us: int) -> None:
        """The steady clock has leapt. The node was suspended, or that clock is wrong too."""
        if self.trust:
            self._carried = self.offset_us
        self.trust, self._leapt, self._jump = Trust.UNKNOWN, True, None
        self.offset_us -= by_us

    def check(self, samples: Sequence[Sample], nodes: int) -> None:
        """Takes the time of peers that are checked, or else the one that a majority guesses."""
        if self.trust is Trust.CHECKED:
            return
        own = samples[0]
        start = own.wall if own.guess is None else own.guess
        found = [_gap(s.time, s.error, start) for s in samples if s.trust is Trust.CHECKED]
        guesses = [_gap(s.guess, s.error, start) for s in samples if s.guess is not None]
        if found := found or _agreeing(guesses, TOLERANCE_US, _majority(nodes)):
            self.trust, self.offset_us = Trust.CHECKED, start + median_low(found)

    def decide(self, steady_us: int, samples: Sequence[Sample], nodes: int) -> None:
        """Comes after each round of heartbeats."""
        self.check(samples, nodes)
        if not self.trust:
            self._assume(samples, nodes)
        if self.trust:
            self._follow(steady_us, [self.own_sample(samples[0].wall), *samples[1:]], nodes)
        self._slewed_at_us = steady_us

    def _assume(self, samples: Sequence[Sample], nodes: int) -> None:
        """Without a majority, a time needs a witness that bounds how wrong it can be."""
        guess = samples[0].guess
        assumed = [s.time for s in samples if s.trust]
        guesses = [s.guess for s in samples if s.guess is not None]
        if self._carried is not None and not self._leapt:
            time = self._carried
        elif assumed:
            time, self._carried = min(assumed), None
        elif near := _agreeing(guesses, PROBATION_US, max(2, (nodes + 1) // 2)):
            time, self._carried = min(near), None
        elif guess is not None and guess - self.offset_us <= PROBATION_US:
            time = self._carried = guess
        elif not guesses and len(samples) >= _majority(nodes):
            # Each wall clock is before a time that has already been, so go on from that time.
            time, self._carried = max(s.time for s in samples), None
        else:
            return
        self.trust, self.offset_us = Trust.ASSUMED, time

    def _follow(self, steady_us: int, samples: Sequence[Sample], nodes: int) -> None:
        majority, now = _majority(nodes), self.offset_us
        walls = [_gap(s.wall, s.error, now) for s in samples]
        times = [_gap(s.time, s.error, now) for s in samples if s.trust is Trust.CHECKED]
        by_walls, by_times = _called_for(walls, majority), _called_for(times, majority)
        backed = sum(abs(gap) <= TOLERANCE_US for gap in walls) >= majority
        if jumped := abs(by_walls) > TOLERANCE_US:
            last = self._jump
            goes_on = last and abs(by_walls - last.size_us) <= TOLERANCE_US
            self._jump = _Jump(last.since_us if last and goes_on else steady_us, by_walls)
            # A peer that already goes by the walls has believed them, or was never behind.
            shared = any(abs(gap - by_walls) <= TOLERANCE_US // 2 for gap in times)
            if shared or steady_us - self._jump.since_us >= PROBATION_US:
                self.trust, self.offset_us, self._jump = Trust.CHECKED, now + by_walls, None
                return
        elif backed or len(samples) == nodes:  # A lost heartbeat does not end a jump.
            self._jump = None
        if abs(by_times) > _IN_STEP_US and not (backed and abs(by_times) > TOLERANCE_US):
            self.offset_us += by_times
        elif not jumped and self.trust is Trust.CHECKED:
            most = max(steady_us - self._slewed_at_us, 0) // _SLEW
            self.offset_us += max(-most, min(by_walls, most))

    def trouble(self, steady_us: int, wall: int) -> str:
        """For the status, after the node's name."""
        gap = wall - self.offset_us
        if not self.trust:
            return (
                "it refuses writes, because no other node has confirmed its clock; "
                "bring nodes back, or correct their clocks"
            )
        if abs(gap) <= TOLERANCE_US:
            return "" if self.trust is Trust.CHECKED else "no majority has confirmed its clock"
        wrong = f"its clock is {span_text(gap)} {'ahead' if gap > 0 else 'behind'}, and is ignored"
        if not self._jump:
            return wrong
        left_us = max(self._jump.since_us + PROBATION_US - steady_us, SECOND_US)
        return f"{wrong}; unless the jump is corrected, it is believed in {span_text(left_us)}"


def span_text(span_us: int) -> str:
    """
    >>> span_text(-864_000_000_000), span_text(90_000_000)
    ('10 days', '90 seconds')
    """
    seconds = abs(span_us) / SECOND_US
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return counted(round(seconds / size), name)


def _majority(nodes: int) -> int:
    return nodes // 2 + 1


def _gap(time: int, error: int, start: int) -> int:
    """How far `time` is from `start` for certain."""
    gap = time - start
    return max(gap - error, 0) if gap > 0 else min(gap + error, 0)


def _called_for(gaps: Sequence[int], majority: int) -> int:
    """The furthest that a majority would all have the time move. No minority can add to it."""
    if len(gaps) < majority:
        return 0
    ordered = sorted(gaps)
    return max(ordered[-majority], 0) + min(ordered[majority - 1], 0)


def _agreeing(times: Sequence[int], within_us: int, least: int) -> list[int]:
    """The largest group of times that lie so close together, if it has `least` members."""
    groups = ([t for t in times if first <= t <= first + within_us] for first in sorted(times))
    largest = max(groups, key=len, default=[])
    return largest if len(largest) >= least else []
