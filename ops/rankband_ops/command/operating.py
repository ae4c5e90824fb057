"""What the operators' commands share: the cluster's handle, and progress while they wait."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.output import complain, printable

if TYPE_CHECKING:
    from rankband import Cluster

Node = Annotated[str, typer.Argument(metavar="NODE", help="Its id or its address.")]

_POLL_SECONDS = 0.5


@contextlib.contextmanager
def open_cluster(address: str) -> Iterator["Cluster"]:
    import rankband

    with rankband.connect(address) as client:
        yield client.cluster()


@contextlib.contextmanager
def showing_steps(address: str) -> Iterator[None]:
    """On a terminal, a bar for each running step until the block ends."""
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(address, done), daemon=True)
    if sys.stderr.isatty():
        watcher.start()
    try:
        yield
    except KeyboardInterrupt:
        complain("the cluster goes on: see `rankband bands steps` and `bands cancel`")
        raise
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()


def _watch(address: str, done: threading.Event) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from rankband import Error

    with (
        open_cluster(address) as cluster,
        Live(console=Console(stderr=True), transient=True) as live,
    ):
        while not done.wait(_POLL_SECONDS):
            with contextlib.suppress(Error):
                steps = cluster.status(timeout=2)["steps"]
                lines = (
                    f"{bar(s['progress'])} step {s['id']}: {printable(s['reason'])}" for s in steps
                )
                live.update(Text("\n".join(lines)))


def bar(share: float, width: int = 10) -> str:
    return ("█" * round(share * width)).ljust(width, "░")
