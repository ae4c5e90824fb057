"""The arguments and options that several commands share."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

import typer

# The client's default too, repeated here because `--help` must not wait for gRPC to load.
DEFAULT_ADDRESS = "127.0.0.1:7400"
Ties = Annotated[
    Literal["ordinal", "shared", "dense"],
    typer.Option("--ties", help="Equal scores rank 1, 2, 3, 4; or 1, 2, 2, 4; or 1, 2, 2, 3."),
]


def option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    """An option that takes a value."""
    return typer.Option(*names, metavar=metavar, help=help, **more)


def flag(name: str, help: str, **more: Any) -> Any:
    return typer.Option(name, help=help, **more)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def _parse_time(text: str) -> datetime:
    with contextlib.suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time
    expected = "a time with its zone, such as 2026-03-08T18:30:00Z"
    raise typer.BadParameter(f"expected {expected}, not {text!r}")


def time_option(help: str) -> Any:
    """For a parameter that is a `datetime`."""
    return typer.Option(metavar="TIME", parser=_parse_time, help=help)


Name = Annotated[str, argument("NAME", "The leaderboard.")]
Player = Annotated[str, argument("PLAYER", "The player's id.")]

Scope = Annotated[
    list[str] | None, option("K=V", "A scope's value, such as region=eu. Repeatable.", "--scope")
]
Window = Annotated[str | None, option("W", "By default, the first window.", "--window")]
Period = Annotated[str | None, option("ID", "By default, the current period.", "--period")]
PeriodsAgo = Annotated[int, option("N", "Count back from that period.", "--periods-ago")]
At = Annotated[datetime | None, time_option("In place of --period: the one that holds this time.")]
Reason = Annotated[str, option("TEXT", "Kept for audit, with the token's name.", "--reason")]


@dataclass(frozen=True)
class PeriodChoice:
    window: Window = None
    period: Period = None
    periods_ago: PeriodsAgo = 0
    at: At = None


@dataclass(frozen=True)
class BoardChoice(PeriodChoice):
    scope: Scope = None

    def arguments(self) -> dict[str, Any]:
        """The arguments of `Leaderboard.board`."""
        return vars(self) | {"scope": parse_pairs(self.scope, "--scope")}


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
