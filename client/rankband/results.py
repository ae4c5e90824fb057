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
    """One result of one player, for `submit_many`. The fields are the arguments of `submit`.

    `player`: the player's id.
    `score`: an `int`, a `Decimal`, a `float` or text.
    `match_id`: makes a retry safe. By default the client makes one.
    `at`: when it was played, by default the cluster's time.
    `scope`: the values of scope keys, such as {"region": "eu"}.
    `subscores`: one for each of the leaderboard's further tie-breaks.
    `data`: up to 1 KiB that is kept with the entry.
    `windows`: the only windows that it is to count in.
    `signature`: what `sign` gives, for a leaderboard that is `signed`.
    `skip_rules`: passes over the rules and the signature. It needs the role admin.
    """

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
    """What a player shows on every leaderboard.

    `name`: the display name.
    `data`: up to 1 KiB, such as an avatar's id.
    """

    name: str | None = None
    data: bytes | None = None


@dataclass(slots=True)
class Entry:
    """A player's place on a board.

    `rank`: 1 for the best.
    `player`: the id of the player, or of the team.
    `score`: an `int`, a `Decimal` or a `float`, as the leaderboard's `decimals` say.
    `subscores`: the further tie-breaks, in order.
    `at`: when the score was reached.
    `data`: None unless the read asked for data; then empty if there is none.
    `tier`: the first of the leaderboard's tiers that it qualifies for.
    `zone`: "up", "stay" or "down" on a league's board, and otherwise None.
    `profile`: None unless the read asked for profiles, and the player has one.
    """

    rank: int
    player: str
    score: Score
    subscores: Subscores
    at: datetime
    data: bytes | None
    tier: str | None = field(default=None, kw_only=True)
    zone: Zone | None = field(default=None, kw_only=True)
    profile: Profile | None = field(default=None, kw_only=True)


@dataclass(slots=True)
class FriendEntry(Entry):
    """An entry whose `rank` is among friends.

    `board_rank`: its rank on the whole board.
    """

    board_rank: int


@dataclass(slots=True)
class Standing(Entry):
    """An entry, with the size of its board and the cut at which both were read.

    `total`: how many entries the board has.
    `exact`: False for an approximate rank, and during some failures.
    `cut`: pass it as `min_cut` to get answers that are no older.
    `rank_error`: for an approximate rank, how far off it can be.
    """

    total: int
    exact: bool
    cut: str
    rank_error: int = 0
    _shared_rank: int = field(default=0, kw_only=True, repr=False)  # If `rank` is dense.

    @property
    def percentile(self) -> float:
        """The share of the board that is at the player's rank or worse: 100 for the leader."""
        return 100 * (self.total - (self._shared_rank or self.rank) + 1) / self.total


@dataclass(slots=True, kw_only=True)
class BoardStanding(Standing):
    """A standing that says which board it is on.

    `window`: the window's name.
    `period`: the period's id.
    `scope`: empty on the board for everyone.
    """

    window: str
    period: str
    scope: dict[str, str]


@dataclass(slots=True)
class RankUpdate:
    """What a watched player's standing has become.

    `standing`: None while the player has no entry.
    `moved`: places gained since the last update; negative if lost, 0 if either had no entry.
    """

    standing: Standing | None
    moved: int


@dataclass(frozen=True, slots=True)
class Period:
    """The stretch of time that a board covers.

    `window`: the window's name.
    `id`: such as "2026-03-08", or "3" for a season.
    `start`: None if it has no start.
    `end`: the first instant after it. None if it has no end yet.
    `final`: its boards no longer change.
    `archived`: its boards are read from the archive.
    """

    window: str
    id: str
    start: datetime | None
    end: datetime | None
    final: bool
    archived: bool


@dataclass(frozen=True, slots=True)
class Final:
    """The event that a period has become final.

    `id`: the same whenever it is read, and never used for another. Pass it on as `after`.
    `period`: the one that has become final.
    `cut`: this cut holds every submit of the period.
    """

    id: str
    period: Period
    cut: str


@dataclass(slots=True)
class BoardInfo:
    """A board that has entries.

    `window`: the window's name.
    `period`: the period's id.
    `scope`: empty for the board for everyone.
    `total`: how many entries it has.
    """

    window: str
    period: str
    scope: dict[str, str]
    total: int


class BoardList(list[BoardInfo]):
    """A list of `BoardInfo`.

    `next`: for `boards(after=...)`; None at the end.
    """

    def __init__(self, boards: Iterable[BoardInfo], next: str | None) -> None:
        super().__init__(boards)
        self.next = next


