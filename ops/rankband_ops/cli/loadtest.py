"""`rankband loadtest`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rankband_ops.cli.command import Cli, command, until_stopped
from rankband_ops.cli.options import option, parse_pairs
from rankband_ops.cli.output import print_json


@command("loadtest")
def loadtest(
    cli: Cli,
    workload: Annotated[
        Literal["steady", "finish", "read-storm", "midnight"], typer.Argument(help="What to play.")
    ] = "steady",
    rate: Annotated[int, option("N", "Calls a second, before surges.")] = 500,
    seconds: Annotated[int, option("N", "How long calls are made.")] = 30,
    players: Annotated[int, option("N", "Added before the run.")] = 100_000,
    processes: Annotated[int, option("N", "That make the calls.")] = 2,
    clients: Annotated[int, option("N", "Game servers in each process.")] = 1,
    game_servers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Game servers in all, in place of --clients."),
    ] = None,
    in_flight: Annotated[
        int, option("N", "For each process. Calls beyond this are not sent.")
    ] = 2_000,
    timeout: Annotated[float, option("SECONDS", "Of each call.")] = 10,
    mix: Annotated[
        list[str] | None, option("OPERATION=WEIGHT", "Replaces the workload's. Repeatable.")
    ] = None,
    seed: Annotated[int, option("N", "For the players and calls.")] = 1,
    nodes: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=64, help="Test this many temporary nodes, not --address."
        ),
    ] = None,
    report: Annotated[Path | None, option("FILE", "Write an HTML report with plots.")] = None,
) -> None:
    """Drive made-up players at a cluster, on a leaderboard that is removed afterwards."""
    # Before `until_stopped`, which heeds one Ctrl-C: a compiled module can swallow it as it loads.
    from rankband_ops.loadtest import run
    from rankband_ops.loadtest.results import progress_line
    from rankband_ops.loadtest.workloads import WORKLOADS, Plan
    from rankband_ops.local.cluster import LocalCluster, temporary_node
    from rankband_ops.local.processes import on_loopback

    if game_servers is not None and clients != 1:
        raise typer.BadParameter("give either --game-servers or --clients")
    processes = min(processes, game_servers or processes)
    chosen = WORKLOADS[workload].with_mix(parse_pairs(mix, "--mix"))
    plan = Plan(chosen, rate, seconds, processes, clients, in_flight, timeout, seed, game_servers)
    run.check_players(players, plan)
    if report:
        _check_writable(report)
    results = None
    with until_stopped(), contextlib.ExitStack() as cleanup:
        connect: dict[str, Any] = {} if nodes else cli.arguments()
        if nodes == 1:
            connect = on_loopback([cleanup.enter_context(temporary_node())])
        elif nodes:
            connect = on_loopback(cleanup.enter_context(LocalCluster(nodes)).nodes)
        arena = cleanup.enter_context(run.filled_arena(connect, players, seed))
        results = run.drive(arena, plan, lambda s: print(progress_line(s), file=sys.stderr))
        _publish(results, report, cli.as_json)
    if results is None:
        raise KeyboardInterrupt
    run.require_right(results)


def _check_writable(file: Path) -> None:
    """Now, and not after an hour's run."""
    existed = file.exists()
    file.open("a").close()
    if not existed:
        file.unlink()


def _publish(results: dict[str, Any], report: Path | None, as_json: bool) -> None:
    from rankband_ops.loadtest.report import render
    from rankband_ops.loadtest.results import print_summary

    if as_json:
        print_json(results)
    else:
        print_summary(results)
    if report:
        report.write_text(render(results), encoding="utf-8")
