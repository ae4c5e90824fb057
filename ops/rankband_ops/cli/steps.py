"""Showing the cluster's steps while an operator's command waits for them."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from rankband_ops.cli.command import Cli
from rankband_ops.cli.output import complain, printable

_POLL_SECONDS = 0.5


@contextlib.contextmanager
def showing_steps(cli: Cli) -> Iterator[None]:
    """On a terminal, a bar for each running step until the block ends."""
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(cli, done), daemon=True)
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


def _watch(cli: Cli, done: threading.Event) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from rankband import Error

    with cli.cluster() as cluster, Live(console=Console(stderr=True), transient=True) as live:
        while not done.wait(_POLL_SECONDS):
            with contextlib.suppress(Error):
                steps = cluster.status(timeout=2)["steps"]
                lines = (
                    f"{bar(s['progress'])} step {s['id']}: {printable(s['reason'])}" for s in steps
                )
                live.update(Text("\n".join(lines)))


def bar(share: float, width: int = 10) -> str:
    return ("█" * round(share * width)).ljust(width, "░")