@dataclass(slots=True)
class Page(Sequence[Entry]):
    """Entries in rank order, all read at one cut. It is itself a sequence of them.

    `entries`: the best first.
    `total`: how many entries the board has.
    `exact`: False if a failure has kept some change from the answer.
    `cut`: pass it as `min_cut` to get answers that are no older.
    `next`: for `page(after=...)`; None at the end.
    `previous`: for `page(before=...)`; None at the start.
    """

    entries: Sequence[Entry]
    total: int
    exact: bool
    cut: str
    next: str | None = None
    previous: str | None = None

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
    """An entry as it was before or after a submit.

    `player`, `score`, `subscores`, `at`: as in `Entry`.
    `rank`: None unless the submit had `ranks=True`.
    """

    player: str
    score: Score
    subscores: Subscores
    at: datetime
    rank: int | None = None
    _mark: bytes = field(default=b"", repr=False, compare=False)


@dataclass(slots=True)
class Change:
    """What a submit did to the player's entry on one board.

    `window`: the window's name.
    `scope`: empty on the board for everyone.
    `old`: None if the player had no entry.
    `new`: the entry as it is now.
    `period`: the period's id.
    """

    window: str
    scope: dict[str, str]
    old: ChangedEntry | None
    new: ChangedEntry
    period: str = "all"
    _board: bytes = field(default=b"", repr=False, compare=False)


@dataclass(slots=True)
class Receipt:
    """What became of one submit.

    `status`: "applied", "duplicate", "held", "rejected", or "unknown" if no answer came in time.
    `improved`: whether any of the player's entries changed for the better.
    `player`: the player's id.
    `match_id`: the caller's, or the one that the client made. Send it again to retry safely.
    `cut`: None unless the submit is known to have counted.
    `error`: set if the status is "rejected" or "unknown".
    `missed`: the windows that it was meant for and did not count in.
    `rule`: the rule that held or rejected it: the definition's, or "ban", "signature",
        "max_attempts" or "erase".
    """

    status: Status
    improved: bool
    player: str
    match_id: str
    cut: str | None = None
    error: Error | None = None
    # Few callers look at the changes, so they stay encoded until one does.
    _changes: bytes | list[Change] = field(default=b"", repr=False, compare=False)
    _decode: Callable[[str, bytes], list[Change]] | None = field(
        default=None, repr=False, compare=False
    )
    missed: tuple[str, ...] = ()
    rule: str | None = None

    @property
    def changes(self) -> list[Change]:
        """One for each board on which the player's entry changed."""
        if isinstance(self._changes, bytes):
            self._changes = self._decode(self.player, self._changes) if self._decode else []
        return self._changes


@dataclass(slots=True)
class BandInfo:
    """One band's share of a board.

    `id`: the band's number.
    `entries`: how many of the board's entries it holds.
    `nodes`: the addresses of its replicas.
    `best_score`, `worst_score`: None if it holds none of them.
    `distribution`: its entries in up to 16 equal spans of score, the best first.
    `held`: its start was set by hand, so the planner leaves that boundary alone.
    `writes`: keys added or removed each second, on any board that the band holds.
    `reads`: keys counted or returned each second, likewise, by all its replicas.
    `lag`: log records that its slowest replica has yet to follow.
    """

    id: int
    entries: int
    nodes: list[str]
    best_score: Score | None
    worst_score: Score | None
    distribution: list[int]
    held: bool
    writes: float
    reads: float
    lag: int


@dataclass(slots=True)
class Move:
    """What a rollback would do to one entry.

    `player`: the player's id.
    `window`, `period`, `scope`: which board the entry is on.
    `rank`, `old_score`: the entry as it is now.
    `new_score`: None if the player would leave the board.
    """

    player: str
    window: str
    period: str
    scope: dict[str, str]
    rank: int
    old_score: Score
    new_score: Score | None


@dataclass(slots=True)
class Rollback:
    """The retraction of many submits at once.

    `id`: for `undo_rollback`. Empty for a dry run.
    `state`: "running", "done", "undoing", "undone" or "dry run".
    `since`, `until`: it takes the submits received from the first to before the second.
    `amend`: whether it also changes final periods.
    `by`, `reason`: the name of the token that last asked, and why.
    `submits`: how many it has retracted, or would.
    `refused`: players left as they were, because a sum would have overflowed or they were merged.
    `final_periods`: as WINDOW/ID, the final periods that those submits count in.
    `moves`: only from a dry run: the first 1,000 that it finds.
    """

    id: str
    state: State
    since: datetime
    until: datetime
    amend: bool
    by: str
    reason: str
    submits: int
    refused: int
    final_periods: list[str]
    moves: list[Move]


@dataclass(frozen=True)
class TokenInfo:
    """An access token, without its secret.

    `name`: who or what uses it.
    `role`: "read", "submit", "moderate" or "admin".
    `leaderboards`: empty if the token is not limited to some.
    `created`: when it was made.
    `expires`: when it stops working. None if it does not.
    `rate`: the most rows a second that it may ask of each node. None for any number.
    """

    name: str
    role: Role
    leaderboards: tuple[str, ...]
    created: datetime
    expires: datetime | None = field(default=None, kw_only=True)
    rate: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class NewToken(TokenInfo):
    """A token that has just been made.

    `secret`: what a caller sends. It cannot be read again.
    """

    secret: str = field(default="", repr=False)
