"""Cleaning up after this process even when it is killed with SIGKILL."""

import contextlib
import os
import subprocess
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Self


class Lifeline:
    """A shell that waits on a pipe, and runs a script when the end of this process closes it.

    Linux's parent-death signal would not do: it also comes when only the parent's thread ends.
    """

    def __init__(self, script: str, *arguments: str) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"read line; {script}", "rankband-lifeline", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,  # A signal to this process's group must spare the watcher.
        )
        self.group = self._shell.pid
        _lifelines.add(self)

    @classmethod
    def killing_its_group(cls) -> Self:
        """For the processes that join `group`. The shell is in it, so its id cannot be reused."""
        return cls("kill -s KILL 0")

    def release(self) -> None:
        """The script will not run."""
        self._shell.kill()
        self._shell.wait()
        self._close_pipe()

    def _close_pipe(self) -> None:
        if self._shell.stdin:
            self._shell.stdin.close()


_lifelines = weakref.WeakSet[Lifeline]()


def _close_inherited_pipes() -> None:
    """Otherwise a forked child that outlives this process would keep the scripts from running."""
    for lifeline in _lifelines:
        lifeline._close_pipe()


os.register_at_fork(after_in_child=_close_inherited_pipes)


@contextlib.contextmanager
def temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rankband-") as name:
        # The pause lets the processes that write there be killed first.
        lifeline = Lifeline('sleep 1; rm -rf -- "$1"', name)
        try:
            yield Path(name)
        finally:
            lifeline.release()
