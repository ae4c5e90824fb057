"""Room for more rows than memory holds."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rankband.errors import Error


@contextmanager
def scratch_database(purpose: str) -> Iterator[sqlite3.Connection]:
    """It spills to disk, and leaves nothing behind even if the process is killed."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.Error as error:
        raise Error(f"cannot {purpose} in the temporary folder (TMPDIR): {error}") from None
