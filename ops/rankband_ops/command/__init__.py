"""The `rankband` command."""

import os
import sys

os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def main() -> None:
    import typer

    from rankband.errors import Error
    from rankband_ops.command.serve import serve

    app = typer.Typer(pretty_exceptions_enable=False)
    app.command()(serve)
    app.callback()(lambda: None)
    try:
        app()
    except Error as error:
        sys.exit(f"rankband: {error}")
