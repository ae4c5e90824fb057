"""`rankband usage`."""

from typing import Annotated, Any, Literal

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import option
from rankband_ops.cli.output import complain

_RATES = ("calls", "submits", "reads", "rows", "errors")


@command("usage")
def usage(
    cli: Cli,
    by: Annotated[
        Literal["leaderboard", "token"], typer.Option(help="What each line is about.")
    ] = "leaderboard",
    leaderboard: Annotated[str | None, option("NAME", "Only the calls about this one.")] = None,
    last: Annotated[str, option("DURATION", "How far to look back, from 5s to 10m.")] = "5m",
) -> None:
    """Show who is causing the load: calls, rows, errors and latency, the heaviest first."""
    from rankband.limits import USAGE_SECONDS
    from rankband.model.times import parse_duration

    if not 5 <= (seconds := parse_duration(last, "--last")) <= USAGE_SECONDS:
        raise typer.BadParameter("it must be from 5s to 10m", param_hint="--last")
    with cli.cluster() as cluster:
        found = cluster.usage(by, leaderboard=leaderboard, seconds=seconds)
    rows = [{by: group["name"] or "(other)", **_cells(group)} for group in found["groups"]]
    cli.print_list(found["groups"], rows, "no calls", *_cells(dict.fromkeys(_RATES, 0)))
    if found["silent"]:
        complain(f"this lacks the calls of nodes that do not answer: {', '.join(found['silent'])}")


def _cells(group: dict[str, Any]) -> dict[str, str | None]:
    rates = {f"{name}/s": _rate(group[name]) for name in _RATES}
    mean, p99 = group.get("mean_ms"), group.get("p99_ms")
    return {**rates, "mean_ms": mean and f"{mean:,.1f}", "p99_ms": p99 and f"<{p99:g}"}


def _rate(value: float) -> str:
    """A rare call must not look like none."""
    return f"{value:,.0f}" if value >= 10 or not value else f"{value:.2g}"
