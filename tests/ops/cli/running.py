"""The command as a real process, or in this one."""

import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import typer

from rankband_ops import cli

# The installed script. Under `python -m`, a Ctrl-C inside any `exec` changes the exit status.
COMMAND = [str(Path(sys.executable).with_name("rankband"))]


class Command:
    """Runs `rankband` with these variables set."""

    def __init__(self, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RANKBAND_")}
        self.environment = inherited | {name: str(value) for name, value in variables.items()}

    def run(self, *arguments, stdout=subprocess.PIPE):
        return subprocess.run(
            [*COMMAND, *arguments],
            env=self.environment,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )

    def text(self, *arguments):
        result = self.run(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def failure(self, *arguments, **options):
        """The one line that a failure must be."""
        result = self.run(*arguments, **options)
        assert result.returncode > 0
        assert not result.stdout
        (line,) = result.stderr.splitlines()
        assert line.startswith("rankband: ")
        assert "unexpected" not in line.split()[:2]
        return line

    @contextlib.contextmanager
    def started(self, *arguments, stdout=subprocess.PIPE):
        with subprocess.Popen(
            [*COMMAND, *arguments],
            env=self.environment,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()


_built_once = functools.cache(typer.main.get_command)


class InlineCommand(Command):
    """Runs it in this process, which spares the half second that Python takes to start."""

    def run(self, *arguments):
        with (
            mock.patch.dict(os.environ, self.environment, clear=True),
            mock.patch("typer.main.get_command", _built_once),
            contextlib.redirect_stdout(io.StringIO()) as stdout,
            contextlib.redirect_stderr(io.StringIO()) as stderr,
        ):
            try:
                status = cli._run(list(map(os.fsdecode, arguments)))
            except Exception as failure:
                cause, status = cli._explain(failure)
                cli.complain(cause)
        return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def processes_using(folder):
    """The command lines of the live processes that name something in this folder."""
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, check=True)
    return [line for line in os.fsdecode(listing.stdout).splitlines() if f"={folder}/" in line]


def assert_nothing_left_in(folder):
    assert processes_using(folder) == []
    assert list(Path(folder).iterdir()) == []


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
