"""`rankband nodes`."""

from typing import Any

from rankband_ops.command.operating import Node, open_cluster, showing_steps
from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json
from rankband_ops.command.output import print_json, print_result, print_table


def list_nodes(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the nodes and what they hold."""
    with open_cluster(address) as cluster:
        report = cluster.status()
    if as_json:
        print_json(report["nodes"])
    else:
        print_nodes(report, address)


def drain(node: Node, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Move everything off a node, and return when it is empty."""
    with open_cluster(address) as cluster, showing_steps(address):
        cluster.drain(node)
    print_result({"drained": node}, f"drained {node}", as_json)


def undrain(node: Node, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Let a node hold copies again."""
    with open_cluster(address) as cluster:
        cluster.undrain(node)
    print_result({"undrained": node}, f"undrained {node}", as_json)


def remove(node: Node, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Stop and forget a drained node. For one that is down, rebuild its copies now."""
    with open_cluster(address) as cluster, showing_steps(address):
        cluster.remove_node(node)
    print_result({"removed": node}, f"removed {node}", as_json)


def print_nodes(report: dict[str, Any], address: str) -> None:
    nodes = report["nodes"]
    described = [key for key in ("zone", "labels") if any(node[key] for node in nodes)]
    rows = [
        {
            "node": node["id"],
            "address": node["address"] or address,
            **{key: node[key] for key in described},
            "state": ("drained" if node["drained"] else "up") if node["up"] else "down",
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
