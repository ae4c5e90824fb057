"""Finds a match id that a file uses twice for different results."""

from collections.abc import Iterable

from rankband.errors import Conflict, quoted
from rankband_ops.files.scratch import scratch_database
from rankband_ops.files.table import BadRow

# Beside min(), SQLite takes a bare column from the row that has the minimum.
_FIRST_CONFLICT = """
    SELECT later.number, first.number, player, match_id
    FROM submits AS later JOIN (
        SELECT player, match_id, min(number) AS number, result FROM submits
        GROUP BY player, match_id HAVING count(*) > 1
    ) AS first USING (player, match_id)
    WHERE later.result != first.result ORDER BY later.number LIMIT 1
"""


def first_conflict(values: Iterable[tuple[int, str, str, str]]) -> BadRow | None:
    """Takes each row's number, player, match id and result."""
    with scratch_database("compare match ids") as database:
        database.execute("CREATE TABLE submits (number, player, match_id, result)")
        database.executemany("INSERT INTO submits VALUES (?, ?, ?, ?)", values)
        found = database.execute(_FIRST_CONFLICT).fetchone()
    if found is None:
        return None
    number, first, player, match_id = found
    return BadRow(
        number,
        Conflict(
            f"match id {quoted(match_id)} of player {quoted(player)} is also in row {first}, with "
            "another score, subscores or scope"
        ),
    )
