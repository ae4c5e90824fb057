"""The options of a leaderboard that cannot be combined."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rankband.errors import quoted
from rankband.model.calendars import rolling_days
from rankband.model.leagues import LEAGUE
from rankband.model.scores import FLOAT

if TYPE_CHECKING:
    from rankband.model.definition import Definition

# A leaderboard of teams takes no submits, so these have nothing to act on.
_ABOUT_SUBMITS = ("scopes", "max_attempts", "rules", "signed", "inactive_after", "leagues")


def clashes(definition: "Definition") -> Iterator[tuple[str, str, str]]:
    """For each, the two options and the reason."""
    d, is_float = definition, definition.decimals == FLOAT
    if is_float and d.adds_up:
        yield "decimals='float'", f"keep={d.keep!r}", "a sum of floats is not exact"
    counting = next((window for window in d.windows if window != "all"), "")
    if d.max_attempts and rolling_days(counting):
        yield "max_attempts", f"the window {counting!r}", "its periods overlap"
    if (
        (d.follow or d.leagues)
        and not d.everyone
        and any(r.test == "outlier>" for r in d.fair_play)
    ):
        own = "follow" if d.follow else "leagues"
        why = "a submit need not name a board to be compared with"
        yield f"{own} with everyone=False", "a rule about outliers", why
    if d.teams:
        if is_float and d.teams.counted != 1:
            yield "decimals='float'", f"combine={d.teams.combine!r}", "a sum of floats is not exact"
        if d.keep != "best":
            yield "teams", "keep", "combine says what a team's entry is made of"
        for option in (option for option in _ABOUT_SUBMITS if getattr(d, option)):
            yield "teams", option, "a leaderboard of teams takes no submits"
    if d.leagues:
        if len(d.windows) > 1 or not counting or rolling_days(counting):
            why = "leagues need one window whose periods follow each other, such as 'weekly'"
            yield "leagues", f"windows={quoted(list(d.windows))}", why
        if d.grace_us:
            yield "leagues", f"grace={d.grace!r}", "a league closes when the next one opens"
        if any(LEAGUE in scope.split("+") for scope in d.scopes):
            yield "leagues", f"a scope with the key {LEAGUE!r}", "leagues use that key themselves"
