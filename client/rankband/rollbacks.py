"""Rollbacks: retractions in bulk."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from rankband import limits
from rankband.calendars import EARLIEST_US, LATEST_US
from rankband.checks import check_choice, check_whole
from rankband.errors import InvalidArgument
from rankband.scores import HIGHEST_STEPS, LOWEST_STEPS, Score
from rankband.text import check_reason, encode_text

State = Literal["running", "done", "undoing", "undone", "dry run"]


@dataclass(frozen=True)
class RollbackJob:
    """As it is kept in the map's store, so that any coordinator can go on with it."""

    id: str
    leaderboard: int
    since_us: int  # Submits received from this time,
    until_us: int  # and before this one.
    players: Sequence[str] | None = None
    match_id: str | None = None
    scope: Mapping[str, str] = field(default_factory=dict)
    min_steps: int | None = None
    max_steps: int | None = None
    amend: bool = False
    by: str = ""
    reason: str = ""
    state: State = "running"
    time_us: int = 0
    submits: int = 0
    refused: int = 0
    oldest_us: int = 0  # When the first of its submits was received.
    final_periods: Sequence[str] = ()

    def checked(self) -> Self:
        """For a job that a client asks for."""
        bounds = (self.since_us, self.until_us, self.min_steps or 0, self.max_steps or 0)
        for number in (self.leaderboard, *bounds):
            check_whole("a rollback's bound", number, LOWEST_STEPS, HIGHEST_STEPS)
        check_choice("a rollback's state", self.state, ("running", "dry run"))
        if len(self.players or ()) > limits.ROLLBACK_PLAYERS:
            raise InvalidArgument(f"a rollback names at most {limits.ROLLBACK_PLAYERS:,} players")
        check_whole("the number of scope keys", len(self.scope), 0, limits.SCOPE_KEYS)
        scope = *self.scope, *self.scope.values()
        for text in (self.id, *(self.players or ()), self.match_id or "-", *scope):
            encode_text(text, "a rollback's text")
        for time_us in (self.since_us, self.until_us):
            if not EARLIEST_US <= time_us < LATEST_US:
                raise InvalidArgument("since and until must be in the years 1970 to 7999")
        check_reason(self.reason)
        return self

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        return cls(**value)


@dataclass(slots=True)
class Move:
    """What a rollback would do to one entry."""

    player: str
    window: str
    period: str
    scope: dict[str, str]
    rank: int  # Her rank now.
    old_score: Score
    new_score: Score | None  # None if she would leave the board.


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
