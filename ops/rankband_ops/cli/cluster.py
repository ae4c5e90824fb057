"""`rankband cluster`."""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from rankband_ops.cli.command import Cli, command, until_stopped
from rankband_ops.cli.nodes import print_nodes
from rankband_ops.cli.options import DEFAULT_ADDRESS, argument, flag, option
from rankband_ops.cli.output import complain, print_json, printable, show_time
from rankband_ops.cli.steps import showing_steps

_WATCH_SECONDS = 0.2
_SHOWN_ERASURES = 5
_ADVICE_LABELS = {"works": "Still working", "risk": "At risk", "action": "What to do"}

_Partitions = Annotated[int | None, option("N", "Fixed for the cluster's life. By default, 16.")]
_Replicas = Annotated[
    int | None, option("N", "Copies of everything. By default one a node, growing to 3.")
]


@command("cluster init")
def init(
    cli: Cli,
    partitions: _Partitions = None,
    replicas: _Replicas = None,
    wait_for: Annotated[int, option("NODES", "First wait until this many nodes have joined.")] = 1,
    timeout: Annotated[float, option("SECONDS", "How long to wait.")] = 60,
) -> None:
    """Make a cluster of the nodes that share an etcd, and return when it serves."""

    with cli.cluster() as cluster:
        report = cluster.init(
            partitions=partitions, replicas=replicas, wait_for=wait_for, timeout=timeout
        )
    _print_status(report, cli.address, cli.as_json)


@command("cluster up")
def up(
    nodes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=64, help="By default, those in --data, or else 3."),
    ] = None,
    data: Annotated[
        Path | None, option("DIR", "Keep the cluster here. By default, nothing is kept.")
    ] = None,
    listen: Annotated[
        str, option("HOST:PORT", "For the first node. Port 0 picks one.")
    ] = DEFAULT_ADDRESS,
    partitions: _Partitions = None,
    replicas: _Replicas = None,
    archive: Annotated[
        str | None,
        option(
            "DIR|s3://BUCKET/PREFIX",
            "Where final periods go. By default, the folder archive in --data.",
        ),
    ] = None,
) -> None:
    """Run etcd and several nodes on this machine, until Ctrl-C or SIGTERM."""
    with until_stopped():
        from rankband_ops.local.cluster import LocalCluster
        from rankband_ops.local.processes import Child

        options = [f"--archive={archive}"] if archive else []
        with LocalCluster(
            nodes, data, listen=listen, partitions=partitions, replicas=replicas, options=options
        ) as cluster:
            running: dict[str, Child] = {f"node {node.address}": node for node in cluster.nodes}
            running[f"etcd {cluster.etcd.address}"] = cluster.etcd
            lines = [f"ready {cluster.addresses[0]}"]
            lines += [f"{name} pid {it.process.pid} log {it.log}" for name, it in running.items()]
            # In one write, so that a script may stop reading after the first line.
            print("".join(f"{printable(line)}\n" for line in lines), end="", flush=True)
            while any(node.process.returncode is None for node in cluster.nodes):
                time.sleep(_WATCH_SECONDS)
                for name, child in list(running.items()):
                    if child.process.poll() is not None:
                        complain(f"{name} ended with status {running.pop(name).process.poll()}")
            raise typer.TyperException("every node has ended")


@command("cluster status")
def status(cli: Cli) -> None:
    """Show the nodes and what they hold. Fails if the cluster is degraded."""
    import rankband

    with cli.cluster() as cluster:
        report = cluster.status()
    _print_status(report, cli.address, cli.as_json)
    if report["problems"]:
        raise rankband.Error(f"the cluster is degraded: {_first_of(report['problems'])}")


@command("cluster replicas")
def replicas(cli: Cli, count: Annotated[int, argument("N", "From 1 to 7.")]) -> None:
    """Change the number of copies of everything while calls go on, and return when it is so."""
    with cli.cluster() as cluster, showing_steps(cli):
        cluster.set_replicas(count)
    cli.print({"replicas": count}, f"the cluster has {_copies(count)}")


