"""The pass over a file that comes before anything is written."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain

from rankband.errors import Conflict, Error, InvalidArgument, quoted
from rankband_ops.transfer.fingerprints import Fingerprinter
from rankband_ops.transfer.progress import Progress
from rankband_ops.transfer.submits import Submits
from rankband_ops.transfer.table import Ambiguous, BadRow, Block, Source

# Beside min(), SQLite takes a bare column from the row that has the minimum.
_FIRST_CONFLICT = """
    SELECT later.number, first.number, player, match_id
    FROM submits AS later JOIN (
        SELECT player, match_id, min(number) AS number, result FROM submits
        GROUP BY player, match_id HAVING count(*) > 1
    ) AS first USING (player, match_id)
    WHERE later.result != first.result ORDER BY later.number LIMIT 1
"""


@contextmanager
def scratch_database(purpose: str) -> Iterator[sqlite3.Connection]:
    """Room for more rows than memory holds. Even a process that is killed leaves nothing behind."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.Error as error:
        raise Error(f"cannot {purpose} in the temporary folder (TMPDIR): {error}") from None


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


def check(source: Source, submits: Submits, progress: Progress, *, allow_bad_rows: bool) -> "Pass":
    """Settles the file's conventions and returns what it holds, or raises what is wrong."""
    found = Pass(source, submits, progress, allow_bad_rows)
    if any(convention.settled_late for convention in submits.conventions):
        found = Pass(source, submits, progress, allow_bad_rows)
    if found.first_ambiguous:
        raise InvalidArgument(f"{source.describe(found.first_ambiguous)}. Nothing was imported")
    if found.first_bad and not allow_bad_rows:
        which = f"these {found.bad_rows:,} bad rows" if found.bad_rows > 1 else "the row"
        raise InvalidArgument(
            f"{source.describe(found.first_bad)}. Nothing was imported: mend {which}, or pass "
            "--skip-bad-rows"
        )
    return found


class Pass:
    """What one reading of the whole file finds."""

    def __init__(
        self, source: Source, submits: Submits, progress: Progress, allow_bad_rows: bool
    ) -> None:
        self.rows = self.bad_rows = 0
        self.first_bad: BadRow | None = None
        self.first_ambiguous: BadRow | None = None
        self.first_player: str | None = None
        self.fingerprinter: Fingerprinter | None = None
        # A repeated row adds to a sum, and on `latest` an undated one replaces a newer score.
        definition, columns = submits.definition, submits.columns
        is_undated = columns.at is None and columns.match_id is None
        if definition.adds_up or (definition.keep == "latest" and is_undated):
            self.fingerprinter = Fingerprinter(columns, with_times=source.has_own_times)
        blocks = self._blocks(source, submits, progress)
        # Where bad rows are allowed, it is enough that the cluster refuses a conflict.
        if allow_bad_rows or submits.columns.match_id is None:
            deque(blocks, maxlen=0)
        else:
            conflict = first_conflict(chain.from_iterable(map(submits.results, blocks)))
            self.first_bad = self.first_bad or conflict

    def _blocks(self, source: Source, submits: Submits, progress: Progress) -> Iterator[Block]:
        with_others = bool(self.fingerprinter) and submits.columns.match_id is None
        # Names are among the others, so that a file has the same rows with and without --name.
        others_after = submits.submit_columns if with_others else None
        for block in submits.checked(source.blocks(submits.wanted, others_after=others_after)):
            self.rows += len(block.numbers) + len(block.bad)
            progress("Checking", self.rows, None)
            for row in block.bad:
                if isinstance(row.error, Ambiguous):
                    self.first_ambiguous = self.first_ambiguous or row
                else:
                    self.bad_rows += 1
                    self.first_bad = self.first_bad or row
            self.first_player = self.first_player or next(iter(block.columns[0]), None)
            if self.fingerprinter:
                self.fingerprinter.see(block)
            yield block
