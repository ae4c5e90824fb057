"""The in-sync set, and the rule that a record commits when all its members have stored it."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from rankband_node.storage.position import START


class Member(NamedTuple):
    """A replica is known by its log. A node with another log is another replica."""

    node: str
    log: str


def members(in_sync: Mapping[str, str]) -> frozenset[Member]:
    return frozenset(Member(*item) for item in in_sync.items())


def may_lead(me: Member, in_sync: Mapping[str, str]) -> bool:
    """Only an in-sync replica becomes primary. With an empty set, nothing has committed yet."""
    return not in_sync or me in members(in_sync)


class InSync:
    """A primary's account of its replicas, for one epoch.

    The invariant: whichever in-sync set etcd holds, now or after a write that is still on its
    way, each member of it is awaited. So each has every committed record, and may be elected.
    """

    def __init__(self, me: Member, in_sync: Iterable[Member], least: int, opening: int) -> None:
        """`opening` is the epoch's first position. The whole log commits with it, or none does."""
        self.confirmed = frozenset(in_sync)  # What etcd held after this primary's last success.
        self.committed = START
        self._me = me
        self._least = least
        self._opening = opening
        self._proposed: set[Member] = set()  # Members of any set that may have landed since.
        self._unsure = False
        self._joining: set[Member] = set()  # Awaited, and not yet proposed.
        self._stored: dict[Member, int] = {}
        self._logs = {me.node: me.log}  # The log that each node last said it has.
        self._troubled: set[str] = set()
        self._wanted: Collection[str] = ()
        self._is_steady = False  # Just `confirmed` is awaited, whatever records are stored.

    @property
    def awaited(self) -> frozenset[Member]:
        return self.confirmed | self._proposed | self._joining | {self._me}

    def place(self, nodes: Collection[str]) -> None:
        """The map wants the partition on these nodes, and they are not stopping."""
        self._wanted = nodes
        self._review()

    def require(self, least: int) -> None:
        """The cluster's number of replicas, and with it the smallest set, may have changed."""
        self._least = least
        self._review()

    def stored(self, member: Member, position: int) -> None:
        """The member's log matches the primary's up to `position`, durably."""
        self._stored[member] = position
        if self._is_steady and self._logs.get(member.node) == member.log:
            self._advance()
        else:
            self.identified(member)

    def identified(self, member: Member) -> None:
        self._logs[member.node] = member.log
        self._review()

    def kept_up(self, member: Member) -> None:
        """The member promptly stored all there was when it was last sent anything."""
        if member in self.confirmed and member.node not in self._troubled:
            return
        self._troubled.discard(member.node)
        if member not in self.awaited:
            self._joining.add(member)
        self._review()

    def faltered(self, node: str) -> None:
        """The node failed a call, or is slow to answer one."""
        self._troubled.add(node)
        self._review()

    def is_sound(self, member: Member) -> bool:
        has_its_log = self._logs.get(member.node, member.log) == member.log
        return member == self._me or (has_its_log and member.node not in self._troubled)

    def _is_welcome(self, member: Member) -> bool:
        return member == self._me or (self.is_sound(member) and member.node in self._wanted)

    def _review(self) -> None:
        self._joining = set(filter(self._is_welcome, self._joining))
        self._is_steady = False
        self._advance()

    def _advance(self) -> None:
        awaited = self.confirmed if self._is_steady else self.awaited
        reached = min([self._stored.get(member, START) for member in awaited])
        if len(self.confirmed) >= self._least and reached >= self._opening:
            self.committed = max(self.committed, reached)

    def next_set(self) -> frozenset[Member] | None:
        """The set to ask etcd for, if it should be asked."""
        if self._is_steady:
            return None
        complete = max(self.committed, self._opening)
        joined = {m for m in self._joining if self._stored.get(m, START) >= complete}
        chosen = {self._me, *filter(self._is_welcome, self.confirmed | self._proposed | joined)}
        # The set never shrinks below the minimum: a member stays until another can replace it.
        for member in sorted(self.confirmed, key=lambda m: (not self.is_sound(m), m)):
            if len(chosen) < self._least and all(member.node != other.node for other in chosen):
                chosen.add(member)
        if len(chosen) < self._least or (chosen == self.confirmed and not self._unsure):
            self._is_steady = self.awaited == self.confirmed and not self._joining
            return None
        return frozenset(chosen)

    def proposing(self, in_sync: frozenset[Member]) -> None:
        """Comes before the write to etcd, which may land however it seems to end."""
        self._proposed |= in_sync
        self._joining -= in_sync
        self._unsure, self._is_steady = True, False

    def accepted(self, in_sync: frozenset[Member]) -> None:
        """The compare-and-swap succeeded, so no earlier one can land any more."""
        self.confirmed, self._proposed, self._unsure = in_sync, set(), False
        self._review()

    def holdouts(self, position: int) -> list[str]:
        """The nodes that keep a position from committing."""
        return sorted({m.node for m in self.awaited if self._stored.get(m, START) < position})
