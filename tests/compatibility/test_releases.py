"""What any release stored still opens, and what it offered is still there."""

import json
import tarfile
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

import rankband
from rankband.transport import protocol
from rankband_coordinator.metadata.store import Transaction
from rankband_ops.local.cluster import LocalCluster, temporary_node
from rankband_ops.local.processes import NodeProcess
from tests.compatibility import sample, surface
from tests.ops.cli.running import Command
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.loop import simulate

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
# The listing has them, but no page of the manual ever showed them.
INTERNAL = ("rankband.TokenInfo.from_json", "rankband.NewToken.from_json")
each_release = pytest.mark.parametrize("release", RELEASES, ids=[each.name for each in RELEASES])


def unpack(release, name, folder):
    """Returns the answers that the release itself gave."""
    with tarfile.open(release / f"{name}.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    return json.loads((release / f"{name}.json").read_text())


@each_release
def test_a_data_directory_and_its_archive_open(release, tmp_path):
    expected = unpack(release, "node", tmp_path)
    clock = [sample.set_clock(tmp_path, sample.END)]
    with (
        NodeProcess(tmp_path / "data", options=clock).wait_ready() as node,
        rankband.connect(node.address) as client,
    ):
        assert [token.name for token in client.cluster().tokens()] == ["game"]
        assert sample.answers(client) == expected


@each_release
def test_a_cluster_and_its_etcd_records_open(release, tmp_path):
    expected = unpack(release, "cluster", tmp_path)
    sample.load_etcd(tmp_path)
    with (
        LocalCluster(data=tmp_path, options=[sample.set_clock(tmp_path, sample.END)]) as cluster,
        rankband.connect(cluster.addresses) as client,
    ):
        assert len(client.leaderboard("arena").board().bands()) == 2
        assert sample.answers(client) == expected


@pytest.mark.parametrize(
    ("release", "kind"),
    [*((each, "backup") for each in RELEASES), *((each, "continuous") for each in RELEASES[1:])],
    ids=lambda value: Path(value).name,
)
def test_a_backup_restores(release, kind, tmp_path):
    expected = unpack(release, "node", tmp_path)
    with (
        temporary_node([sample.set_clock(tmp_path, sample.END)]) as node,
        rankband.connect(node.address) as client,
    ):
        restored = Command(RANKBAND_ADDRESS=node.address).run("restore", tmp_path / kind)
        assert restored.returncode == 0, restored.stderr
        assert sample.answers(client) == expected


@each_release
def test_the_python_api_and_the_command_keep_every_name_and_argument(release):
    for name, facts in ("python", surface.python_facts), ("command", surface.command_facts):
        released = (release / f"{name}.txt").read_text().splitlines()
        assert surface.breaks((f for f in released if not f.startswith(INTERNAL)), facts()) == []


@each_release
def test_the_public_protos_keep_every_field_and_rpc(release):
    released = FileDescriptorSet.FromString((release / "public.binpb").read_bytes())
    current = surface.public_descriptors()
    assert surface.breaks(surface.proto_facts(released), surface.proto_facts(current)) == []
    next(m for file in current.file for m in file.message_type if m.field).field[0].number += 100
    assert len(surface.breaks(surface.proto_facts(released), surface.proto_facts(current))) == 1


@pytest.mark.parametrize(
    ("later", "broken"),
    [
        (lambda a=0, b=1, c=2, *, d=3: None, []),
        (lambda a, *, b=1: None, ["f takes b at 1"]),
        (lambda a, b=2: None, ["f defaults b to 1"]),
        (lambda a, b=1, *, c: None, ["f requires c"]),
    ],
)
def test_the_listing_catches_a_changed_signature(later, broken):
    released = surface.facts_of("f", lambda a, b=1: None)
    assert surface.breaks(released, surface.facts_of("f", later)) == broken


@pytest.mark.parametrize(("version", "older"), [(3, "node"), (1, "caller")])
def test_a_caller_of_another_protocol_is_refused_by_name(node, monkeypatch, version, older):
    monkeypatch.setattr(protocol, "HEADER", (protocol.HEADER[0], f"{version}-{version}"))
    words = f"version 2 and the caller '{version}'; .* on the {older}"
    with rankband.connect(node.address) as client, pytest.raises(rankband.Unavailable, match=words):
        client.leaderboards()


def test_a_node_does_not_join_nodes_of_the_first_release():
    async def scenario():
        cluster = SimulatedCluster()
        node = {"id": "old", "address": "10.0.0.9:7400", "zone": "", "labels": []}
        stored = {"nodes/old": node, "live/old": {"node": "old", "lease": 7, "leaving": False}}
        put = {key: json.dumps({"format": 1, **value}).encode() for key, value in stored.items()}
        cluster.etcd.commit(Transaction(put=put))
        cluster.start()
        assert "10.0.0.9:7400 runs an older release" in str(await cluster.failure())
        assert cluster.etcd.read("").items.keys() == stored.keys()

    simulate(scenario)
