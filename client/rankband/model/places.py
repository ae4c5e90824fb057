"""Keys name a window or a scope by its place in a list, so a removed one keeps its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rankband import limits
from rankband.errors import InvalidArgument, quoted

Gaps = tuple[tuple[int, str], ...]  # In order: each removed one's place, and its name.


@dataclass(frozen=True)
class Removed:
    windows: Gaps = ()
    scopes: Gaps = ()
    # Keys that went with their scopes. Players still have values for them.
    follow: tuple[str, ...] = ()


def with_gaps(names: Sequence[str], gaps: Gaps) -> tuple[str, ...]:
    """
    >>> with_gaps(["daily", "all"], ((0, "hourly"), (2, "weekly")))
    ('hourly', 'daily', 'weekly', 'all')
    """
    placed = list(names)
    for place, name in gaps:
        placed.insert(place, name)
    return tuple(placed)


def _widened(placed: Sequence[str], gaps: Gaps, removed: Sequence[str]) -> Gaps:
    """The gaps once these names are removed too."""
    more = {(place, name) for place, name in enumerate(placed) if name in removed}
    return tuple(sorted({*gaps, *more}))


def relisted(
    names: tuple[str, ...],
    placed: Sequence[str],
    gaps: Gaps,
    changes: dict[str, Any],
    option: str,
    meaning: Callable[[str], object],
) -> tuple[tuple[str, ...], Gaps]:
    """Windows or scopes after an update. It takes their removals out of `changes`.

    Removing one again changes nothing, so that the call can be repeated.
    """
    given = {meaning(name): name for name in changes.get(option, ())}
    dropped = {meaning(name): name for name in changes.pop(f"remove_{option}", ())}
    for meant, name in dropped.items():
        if meant in given:
            raise InvalidArgument(f"{quoted(name)} is in both {option} and remove_{option}")
        if meant not in map(meaning, (*names, *dict(gaps).values())):
            raise InvalidArgument(f"remove_{option} names {quoted(name)}, which is not in {option}")
    gaps = _widened(placed, gaps, [name for name in names if meaning(name) in dropped])
    if len(gaps) > limits.REMOVED:
        raise InvalidArgument(f"a leaderboard can lose at most {limits.REMOVED} {option}")
    kept = [name for name in names if meaning(name) not in dropped]
    return (*kept, *(n for meant, n in given.items() if meant not in map(meaning, kept))), gaps