def _copies(count: int) -> str:
    return f"{count} replicas" if count > 1 else "1 replica, so a lost disk loses data"


@command("cluster verify")
def verify(
    cli: Cli, repair: Annotated[bool, flag("--repair", "Rebuild the copies that differ.")] = False
) -> None:
    """Compare every copy with the ledger at one cut. Fails if one differs or cannot be checked."""
    with cli.cluster() as cluster:
        found = cluster.verify(repair=repair)
    if cli.as_json:
        print_json(found)
    else:
        print(
            f"compared replicas of partitions: {found['partition_replicas']}, "
            f"of bands: {found['band_replicas']}, entries: {found['entries']:,}"
        )
        for difference in found["differences"]:
            print(printable(f"{'repaired' if repair else 'differs'}: {difference}"))
        for copy in found["unchecked"]:
            print(printable(f"unchecked: {copy}"))
    if faults := ([] if repair else found["differences"]) + found["unchecked"]:
        raise typer.TyperException(_first_of(faults))


@command("cluster force")
def force(
    cli: Cli,
    partitions: Annotated[list[int], argument("PARTITION...", "As `cluster status` names them.")],
    accept_loss: Annotated[
        bool, flag("--accept-loss", "Go ahead. Without it, nothing changes.")
    ] = False,
) -> None:
    """Resume partitions that have no in-sync replica left. This can lose acknowledged submits."""
    with cli.cluster() as cluster:
        losses = {number: cluster.force(number) for number in partitions}
        if accept_loss:
            losses = {number: cluster.force(number, accept_loss=True) for number in losses}
    if cli.as_json:
        print_json(
            [{"partition": n, "forced": accept_loss, "loss": loss} for n, loss in losses.items()]
        )
    else:
        for loss in losses.values():
            print(printable(f"Forced. {loss}" if accept_loss else loss))
    if not accept_loss:
        raise typer.TyperException("nothing has changed; add --accept-loss to go ahead")


def _first_of(faults: list[str]) -> str:
    return f"{faults[0]}, and {len(faults) - 1} more" if len(faults) > 1 else faults[0]


def _print_status(report: dict[str, Any], address: str, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    print_nodes(report, address)
    lines = [
        f"step {step['id']}, {step['progress']:.0%} copied: {step['reason']}; "
        f"it moves {step['moves']}"
        for step in report["steps"]
    ]
    lines += [f"{pin['leaderboard']} is pinned to {pin['label']}" for pin in report["pins"]]
    lines += [f"waiting: {what}" for what in report["pending"][:3]]
    lines += [f"due: {what}" for what in report["periods"]]
    lines += [f"blocked: {what}" for what in report["blocked"]]
    lines += [f"rollback {id_} is going on" for id_ in report["rollbacks"]]
    lines += [f"job: {job}" for job in report["jobs"]]
    lines += _erasure_lines(report["erasures"])
    lines += ["the planner is paused"] * report["paused"]
    if count := report["replicas"]:
        lines.append(f"partitions: {len(report['partitions'])}, with {_copies(count)}")
    if report.get("grows"):
        lines.append("the number of replicas grows to 3 as nodes join")
    elif count == 1 < len(report["nodes"]):
        lines.append("`rankband cluster replicas N` adds copies")
    for advice in report["advice"]:
        lines += [f"problem: {what}" for what in advice["problems"]]
        lines += [f"  {label}: {advice[key]}" for key, label in _ADVICE_LABELS.items()]
    lines += [f"{report['condition']}: {report['summary']}"] * (not report["healthy"])
    for line in (*lines, "healthy" if report["healthy"] else "degraded"):
        print(printable(line))


def _erasure_lines(erasures: list[dict[str, str]]) -> Iterator[str]:
    for erasure in erasures[:_SHOWN_ERASURES]:
        due = datetime.fromisoformat(erasure["due"])  # The epoch means at once.
        when = f"; its files are due at {show_time(due)}" if due.timestamp() else ""
        yield f"erasure {erasure['id']} is {erasure['stage']}{when}"
    if len(erasures) > _SHOWN_ERASURES:
        yield f"{len(erasures):,} erasures in all; --json lists them"
