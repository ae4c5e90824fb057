"""Where a benchmark runs, and what Linux says that its processes use."""

import argparse
import asyncio
import contextlib
import gc
import json
import os
import re
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from benchmarks.releases import compare
from rankband import Error
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import Child, NodeProcess

JsonFile = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Also write the figures here.")
]

_AGAINST = "--against PYTHON runs it next on the release of rankband that PYTHON has installed."
_QUIET_SHARE = 0.1  # Of a core.
_QUIET_SECONDS = 0.3
_METRICS = ("--metrics=0",)
_MAPPING = re.compile(r"^[0-9a-f]+-(.*)\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+)", re.MULTILINE)


def run(main: Callable[..., None]) -> None:
    """Runs a benchmark as a command, which stops its servers however it ends."""
    gc.freeze()
    for name in [name for name in os.environ if name.startswith("RANKBAND_")]:
        del os.environ[name]  # They are meant for some other cluster.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--against")
    other, arguments = flags.parse_known_args()
    app = typer.Typer(add_completion=False)
    app.command(epilog=_AGAINST)(main)
    try:
        if other.against:
            compare(app, arguments, other.against, main.__code__.co_filename)
        else:
            app()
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


@contextlib.contextmanager
def serving(nodes: int, partitions: int | None = None) -> Iterator[list[NodeProcess]]:
    """One node without etcd, or a cluster. Each has a port for metrics."""
    with scratch_folder() as folder:
        if nodes == 1:
            with NodeProcess(folder / "node", options=_METRICS).wait_ready() as node:
                yield [node]
        else:
            with LocalCluster(nodes, folder, partitions=partitions, options=_METRICS) as cluster:
                yield cluster.nodes


def cpu_seconds(children: Iterable[Child]) -> float:
    """User and system time of all their threads."""
    # The clock that clock_getcpuclockid(3) gives for a process. /proc counts only hundredths.
    return sum(time.clock_gettime(~child.process.pid << 3 | 2) for child in children)


async def until_quiet(children: Sequence[Child], most_seconds: float = 30) -> None:
    """Waits for merges and snapshots to end."""
    deadline = time.monotonic() + most_seconds
    while time.monotonic() < deadline:
        before = cpu_seconds(children)
        await asyncio.sleep(_QUIET_SECONDS)
        if cpu_seconds(children) - before < _QUIET_SHARE * _QUIET_SECONDS * len(children):
            return


def memory_bytes(child: Child) -> int:
    """What the process has resident, with every mapped run counted whole, and history not."""
    mappings = _MAPPING.findall(Path(f"/proc/{child.process.pid}/smaps").read_text())
    return 1024 * sum(
        int(size if ".run" in header else resident)
        for header, size, resident in mappings
        if "/history-" not in header
    )


def status_bytes(child: Child, field: Literal["RssAnon", "VmHWM"]) -> int:
    """What is resident and in no file, or the most that was ever resident. 0 once it has ended."""
    status = Path(f"/proc/{child.process.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(rf"^{field}:\s+(\d+)", status, re.MULTILINE)))


def disk_bytes(folder: Path, pattern: str = "*") -> int:
    total = 0
    for path in folder.rglob(pattern):
        with contextlib.suppress(FileNotFoundError):  # A merge has replaced it.
            total += path.stat().st_size
    return total
