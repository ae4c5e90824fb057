"""Where a benchmark runs, and what Linux says that its processes use."""

import asyncio
import contextlib
import gc
import json
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from rankband import Error
from rankband_ops.local_cluster import LocalCluster
from rankband_ops.processes import Child

JsonFile = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Also write the figures here.")
]

_QUIET_SHARE = 0.1  # Of a core.
_QUIET_SECONDS = 0.3
_MOST_LOOKS = 100


def run(main: Callable[..., None]) -> None:
    """Runs a benchmark as a command, which stops its servers however it ends."""
    gc.freeze()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        typer.run(main)
    except Error as error:
        sys.exit(f"benchmark: {error}")


def write_json(file: Path | None, figures: object) -> None:
    if file:
        file.write_text(json.dumps(figures, indent=2) + "\n")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Under the current folder, as the system's is often in memory, where fsync is free."""
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as folder:
        yield Path(folder).resolve()


@contextlib.contextmanager
def cluster_of(nodes: int, replicas: int | None = None) -> Iterator[LocalCluster]:
    with scratch_folder() as folder, LocalCluster(nodes, folder, replicas=replicas) as cluster:
        yield cluster


def cpu_seconds(children: Iterable[Child]) -> float:
    """User and system time of all their threads."""
    # The clock that clock_getcpuclockid(3) gives for a process. /proc counts only hundredths.
    return sum(time.clock_gettime(~child.process.pid << 3 | 2) for child in children)


async def until_quiet(children: list[Child]) -> None:
    """Waits for merges and snapshots to end, for at most half a minute."""
    for _ in range(_MOST_LOOKS):
        before = cpu_seconds(children)
        await asyncio.sleep(_QUIET_SECONDS)
        if cpu_seconds(children) - before < _QUIET_SHARE * _QUIET_SECONDS * len(children):
            return


def memory_bytes(child: Child) -> int:
    """What the process has resident, with every mapped run counted whole, and history not."""
    total, mappings = 0, Path(f"/proc/{child.process.pid}/smaps").read_text()
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", mappings):
        header, *lines = mapping.splitlines()
        kilobytes = {line.split(":")[0]: line.split()[1] for line in lines if line.endswith("kB")}
        if "/history-" not in header:
            total += int(kilobytes["Size" if ".run" in header else "Rss"]) * 1024
    return total


def disk_bytes(folder: Path, pattern: str = "*") -> int:
    total = 0
    for path in folder.rglob(pattern):
        with contextlib.suppress(FileNotFoundError):  # A merge has replaced it.
            total += path.stat().st_size
    return total
