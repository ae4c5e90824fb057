"""The pass over a file that comes before anything is written."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from rankband.errors import InvalidArgument
from rankband_ops.files.conventions import Ambiguous
from rankband_ops.files.fingerprints import Fingerprinter
from rankband_ops.files.progress import Progress
from rankband_ops.files.repeats import first_conflict
from rankband_ops.files.submits import Submits
from rankband_ops.files.table import BadRow, Block, Source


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
        self.fingerprinter: Fingerprinter | None = None
        # A repeated row adds to a sum, and on `latest` an undated one replaces a newer score.
        keep, columns = submits.definition.keep, submits.columns
        if keep == "sum" or (keep == "latest" and columns.at is None and columns.match_id is None):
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
        for block in submits.checked(source.blocks(submits.wanted, with_others=with_others)):
            self.rows += len(block.numbers) + len(block.bad)
            progress("Checking", self.rows, None)
            for row in block.bad:
                if isinstance(row.error, Ambiguous):
                    self.first_ambiguous = self.first_ambiguous or row
                else:
                    self.bad_rows += 1
                    self.first_bad = self.first_bad or row
            if self.fingerprinter:
                self.fingerprinter.see(block)
            yield block
