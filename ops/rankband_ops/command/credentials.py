"""The flags for a token and TLS, which every command that calls a cluster takes.

They set the environment, where the client library looks. So no command has to pass them on.
"""

import os
from typing import Annotated, Any

import typer


def _set_token_file(path: str | None) -> None:
    if path is not None:
        os.environ.pop("RANKBAND_TOKEN", None)
        os.environ["RANKBAND_TOKEN_FILE"] = path


def _set_ca(path: str | None) -> None:
    if path is not None:
        os.environ["RANKBAND_CA"] = path


def _set_insecure(wanted: bool) -> None:
    if wanted:
        os.environ["RANKBAND_INSECURE"] = "1"


Ca = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|public",
        callback=_set_ca,
        help="Use TLS, and trust this CA. Or set RANKBAND_CA.",
    ),
]


def _flags(
    token_file: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            callback=_set_token_file,
            help="Holds the token. Or set RANKBAND_TOKEN or RANKBAND_TOKEN_FILE.",
        ),
    ] = None,
    ca: Ca = None,
    insecure: Annotated[
        bool,
        typer.Option("--insecure", callback=_set_insecure, help="Send the token even without TLS."),
    ] = False,
) -> None: ...


def add_credential_flags(root: Any) -> None:
    """To the command, and to all below it, if they take an address."""
    holder = typer.Typer(add_completion=False)
    holder.command()(_flags)
    flags = typer.main.get_command(holder).params
    for flag in flags:
        flag.expose_value = False
    commands = [root]
    while commands:
        command = commands.pop()
        commands += getattr(command, "commands", {}).values()
        if any(parameter.name == "address" for parameter in command.params):
            command.params += flags
