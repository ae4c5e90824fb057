"""Entries as JSON values and as tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rankband_ops.command.output import complain, print_json, print_table, without_empty_columns

if TYPE_CHECKING:
    from rankband import ChangedEntry, Entry, Page, Standing

INEXACT = "a band is behind, so these ranks may not be exact"


def entry_json(entry: "Entry | ChangedEntry") -> dict[str, object]:
    """Scores and subscores are strings, as JavaScript rounds numbers above 2^53."""
    from rankband.scores import format_score

    return {
        **({} if entry.rank is None else {"rank": entry.rank}),
        "player": entry.player,
        "score": format_score(entry.score),
        "subscores": [str(subscore) for subscore in entry.subscores],
        "at": entry.at.isoformat(timespec="microseconds"),
    }


def standing_json(standing: "Standing") -> dict[str, object]:
    more = {"percentile": standing.percentile, "rank_error": standing.rank_error}
    return _ranked_json(standing, standing) | more


def entry_rows(entries: Sequence["Entry"]) -> list[dict[str, object]]:
    """For a table, without the columns that no entry fills."""
    rows = [entry_json(entry) | {"at": entry.at, "tier": entry.tier} for entry in entries]
    return without_empty_columns(rows)


def print_entries(entries: Sequence["Entry"], answer: "Page | Standing", as_json: bool) -> None:
    from rankband.errors import counted

    if as_json:
        print_json([_ranked_json(entry, answer) for entry in entries])
        return
    print_table(entry_rows(entries), numbers={"rank", "score"})
    print(f"{counted(answer.total, 'entry', 'entries')} on the board")
    if not answer.exact and not getattr(answer, "rank_error", 0):
        complain(INEXACT)


def _ranked_json(entry: "Entry", answer: "Page | Standing") -> dict[str, object]:
    return entry_json(entry) | {"tier": entry.tier, "total": answer.total, "exact": answer.exact}
