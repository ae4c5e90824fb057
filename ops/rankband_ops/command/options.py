"""The arguments and options that several commands share."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

# The client's default too, repeated here because `--help` must not wait for gRPC to load.
DEFAULT_ADDRESS = "127.0.0.1:7400"
ADDRESS_VARIABLE = "RANKBAND_ADDRESS"
JSON_VARIABLE = "RANKBAND_JSON"

_NEGATIVE_NUMBER = re.compile(r"-[0-9.][0-9.eE+-]*")


def _parse_time(text: str) -> datetime:
    with contextlib.suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time
    expected = "a time with its zone, such as 2026-03-08T18:30:00Z"
    raise typer.BadParameter(f"expected {expected}, not {text!r}")


def time_option(help: str) -> Any:
    """For a parameter that is a `datetime`."""
    return typer.Option(metavar="TIME", parser=_parse_time, help=help)


Name = Annotated[str, typer.Argument(metavar="NAME", help="The leaderboard.")]
Player = Annotated[str, typer.Argument(metavar="PLAYER", help="The player's id.")]

Address = Annotated[
    str,
    typer.Option(
        "--address",
        envvar=ADDRESS_VARIABLE,
        metavar="HOST:PORT[,...]",
        help="Any node of the cluster.",
    ),
]
Json = Annotated[bool, typer.Option("--json", envvar=JSON_VARIABLE, help="Print JSON.")]
Scope = Annotated[
    list[str] | None,
    typer.Option("--scope", metavar="K=V", help="A scope's value, such as region=eu. Repeatable."),
]
Window = Annotated[
    str | None, typer.Option("--window", metavar="W", help="By default, the first window.")
]
Period = Annotated[
    str | None, typer.Option("--period", metavar="ID", help="By default, the current period.")
]
PeriodsAgo = Annotated[
    int, typer.Option("--periods-ago", metavar="N", help="Count back from that period.")
]
At = Annotated[datetime | None, time_option("In place of --period: the one that holds this time.")]
Reason = Annotated[
    str, typer.Option("--reason", metavar="TEXT", help="Kept for audit, with the token's name.")
]
Ties = Annotated[
    Literal["ordinal", "shared"],
    typer.Option("--ties", help="Rank equal scores 1, 2, 3, 4 (ordinal) or 1, 2, 2, 4 (shared)."),
]


class TakesNegativeNumbers(TyperCommand):
    """A command for which -5 is an argument, while a misspelled option is still an error."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        masked = ["0" if _NEGATIVE_NUMBER.fullmatch(each) else each for each in args]
        self.make_parser(ctx).parse_args(masked)
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)


def parse_pairs(values: Sequence[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeated `flag`, each KEY=VALUE, as a dict."""
    pairs: dict[str, str] = {}
    for text in values or ():
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"expected KEY=VALUE, not {text!r}", param_hint=flag)
        if key in pairs:
            raise typer.BadParameter(f"{key!r} is given twice", param_hint=flag)
        pairs[key] = value
    return pairs
