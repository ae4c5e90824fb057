"""What commands print: JSON for programs and tables for people."""

import base64
import json
import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankband import ChangedEntry, Entry, Page, Profile, Standing
    from rankband.model.scores import Score

Rows = Sequence[Mapping[str, object]]


def print_json(value: object) -> None:
    """One line of ASCII, which no terminal or locale can misread."""
    print(json.dumps(value))


def printable(text: str) -> str:
    r"""The text with whatever could steer a terminal, or hide in one, spelled as an escape.

    >>> print(printable("zoë\x1b[2J\u202e"))
    zoë\x1b[2J\u202e
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def show_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"


def print_table(rows: Rows, numbers: Collection[str] = ()) -> None:
    """The rows under their keys, with the columns in `numbers` aligned right.

    Nothing is wrapped or cut short, however narrow the terminal.
    """
    from rich.cells import cell_len

    columns = []
    for key in rows[0] if rows else ():
        cells = [key.upper().replace("_", " "), *(_cell(row[key]) for row in rows)]
        width = max(map(cell_len, cells))
        pad = str.rjust if key in numbers else str.ljust
        columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def without_empty_columns(rows: Rows) -> list[dict[str, object]]:
    filled = {key for row in rows for key, cell in row.items() if cell not in (None, (), [], {})}
    return [{key: cell for key, cell in row.items() if key in filled} for row in rows]


def complain(message: str) -> None:
    """One line on standard error."""
    print(f"rankband: {printable(message)}", file=sys.stderr)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return show_time(value)
    if isinstance(value, Mapping):
        return _cell([f"{key}={each}" for key, each in value.items()])
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value)) or "-"
    return "-" if value is None else printable(str(value))


def scope_cell(scope: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in scope.items()) or "everyone"


def score_text(score: "Score", unit: str | None) -> str:
    """For people. JSON has plain digits, whatever the unit."""
    from rankband.model.scores import format_score, format_seconds

    return format_seconds(score) if unit == "seconds" else format_score(score)


def entry_json(entry: "Entry | ChangedEntry") -> dict[str, object]:
    """Scores and subscores are strings, as JavaScript rounds numbers above 2^53."""
    from rankband.model.scores import format_score

    return {
        **({} if entry.rank is None else {"rank": entry.rank}),
        "player": entry.player,
        "score": format_score(entry.score),
        "subscores": list(map(format_score, entry.subscores)),
        "at": entry.at.isoformat(timespec="microseconds"),
    }


def standing_json(standing: "Standing") -> dict[str, object]:
    more = {"percentile": standing.percentile, "rank_error": standing.rank_error}
    return ranked_json(standing, standing) | more


def ranked_json(entry: "Entry", answer: "Page | Standing") -> dict[str, object]:
    return entry_json(entry) | {
        "tier": entry.tier,
        "zone": entry.zone,
        "profile": entry.profile and profile_json(entry.profile),
        "total": answer.total,
        "exact": answer.exact,
    }


def profile_json(profile: "Profile") -> dict[str, object]:
    """Its data is base64, as in events."""
    data = base64.b64encode(profile.data).decode() if profile.data else None
    return {"name": profile.name, "data": data}
