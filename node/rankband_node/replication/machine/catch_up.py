"""Bringing a follower's log in line with the primary's: by records, or by a copy of the ledger."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Protocol

from rankband_node.replication.machine.in_sync import InSync, Member
from rankband_node.replication.machine.leadership import Deposed
from rankband_node.storage.position import index_of


class RecordsMissing(Exception):
    """An in-sync follower has a committed record that this primary's log lacks."""


class Log(Protocol):
    @property
    def last(self) -> int: ...
    def holds(self, position: int) -> bool: ...

    def latest_within(self, position: int) -> int | None: ...


class Fit(Enum):
    """How a primary's records fit a follower's log."""

    FOLLOW = auto()  # Cut off what the log has after the records it shares, and append the rest.
    DIFFER = auto()  # The log does not hold the position that they follow.
    DIVERGE = auto()  # The records contradict a record that is committed here.
    FENCE = auto()  # The log has heard of a later epoch.


def is_fenced(epoch: int, promised: int) -> bool:
    """A replica that has heard of an epoch takes nothing from the primary of an earlier one."""
    return epoch < promised


def fit(log: Log, committed: int, previous: int, positions: Sequence[int]) -> tuple[Fit, int]:
    """Also returns how many of the records the log already has.

    Two logs that hold one position are alike up to it, because only one primary writes an epoch.
    """
    if not log.holds(previous):
        contradicts = index_of(previous) <= index_of(committed) and previous > committed
        return Fit.DIVERGE if contradicts else Fit.DIFFER, 0
    shared = next((n for n, p in enumerate(positions) if not log.holds(p)), len(positions))
    if shared < len(positions) and index_of(positions[shared]) <= index_of(committed):
        return Fit.DIVERGE, shared
    return Fit.FOLLOW, shared


class Progress:
    """A primary's account of one follower."""

    def __init__(self, log: Log, in_sync: InSync) -> None:
        self.previous = log.last  # Where the follower's log is thought to match the primary's.
        self.told = 0  # The commit that the follower knows of.
        self._log = log
        self._in_sync = in_sync

    def is_behind(self, announced: int) -> bool:
        return self.previous != self._log.last or self.told < announced

    def matched(self, member: Member, position: int, told: int, *, has_kept_up: bool) -> None:
        """`has_kept_up` if the follower promptly stored all that there was."""
        self.previous, self.told = position, told
        self._in_sync.stored(member, position)
        if has_kept_up:
            self._in_sync.kept_up(member)

    def refused(self, member: Member, how: Fit, asked: int, hint: int) -> bool:
        """The follower took nothing after `asked`, and its log may match up to `hint`.

        True if only a copy of the ledger can bring it up to date. Then set `previous` afterwards.
        """
        if how is Fit.FENCE:
            raise Deposed
        self._in_sync.identified(member)
        if how is Fit.DIVERGE and member in self._in_sync.confirmed:
            raise RecordsMissing
        earlier = self._log.latest_within(hint)
        if how is Fit.DIFFER and earlier is not None and self.previous != earlier < asked:
            self.previous = earlier
            return False
        self._in_sync.faltered(member.node)
        return True
