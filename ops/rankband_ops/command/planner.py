"""`rankband bands`: watching and steering the planner."""

import json
from typing import Annotated

import typer

from rankband_ops.command.operating import bar, open_cluster, showing_steps
from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json, parse_pairs
from rankband_ops.command.output import print_json, print_result, print_table, printable

_MOST_ROUNDS = 50


def rebalance(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the next round.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Run up to 50 rounds of the planner now, even while it is paused, until one has no step."""
    reasons: list[str] = []
    with open_cluster(address) as cluster, showing_steps(address):
        for _ in range(1 if dry_run else _MOST_ROUNDS):
            if not (taken := cluster.rebalance(dry_run=dry_run)):
                break
            reasons += taken
    if as_json:
        print_json([{"reason": reason} for reason in reasons])
    else:
        print("\n".join(map(printable, reasons)) or "nothing to do")
    if taken and not dry_run:
        raise typer.TyperException(f"there is more to do after {_MOST_ROUNDS} rounds; run it again")


def pause(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Stop the planner's own rounds. Running steps, drains, pins and repairs go on."""
    with open_cluster(address) as cluster:
        cluster.settings(paused=True)
    print_result({"paused": True}, "paused", as_json)


def resume(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Let the planner run its rounds again."""
    with open_cluster(address) as cluster:
        cluster.settings(paused=False)
    print_result({"paused": False}, "resumed", as_json)


def settings(
    changes: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show the planner's settings, after changing any that are given."""
    values = {}
    for name, text in parse_pairs(changes, "NAME=VALUE").items():
        if name == "timeout":  # It would be taken for the call's own.
            raise typer.BadParameter("unknown setting 'timeout'")
        try:
            values[name] = json.loads(text)
        except ValueError:
            raise typer.BadParameter(
                f"{name} must be a number, true or false, not {text!r}"
            ) from None
    with open_cluster(address) as cluster:
        current = cluster.settings(**values)
    if as_json:
        print_json(current)
    else:
        print_table([{"setting": name, "value": value} for name, value in current.items()])


def steps(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show the steps that are running."""
    with open_cluster(address) as cluster:
        running = cluster.status()["steps"]
    if as_json or not running:
        print_result(running, "no step is running", as_json)
    else:
        print_table(
            [
                {"step": s["id"], "copied": bar(s["progress"]), "reason": s["reason"]}
                for s in running
            ]
        )


def cancel(
    step: Annotated[int, typer.Argument(metavar="STEP", help="Its id.")],
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Undo a running step. Unless it is paused, the planner may propose it again."""
    with open_cluster(address) as cluster:
        cluster.cancel(step)
    print_result({"cancelled": step}, f"cancelled step {step}", as_json)


def log(
    n: Annotated[int, typer.Option("-n", metavar="N", min=1, help="The last N lines.")] = 200,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show what the coordinator and operators did, and why."""
    with open_cluster(address) as cluster:
        rows = [
            {"at": at.isoformat(timespec="seconds"), "what": what} for at, what in cluster.log()
        ]
    if as_json:
        print_json(rows[-n:])
    else:
        print_table(rows[-n:])
