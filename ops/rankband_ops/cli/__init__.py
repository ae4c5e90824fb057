"""The `rankband` command. Whatever goes wrong, it ends with one line on standard error."""

import contextlib
import io
import os
import sys
from typing import NoReturn

from rankband_ops.cli.output import complain

os.environ.setdefault("GRPC_VERBOSITY", "NONE")

_INTERRUPTED_STATUS = 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            status = _run(sys.argv[1:] or ["--help"])
        finally:
            print(end="", flush=True)
    except KeyboardInterrupt:
        _fail("interrupted", _INTERRUPTED_STATUS)
    except Exception as failure:
        _fail(*_explain(failure))
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    """Typer's own runner would hide why it ends on Ctrl-C or a closed pipe."""
    import typer

    from rankband_ops.cli.app import app

    command = typer.main.get_command(app)
    try:
        with command.make_context("rankband", arguments) as context:
            command.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    return 0


def _explain(failure: Exception) -> tuple[str, int]:
    """The failure's cause, and the exit status for it."""
    import logging

    import typer

    if isinstance(failure, typer.TyperException):
        return " ".join(failure.format_message().split()), failure.exit_code
    if isinstance(failure, BrokenPipeError):
        return "standard output was closed", 1
    if isinstance(failure, OSError) and failure.strerror:
        place = f"cannot use {failure.filename}: " if failure.filename else ""
        return place + failure.strerror, 1

    from rankband import Error

    if isinstance(failure, Error):
        return str(failure), 1
    # Only a node keeps a log, and there the details of a bug belong in it.
    logging.getLogger(__name__).info("unexpected failure", exc_info=failure)
    return f"unexpected {type(failure).__name__}: {failure}", 1


def _fail(cause: str, status: int) -> NoReturn:
    # Output that could not be written would be tried, and reported, once more at exit.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with contextlib.suppress(OSError):
        complain(cause)
    sys.exit(status)
