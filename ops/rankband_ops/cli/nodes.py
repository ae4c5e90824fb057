"""`rankband nodes`."""

from typing import Annotated, Any

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import argument
from rankband_ops.cli.output import print_json, print_table
from rankband_ops.cli.steps import showing_steps

Node = Annotated[str, argument("NODE", "Its id or its address.")]


@command("nodes list")
def list_nodes(cli: Cli) -> None:
    """List the nodes and what they hold."""
    with cli.cluster() as cluster:
        report = cluster.status()
    if cli.as_json:
        print_json(report["nodes"])
    else:
        print_nodes(report, cli.address)


@command("nodes drain")
def drain(cli: Cli, node: Node) -> None:
    """Move everything off a node, and return when it is empty."""
    with cli.cluster() as cluster, showing_steps(cli):
        cluster.drain(node)
    cli.print({"drained": node}, f"drained {node}")


@command("nodes undrain")
def undrain(cli: Cli, node: Node) -> None:
    """Let a node hold copies again."""
    with cli.cluster() as cluster:
        cluster.undrain(node)
    cli.print({"undrained": node}, f"undrained {node}")


@command("nodes remove")
def remove(cli: Cli, node: Node) -> None:
    """Stop and forget a drained node. For one that is down, rebuild its copies now."""
    with cli.cluster() as cluster, showing_steps(cli):
        cluster.remove_node(node)
    cli.print({"removed": node}, f"removed {node}")


def print_nodes(report: dict[str, Any], address: str) -> None:
    nodes = report["nodes"]
    described = [key for key in ("zone", "labels") if any(node[key] for node in nodes)]
    rows = [
        {
            "node": node["id"],
            "address": node["address"] or address,
            **{key: node[key] for key in described},
            "state": node["state"],
            "coordinator": node["id"] == report["coordinator"],
            "primaries": sum(p["primary"] == node["id"] for p in report["partitions"]),
            "partitions": len(node["partitions"]),
            "bands": len(node["bands"]),
            "entries": node["entries"] if node["up"] else None,
            "load": round(node["load"]) if node["up"] else None,
            "memory": f"{node['used_bytes'] / node['memory_bytes']:.0%}" if node["up"] else None,
        }
        for node in nodes
    ]
    print_table(rows, numbers={"primaries", "partitions", "bands", "entries", "load", "memory"})
