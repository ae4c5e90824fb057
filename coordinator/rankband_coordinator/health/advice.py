"""What each kind of problem means for a game, in the runbook's words."""

from typing import Literal, NamedTuple

# In an outage some calls fail now. With a risk they succeed, but one more fault may end that.
Level = Literal["outage", "risk"]


class Advice(NamedTuple):
    level: Level
    works: str  # If this is the only problem.
    risk: str
    action: str


_ONE_COPY_FEWER = "Each such node is a copy fewer, and submits stop once too few copies answer."
_NO_FAILOVER = "Nothing fails over or moves, and no period becomes final."
_OTHERS_AND_TOP = "The other partitions' players, and the top of each board, which may be inexact."
_READ_THE_LOG = "Read the node's log. It tries again by itself."
_REPLICA = Advice(
    "risk",
    "Whatever has a copy on another node.",
    "This node's copy may be out of use.",
    "If it waits for another node, mend that one. Otherwise read its log, and check its disk.",
)
_JOB = Advice(
    "risk", "Submits and reads.", "The work that it names waits until it succeeds.", _READ_THE_LOG
)

ADVICE = {
    "down": Advice(
        "risk",
        "Whatever has copies on other nodes, after a failover of a few seconds.",
        _ONE_COPY_FEWER,
        "Read the end of its log, and start it again. If its machine is gone, start a node on "
        "another, and then remove this one.",
    ),
    "unreachable": Advice(
        "risk",
        "Whatever has copies on other nodes.",
        _ONE_COPY_FEWER,
        "See whether it is frozen or overloaded. Otherwise mend the firewall or "
        "--peer-advertise, and restart it.",
    ),
    "store": Advice(
        "risk",
        "Submits, reads, bans and backups.",
        f"{_NO_FAILOVER} No node can start, and no leaderboard can be created or changed.",
        "Do not restart a node. Take a backup, and then bring etcd back with its data.",
    ),
    "partition": _REPLICA,
    "band": _REPLICA,
    "disk": Advice(
        "risk",
        "Reads, backups, moderation and deleting; and submits, while other copies have room.",
        "Submits are refused once too few copies of a partition have room.",
        "Grow the volume, or delete other files from it.",
    ),
    "memory": Advice(
        "outage",
        "Reads, and submits of players who already have their entries.",
        "Submits that would make a new entry on this node fail, and count nowhere.",
        "Start more nodes, or restart this one on a larger machine.",
    ),
    "upkeep": _JOB,
    "job": _JOB,
    "clock": Advice(
        "risk",
        "Everything.",
        "A jump of most clocks is believed after 10 minutes, and can close periods for good.",
        "Correct the machine's clock. The node needs no restart.",
    ),
    "time": Advice(
        "outage",
        "Reads, and submits to other nodes' partitions.",
        "Submits to this node's partitions fail.",
        "Bring the other nodes back, or correct the clocks that disagree.",
    ),
    "starting": Advice(
        "outage",
        "Nothing yet.",
        "No data is at risk.",
        "Run `rankband cluster init` once the nodes are up, and wait for it.",
    ),
    "archive": Advice(
        "risk",
        "Submits, and reads of periods that are not archived.",
        "Archived periods may be unreadable, and final ones stay in memory.",
        "Give every node the same --archive, and check that each can read and write it.",
    ),
    "restoring": Advice(
        "outage",
        "Only the leaderboards that can already be seen.",
        "The others are missing until the restore has ended.",
        "Wait for `rankband restore`, or run it again if it has stopped.",
    ),
    "no coordinator": Advice(
        "risk",
        "Submits and reads.",
        _NO_FAILOVER,
        "Wait a few seconds for the election. If this lasts, check etcd.",
    ),
    "pin": Advice(
        "risk",
        "Everything.",
        "Some bands lie on nodes that a pin should keep them from.",
        "Start more nodes with or without the label, or unpin the leaderboard.",
    ),
    "partitions down": Advice(
        "outage",
        _OTHERS_AND_TOP,
        "These players can neither submit nor read their ranks. Forcing can lose submits.",
        "Start the nodes that are down, with their disks. Force a partition only if they are gone "
        "for good.",
    ),
    "partitions not serving": Advice(
        "outage",
        _OTHERS_AND_TOP,
        "These players' submits fail, or wait for their timeout. No acknowledged one is lost.",
        "Wait a few seconds for a failover. If this lasts, start the nodes that are down.",
    ),
    "partitions refusing": Advice(
        "outage",
        "Reads, and the other partitions' submits.",
        "These players' submits are refused, as each must reach two copies. What was acknowledged "
        "has only one copy that answers.",
        "Start a node that is down. If it is gone, start a new one and remove the old.",
    ),
    "partitions short": Advice(
        "risk",
        "Submits and reads.",
        "Losing another node can stop these players' submits.",
        "Mend any node that is named above. Copies then catch up by themselves.",
    ),
    "bands down": Advice(
        "outage",
        "Submits, and reads of boards in other bands.",
        "The boards in these bands cannot be read. Nothing is lost, as a band can be built again.",
        "Wait while they are built. If their nodes are down, start or remove those.",
    ),
    "bands short": Advice(
        "risk",
        "Submits and reads.",
        "Fewer nodes share the reads of these bands.",
        "Mend any node that is named above. Copies then catch up by themselves.",
    ),
    "growing": Advice(
        "risk",
        "Everything.",
        "The cluster survives only what the old number of copies does.",
        "Wait, and start more nodes if there are too few.",
    ),
}
