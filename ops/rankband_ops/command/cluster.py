"""`rankband cluster`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json
from rankband_ops.command.output import complain, print_json, print_table, printable
from rankband_ops.command.signals import until_stopped

_WATCH_SECONDS = 0.2

_Partitions = Annotated[
    int | None, typer.Option(metavar="N", help="Fixed for the cluster's life. By default, 16.")
]
_Replicas = Annotated[
    int | None, typer.Option(metavar="N", help="Copies of everything. By default 3, or one a node.")
]


def init(
    partitions: _Partitions = None,
    replicas: _Replicas = None,
    wait_for: Annotated[
        int, typer.Option(metavar="NODES", help="First wait until this many nodes have joined.")
    ] = 1,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait.")] = 60,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Make a cluster of the nodes that share an etcd, and return when it serves."""
    import rankband

    with rankband.connect(address) as client:
        report = client.cluster().init(
            partitions=partitions, replicas=replicas, wait_for=wait_for, timeout=timeout
        )
    _print_status(report, address, as_json)


def up(
    nodes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=64, help="By default, those in --data, or else 3."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the cluster here. By default, nothing is kept."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For the first node. Port 0 picks one.")
    ] = DEFAULT_ADDRESS,
    partitions: _Partitions = None,
    replicas: _Replicas = None,
) -> None:
    """Run etcd and several nodes on this machine, until Ctrl-C or SIGTERM."""
    with until_stopped():
        from rankband_ops.local_cluster import LocalCluster
        from rankband_ops.processes import Child

        with LocalCluster(
            nodes, data, listen=listen, partitions=partitions, replicas=replicas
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


def status(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show the nodes and what they hold. Fails if the cluster is degraded."""
    import rankband

    with rankband.connect(address) as client:
        report = client.cluster().status()
    _print_status(report, address, as_json)
    if report["problems"]:
        raise rankband.Error(f"the cluster is degraded: {'; '.join(report['problems'])}")


def force(
    partition: Annotated[int, typer.Argument(help="As `cluster status` names it.")],
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go ahead. Without it, nothing changes.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
) -> None:
    """Resume a partition that has no in-sync replica left. This can lose acknowledged submits."""
    import rankband

    with rankband.connect(address) as client:
        statement = client.cluster().force(partition, accept_loss=accept_loss)
    print(printable(statement))
    if not accept_loss:
        raise rankband.Error("nothing has changed; add --accept-loss to go ahead")


def _print_status(report: dict[str, Any], address: str, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    rows = [
        {
            "node": node["id"],
            "address": node["address"] or address,
            **({"zone": node["zone"]} if any(n["zone"] for n in report["nodes"]) else {}),
            "state": "up" if node["up"] else "down",
            "coordinator": node["id"] == report["coordinator"],
            "primaries": sum(p["primary"] == node["id"] for p in report["partitions"]),
            "partitions": len(node["partitions"]),
            "bands": len(node["bands"]),
            "entries": node["entries"] if node["up"] else None,
        }
        for node in report["nodes"]
    ]
    print_table(rows, numbers={"primaries", "partitions", "bands", "entries"})
    for step in report["steps"]:
        print(printable(f"building bands: {step['reason']}"))
    print("healthy" if report["healthy"] else "degraded")
