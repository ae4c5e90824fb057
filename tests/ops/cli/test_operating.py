"""The operators' commands, against three real nodes with one replica."""

import pytest

import rankband
from rankband_ops.local.cluster import LocalCluster
from tests.ops.cli.running import InlineCommand, wait_until


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(2, partitions=2, replicas=1) as running:
        running.add_node(["--label=cup", "--memory=1GiB"])
        with rankband.connect(running.addresses) as client:
            client.cluster().settings(paused=True)
            client.create("arena").submit_many(rankband.Submit(f"p{n}", n) for n in range(100))
        yield running


@pytest.fixture
def command(cluster):
    return InlineCommand(RANKBAND_ADDRESS=cluster.addresses[0])


def test_bands_are_split_merged_moved_and_pinned(command, cluster):
    first, second, _ = command.json("bands", "split", "arena", "--into", "3")
    merged, last = command.json("bands", "merge", "arena", str(first["id"]), str(second["id"]))
    assert (merged["entries"], last["held"]) == (66, True)
    target = next(address for address in cluster.addresses if address not in last["nodes"])
    command.text("bands", "move", str(last["id"]), "--to", target)
    assert command.json("bands", "list", "arena")[1]["nodes"] == [target]
    assert "would have 0 nodes" in command.failure("bands", "pin", "arena", "nowhere")
    command.text("bands", "pin", "arena", "cup")
    assert [b["nodes"] for b in command.json("bands", "list", "arena")] == [
        cluster.addresses[2:]
    ] * 2
    assert "arena is pinned to cup" in command.text("cluster", "status")
    command.text("bands", "unpin", "arena")
    command.text("bands", "release", "arena")
    assert "merge bands" in command.text("bands", "rebalance", "--dry-run")


def test_nodes_are_listed_with_their_labels_and_memory(command, cluster):
    (node,) = [node for node in command.json("nodes", "list") if node["labels"]]
    assert (node["address"], node["labels"], node["memory_bytes"]) == (
        cluster.addresses[2],
        ["cup"],
        2**30,
    )
    assert "there is no node 'nobody'" in command.failure("nodes", "drain", "nobody")


def test_a_cancelled_step_fails_the_command_that_began_it(command, cluster):
    with (
        rankband.connect(cluster.addresses) as client,
        command.started("bands", "split", "arena", "--at-score", "7") as split,
    ):
        operator, running = client.cluster(), []
        wait_until(lambda: running.extend(operator.status()["steps"]) or running)
        operator.cancel(running[0]["id"])
        assert (split.wait(60), "was cancelled" in split.stderr.read()) == (1, True)
    assert command.text("bands", "steps") == "no step is running\n"
    assert "cancelled step" in command.json("bands", "log", "-n", "1")[0]["what"]
    assert "there is no step 9999" in command.failure("bands", "cancel", "9999")


def test_settings_and_forcing_refuse_what_is_wrong(command):
    assert command.json("bands", "settings", "tolerance=1.5")["tolerance"] == 1.5
    assert "tolerance must be a number" in command.failure("bands", "settings", "tolerance=high")
    assert "needs no force" in command.failure("cluster", "force", "0", "1", "--accept-loss")
