"""What callers pass in and get back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Literal, get_args, overload

from rankband.errors import Error
from rankband.model.leagues import Zone
from rankband.model.scores import Score, ScoreLike, Subscores

Ties = Literal["ordinal", "shared", "dense"]
Status = Literal["applied", "duplicate", "held", "rejected", "unknown"]
State = Literal["running", "done", "undoing", "undone", "dry run"]
Role = Literal["read", "submit", "moderate", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # Each may do all that those before it may.


@dataclass(slots=True)
class Submit:
    """One result of one player, for `submit_many`. The fields are the arguments of `submit`."""

    player: str
    score: ScoreLike
    _: KW_ONLY
    match_id: str | None = None
    at: datetime | None = None
    scope: Mapping[str, str] | None = None
    subscores: Sequence[ScoreLike] | None = None
    data: bytes | None = None
    windows: Sequence[str] | None = None
    signature: str | None = None
    skip_rules: bool = False


@dataclass(frozen=True, slots=True)
class Profile:
    """What a player shows on every leaderboard."""

    name: str | None = None
    data: bytes | None = None


@dataclass(slots=True)
class Entry:
    """A player's place on a board."""

    rank: int
    player: str
    score: Score
    subscores: Subscores
    at: datetime
    data: bytes | None  # None unless the read asked for data; then empty if there is none.
    tier: str | None = field(default=None, kw_only=True)  # The first that it qualifies for.
    zone: Zone | None = field(default=None, kw_only=True)  # Only on a league's board.
    # None unless the read asked for profiles, and the player has one.
    profile: Profile | None = field(default=None, kw_only=True)


@dataclass(slots=True)
class FriendEntry(Entry):
    """An entry whose `rank` is among friends."""

    board_rank: int


@dataclass(slots=True)
class Standing(Entry):
    """An entry, with the size of its board and the cut at which both were read."""

    total: int
    exact: bool
    cut: str
    rank_error: int = 0  # For an approximate rank, how far off it can be.
    _shared_rank: int = field(default=0, kw_only=True, repr=False)  # If `rank` is dense.

    @property
    def percentile(self) -> float:
        """The share of the board that is at the player's rank or worse: 100 for the leader."""
        return 100 * (self.total - (self._shared_rank or self.rank) + 1) / self.total


@dataclass(slots=True, kw_only=True)
class BoardStanding(Standing):
    """A standing that says which board it is on."""

    window: str
    period: str
    scope: dict[str, str]


@dataclass(slots=True)
class RankUpdate:
    """What a watched player's standing has become."""

    standing: Standing | None  # None while the player has no entry.
    moved: int  # Places gained since the last update; negative if lost, 0 if either had no entry.


@dataclass(frozen=True, slots=True)
class Period:
    """The stretch of time that a board covers."""

    window: str
    id: str  # Such as "2026-03-08", or "3" for a season.
    start: datetime | None  # None if it has no start,
    end: datetime | None  # or no end yet. The end is not included.
    final: bool  # Its boards no longer change.
    archived: bool


@dataclass(frozen=True, slots=True)
class Final:
    """The event that a period has become final."""

    id: str  # The same whenever it is read, and never used for another. Pass it on as `after`.
    period: Period
    cut: str  # This cut holds every submit of the period.


@dataclass(slots=True)
class BoardInfo:
    """A board that has entries."""

    window: str
    period: str
    scope: dict[str, str]
    total: int


class BoardList(list[BoardInfo]):
    def __init__(self, boards: Iterable[BoardInfo], next: str | None) -> None:
        super().__init__(boards)
        self.next = next  # For `boards(after=...)`; None at the end.


@dataclass(slots=True)
class Page(Sequence[Entry]):
    """Entries in rank order, all read at one cut."""

    entries: Sequence[Entry]
    total: int
    exact: bool
    cut: str
    next: str | None = None  # For `page(after=...)`; None at the end.
    previous: str | None = None  # For `page(before=...)`; None at the start.

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | Sequence[Entry]:
        return self.entries[index]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


@dataclass(slots=True)
class ChangedEntry:
    """An entry as it was before or after a submit."""

    player: str
    score: Score
    subscores: Subscores
    at: datetime
    rank: int | None = None  # Only from `submit(ranks=True)`.
    _mark: bytes = field(default=b"", repr=False, compare=False)


@dataclass(slots=True)
class Change:
    """What a submit did to the player's entry on one board."""

    window: str
    scope: dict[str, str]  # Empty on the board for everyone.
    old: ChangedEntry | None  # None if the player had no entry.
    new: ChangedEntry
    period: str = "all"
    _board: bytes = field(default=b"", repr=False, compare=False)


@dataclass(slots=True)
class Receipt:
    """What became of one submit."""

    status: Status
    improved: bool  # Did any of the player's entries change for the better?
    player: str
    match_id: str  # The caller's, or the one the client made. Send it again to retry safely.
    cut: str | None = None  # None unless the submit is known to have counted.
    error: Error | None = None  # Set if the status is "rejected" or "unknown".
    # Few callers look at the changes, so they stay encoded until one does.
    _changes: bytes | list[Change] = field(default=b"", repr=False, compare=False)
    _decode: Callable[[str, bytes], list[Change]] | None = field(
        default=None, repr=False, compare=False
    )
    missed: tuple[str, ...] = ()  # The windows that it was meant for and did not count in.

    # The rule that held or rejected it: the definition's, or "ban", "signature", "max_attempts"
    # or "erase".
    rule: str | None = None

    @property
    def changes(self) -> list[Change]:
        """One for each board on which the player's entry changed."""
        if isinstance(self._changes, bytes):
            self._changes = self._decode(self.player, self._changes) if self._decode else []
        return self._changes


@dataclass(slots=True)
class BandInfo:
    """One band's share of a board."""

    id: int
    entries: int
    nodes: list[str]  # The addresses of its replicas.
    best_score: Score | None  # None if the band holds none of the board's entries.
    worst_score: Score | None
    distribution: list[int]  # Its entries in up to 16 equal spans of score, the best first.
    held: bool  # Its start was set by hand, so the planner leaves that boundary alone.
    # The rest is about the whole band, with any other boards that it holds.
    writes: float  # Keys added or removed each second.
    reads: float  # Keys counted or returned each second, by all its replicas.
    lag: int  # Records that its slowest replica has yet to follow.


@dataclass(slots=True)
class Move:
    """What a rollback would do to one entry."""

    player: str
    window: str
    period: str
    scope: dict[str, str]
    rank: int  # The player's rank now.
    old_score: Score
    new_score: Score | None  # None if the player would leave the board.


@dataclass(slots=True)
class Rollback:
    id: str  # For `undo_rollback`. Empty for a dry run.
    state: State
    since: datetime
    until: datetime
    amend: bool
    by: str
    reason: str
    submits: int  # How many it has retracted, or would.
    refused: int  # Players left as they were, because a sum would have overflowed.
    # As WINDOW/ID, the final periods that those submits count in. Only `amend` changes them.
    final_periods: list[str]
    moves: list[Move]  # Only from a dry run: the first 1,000 that it finds.


@dataclass(frozen=True)
class TokenInfo:
    name: str
    role: Role
    leaderboards: tuple[str, ...]  # Empty if the token is not limited to some.
    created: datetime


@dataclass(frozen=True)
class NewToken(TokenInfo):
    secret: str = field(default="", repr=False)  # What a caller sends. It cannot be read again.
