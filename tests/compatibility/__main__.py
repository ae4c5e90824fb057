"""`make release-samples`: keeps what this version stores and offers, for later ones to match."""

import contextlib
import json
import select
import shutil
import tarfile
import tempfile
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import rankband
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import NodeProcess
from tests.compatibility import sample, surface
from tests.ops.cli.running import Command

RELEASE = Path(__file__).with_name("releases") / version("rankband")


def keep(folder, name, answers):
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return None if member.name.endswith(".log") and "continuous" not in member.name else member

    with tarfile.open(RELEASE / f"{name}.tar.xz", "w:xz") as packed:
        packed.add(folder, ".", filter=anonymous)
    (RELEASE / f"{name}.json").write_text(json.dumps(answers, indent=1) + "\n")


@contextlib.contextmanager
def serving(data, options):
    with (
        NodeProcess(data, options=options).wait_ready() as node,
        rankband.connect(node.address) as client,
    ):
        yield node, client


@contextlib.contextmanager
def following(node, folder):
    """The backup has one base, from before the block."""
    arguments = "backup", folder / "continuous", "--follow", "--base-every=30d"
    with Command(RANKBAND_ADDRESS=node.address).started(*arguments) as follower:
        # A base is whole only once the logs have passed its moment, so the clock has to run.
        now = sample.START
        while not select.select([follower.stdout], [], [], 0.1)[0]:
            sample.set_clock(folder, now := now + timedelta(milliseconds=100))
        assert follower.stdout.readline().startswith("saved a base")
        yield
        follower.terminate()
        assert follower.wait() == 0


def keep_node(folder):
    """It was stopped once and killed once, so it has snapshots and a log after them."""
    clock = [sample.set_clock(folder, sample.START)]
    with serving(folder / "data", clock) as (_, client):
        sample.play_first_day(client)
        sample.play_across_players(client)
    with serving(folder / "data", clock) as (node, client):
        with following(node, folder):
            sample.set_clock(folder, sample.END)
            sample.play_second_day(client)
        Command(RANKBAND_ADDRESS=node.address).text("backup", str(folder / "backup"))
        node.kill()
    copy = shutil.copytree(folder / "data", folder.with_name("copy"))
    with serving(copy, clock) as (_, client):
        keep(folder, "node", sample.answers(client))


def keep_cluster(folder):
    clock = [sample.set_clock(folder, sample.START)]
    with (
        LocalCluster(2, folder, partitions=2, options=clock) as cluster,
        rankband.connect(cluster.addresses) as client,
    ):
        sample.play_first_day(client)
        sample.play_across_players(client)
        client.leaderboard("arena").board().split(at_score=50)
        sample.set_clock(folder, sample.END)
        sample.play_second_day(client)
    sample.dump_etcd(folder)
    copy = shutil.copytree(folder, folder.with_name("twin"))
    shutil.rmtree(folder / "etcd")
    with (
        LocalCluster(data=copy, options=clock) as cluster,
        rankband.connect(cluster.addresses) as client,
    ):
        keep(folder, "cluster", sample.answers(client))


def main():
    if RELEASE.exists():
        raise SystemExit(f"{RELEASE} exists, and what a release stored never changes")
    RELEASE.mkdir(parents=True)
    (RELEASE / "python.txt").write_text("\n".join(sorted(set(surface.python_facts()))) + "\n")
    (RELEASE / "command.txt").write_text("\n".join(sorted(set(surface.command_facts()))) + "\n")
    (RELEASE / "public.binpb").write_bytes(surface.public_descriptors().SerializeToString())
    with tempfile.TemporaryDirectory() as scratch:
        for write in (keep_node, keep_cluster):
            (folder := Path(scratch, write.__name__)).mkdir()
            write(folder)


main()
