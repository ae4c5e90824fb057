"""Entries as JSON values."""

from rankband import ChangedEntry, Entry
from rankband.scores import format_score


def entry_json(entry: Entry | ChangedEntry) -> dict[str, object]:
    """Scores and subscores are strings, as JavaScript rounds numbers above 2^53."""
    return {
        **({} if entry.rank is None else {"rank": entry.rank}),
        "player": entry.player,
        "score": format_score(entry.score),
        "subscores": [str(subscore) for subscore in entry.subscores],
        "at": entry.at.isoformat(timespec="microseconds"),
    }
