"""`rankband bands`: watching and controlling the planner."""

import json
from typing import Annotated

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import argument, flag, parse_pairs
from rankband_ops.cli.output import print_json, printable
from rankband_ops.cli.steps import bar, showing_steps

_MOST_ROUNDS = 50


@command("bands rebalance")
def rebalance(
    cli: Cli, dry_run: Annotated[bool, flag("--dry-run", "Only show the next round.")] = False
) -> None:
    """Run up to 50 rounds of the planner now, even while it is paused, until one has no step."""
    reasons: list[str] = []
    with cli.cluster() as cluster, showing_steps(cli):
        for _ in range(1 if dry_run else _MOST_ROUNDS):
            if not (taken := cluster.rebalance(dry_run=dry_run)):
                break
            reasons += taken
    if cli.as_json:
        print_json([{"reason": reason} for reason in reasons])
    else:
        print("\n".join(map(printable, reasons)) or "nothing to do")
    if taken and not dry_run:
        raise typer.TyperException(f"there is more to do after {_MOST_ROUNDS} rounds; run it again")


@command("bands pause")
def pause(cli: Cli) -> None:
    """Stop the planner's own rounds. Running steps, drains, pins and repairs go on."""
    with cli.cluster() as cluster:
        cluster.settings(paused=True)
    cli.print({"paused": True}, "paused")


@command("bands resume")
def resume(cli: Cli) -> None:
    """Let the planner run its rounds again."""
    with cli.cluster() as cluster:
        cluster.settings(paused=False)
    cli.print({"paused": False}, "resumed")


@command("bands settings")
def settings(
    cli: Cli, changes: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None
) -> None:
    """Show the planner's settings, after changing any that are given."""
    values = {}
    for name, text in parse_pairs(changes, "NAME=VALUE").items():
        if name == "timeout":  # That name would be taken for the call's own.
            raise typer.BadParameter("unknown setting 'timeout'")
        try:
            values[name] = json.loads(text)
        except ValueError:
            raise typer.BadParameter(
                f"{name} must be a number, true or false, not {text!r}"
            ) from None
    with cli.cluster() as cluster:
        current = cluster.settings(**values)
    cli.print_list(current, [{"setting": name, "value": value} for name, value in current.items()])


@command("bands steps")
def steps(cli: Cli) -> None:
    """Show the steps that are running."""
    with cli.cluster() as cluster:
        running = cluster.status()["steps"]
    rows = [
        {"step": s["id"], "copied": bar(s["progress"]), "reason": s["reason"], "moves": s["moves"]}
        for s in running
    ]
    cli.print_list(running, rows, "no step is running")


@command("bands cancel")
def cancel(cli: Cli, step: Annotated[int, argument("STEP", "Its id.")]) -> None:
    """Undo a running step. Unless it is paused, the planner may propose it again."""
    with cli.cluster() as cluster:
        cluster.cancel(step)
    cli.print({"cancelled": step}, f"cancelled step {step}")


@command("bands log")
def log(
    cli: Cli,
    n: Annotated[int, typer.Option("-n", metavar="N", min=1, help="The last N lines.")] = 200,
) -> None:
    """Show what the coordinator and operators did, and why."""
    with cli.cluster() as cluster:
        rows = [
            {"at": at.isoformat(timespec="seconds"), "what": what} for at, what in cluster.log()
        ]
    cli.print_list(rows[-n:], rows[-n:])
