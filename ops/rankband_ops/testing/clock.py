"""A clock that stands still until it is set, and that processes share through a file."""

import mmap
from pathlib import Path

_BYTES = 8


class FileClock:
    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.truncate(_BYTES)
            self._time = memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("q")

    def __call__(self) -> int:
        """Microseconds since 1970."""
        return self._time[0]

    def set(self, time_us: int) -> None:
        self._time[0] = time_us
