"""How far an import or an export has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes the stage, the rows done, and the rows in all if that is known.
Progress = Callable[[str, int, int | None], None]


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal. It disappears at the end."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return

    from rich import console, progress

    with progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        "{task.completed:,} rows",
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
