"""The option `teams`: a leaderboard whose entries are worked out from another's."""

from dataclasses import dataclass

from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import encode_text
from rankband.model.scores import best_count

# The options that a leaderboard of teams takes from its source.
INHERITED = (
    *("order", "decimals", "unit", "subscores", "subscore_decimals"),
    *("windows", "timezone", "reset_at", "week_start", "grace", "starts", "ends"),
)


@dataclass(frozen=True)
class Teams:
    """The option `teams`: a leaderboard whose entries are made of those of another.

    `of`: the name of that other leaderboard.
    `by`: its scope whose values are the teams.
    `combine`: a team's score is the "sum" of its members' entries, the "best" of them, or the sum
        of the best few, as in "best 5".
    """

    of: str
    by: str
    combine: str = "sum"

    def __post_init__(self) -> None:
        encode_text(self.of, "the leaderboard that teams are of")
        if b"+" in encode_text(self.by, "the scope that teams go by"):
            raise InvalidArgument(f"teams go by a scope of one key, not {quoted(self.by)}")
        _ = self.counted

    @property
    def counted(self) -> int:
        """How many of a team's best entries count, or 0 for all."""
        if self.combine in ("sum", "best"):
            return int(self.combine == "best")
        return best_count(self.combine, "combine", "'sum', 'best'")
