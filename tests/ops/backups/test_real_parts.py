"""The command, with real nodes, real etcd and a real S3 server."""

import asyncio
import contextlib
import re
import shlex
import shutil
import stat
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import rankband
from rankband import Submit, aio
from rankband.model.times import to_us
from rankband_coordinator.metadata.records import Cluster
from rankband_node.identity import Identity
from rankband_node.storage.disk import LocalDisk
from rankband_ops.backups.folder import BackupFolder
from rankband_ops.backups.offline import stopped_nodes
from rankband_ops.local.cluster import LocalCluster, temporary_node
from rankband_ops.testing import Server
from rankband_ops.testing.clock import FileClock
from tests.node.archives.test_real_parts import s3  # noqa: F401
from tests.ops.audit.streams import every_board
from tests.ops.backups import game
from tests.ops.cli.running import Command, wait_until

PAGE = Path(__file__).parents[3] / "docs/operating/backups.md"


def on(address, use):
    async def run():
        async with aio.connect(address) as client:
            return await use(client)

    return asyncio.run(run())


async def play(client):
    async def archived():
        season = client.leaderboard("arena").board("season", period=1)
        while not (await season.period()).archived:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    await game.play(client, archived)


def test_from_one_node_to_a_cluster_and_on_after_etcd_is_lost(tmp_path):
    """One story, as every cluster takes seconds to start."""
    with temporary_node() as node:
        on(node.address, play)
        expected = on(node.address, game.everything)
        Command().text("backup", tmp_path / "first", "--address", node.address)
        assert "needs no etcd" in refusal([node.data], "")
    assert stat.S_IMODE((tmp_path / "first").stat().st_mode) == 0o700

    with LocalCluster(3, tmp_path / "old", partitions=5, replicas=2) as cluster:
        address = cluster.addresses[0]
        cut = restore_at_the_third_try(tmp_path / "first", address, tmp_path / "old" / "archive")
        assert on(address, game.everything) == expected
        on(address, game.check_the_map_goes_on)
        check_a_backup_under_writes(tmp_path / "second", address, cut)
        expected = lose_etcd(cluster)

    folders = [node.data for node in cluster.nodes]
    check_refused_directories(folders, tmp_path / "old" / "archive")
    data = [f"--data={folder}" for folder in (tmp_path / "old" / "stale", *folders)]
    Command().text("backup", tmp_path / "third", *data, f"--archive={tmp_path}/old/archive")
    with LocalCluster(2, partitions=3) as cluster:
        address = cluster.addresses[0]
        Command().text("restore", tmp_path / "third", "--address", address)
        assert on(address, every_board) == expected
        on(address, game.check_the_ledger_goes_on)
        assert "is not empty" in Command().failure(
            "restore", tmp_path / "first", "--address", address
        )


def restore_at_the_third_try(backup, address, archive):
    command = Command(RANKBAND_ADDRESS=address)
    with rankband.connect(address) as client:
        file = max(backup.glob("*/ledger/*/*"))
        file.write_bytes((data := file.read_bytes())[:-1])
        assert f"{file} is damaged" in command.failure("restore", backup)
        assert client.leaderboards() == []
        file.write_bytes(data)

        obstacle = archive / client.cluster().status()["cluster"]
        obstacle.touch()  # The restore cannot get past it.
        with command.started("restore", backup) as process:
            wait_until(lambda: "being restored" in str(client.cluster().status()["problems"]))
            process.kill()
    obstacle.unlink()
    return command.json("restore", backup)["cut"]


@contextlib.contextmanager
def writing(leaderboard):
    sent, done = [], threading.Event()

    def write():
        while not done.wait(0.02):
            match = f"m{len(sent)}"
            batch = [Submit(f"w{n}", len(sent) + n, match_id=match) for n in range(1, 11)]
            assert not any(receipt.error for receipt in leaderboard.submit_many(batch))
            sent.extend(batch)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: sent)
        yield sent
        so_far = len(sent)
        wait_until(lambda: len(sent) > so_far + 10)
    finally:
        done.set()
        writer.join()


def check_a_backup_under_writes(backup, address, since):
    """The source's own log says which submits are within the backup's cut."""
    with rankband.connect(address) as client:
        with writing(client.create("load", keep="sum", windows=["all", "season"])) as sent:
            before = {(submit.player, submit.match_id) for submit in list(sent)}
            Command().text("backup", backup, "--address", address)
        events = [e for batch in client.events(after=since, follow=False) for e in batch.events]
        client.delete("load")
    cut, within, sums = BackupFolder(str(backup)).contents().cut, set(), Counter()
    for event in events:
        partition, position, _ = map(int, event.id.split("-"))
        if (event.kind, event.leaderboard) == ("submit", "load") and position <= cut[partition]:
            within.add((event.player, event.match_id))
            sums[event.player] += event.score
    assert before <= within
    assert len(within) < len(sent)

    with temporary_node() as node, rankband.connect(node.address) as client:
        Command().text("restore", backup, "--address", node.address)
        load = client.leaderboard("load")
        for window in ("all", "season"):
            assert {entry.player: entry.score for entry in load.board(window).top(99)} == sums
        again = zip(sent, load.submit_many(sent), strict=True)
        assert {(s.player, s.match_id) for s, r in again if r.status == "duplicate"} == within


def lose_etcd(cluster):
    """Returns the boards as they then were. It leaves an outdated copy of a node's directory."""
    first = cluster.nodes[0]
    with rankband.connect(cluster.addresses) as client:
        late = client.create("late")
        shutil.copytree(first.data, first.data.with_name("stale"), copy_function=copy_if_there)
        late.submit_many(Submit(f"p{n}", n) for n in range(50))
        client.erase("forget-me")
    boards = on(first.address, every_board)
    cluster.etcd.kill()
    shutil.rmtree(first.data.with_name("etcd"))
    assert "is in use by another rankband process" in refusal([first.data], "")
    for node in cluster.nodes:
        node.kill()
    return boards


def copy_if_there(source, target):
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(source, target)


def refusal(folders, archive):
    async def run():
        async with stopped_nodes(folders, str(archive), "id"):
            pass

    with pytest.raises(rankband.Error) as raised:
        asyncio.run(run())
    return str(raised.value)


def check_refused_directories(folders, archive):
    assert "none of the directories holds partition" in refusal(folders[:1], archive)
    assert "is not the data directory" in refusal([*folders, archive], archive)
    assert "give the nodes' --archive" in refusal(folders, "")
    stranger = archive.with_name("stranger")
    stranger.mkdir()
    disk, other = LocalDisk(), Cluster("another", 5, 2)
    Identity.load(disk, stranger, standalone=False).joined(disk, stranger, other)
    assert "belong to different clusters" in refusal([*folders, stranger], archive)


def test_the_pages_examples_print_what_it_shows(s3, tmp_path):  # noqa: F811
    _, bucket = s3
    bucket.create_dir("games")
    (session,) = re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL)
    steps = re.findall(r"^\$ rankband (.*)\n(.*\n)", session, re.MULTILINE)
    assert len(steps) == 3

    def steady(text):
        return re.sub(r"[0-9a-f]{16}|bytes: [0-9,]+", "", text)

    now = datetime(2026, 3, 9, 4, tzinfo=UTC)
    FileClock(clock := tmp_path / "clock").set(to_us(now))
    with (
        Server(now - timedelta(days=1)) as old,
        temporary_node(["--archive=s3://games/archive", f"--clock-file={clock}"]) as new,
        rankband.connect(new.address) as client,
    ):
        arena = old.client.create("arena", windows=["all", "daily"])
        arena.submit_many(Submit(player, 5) for player in ("ana", "bo", "cy"))
        old.advance("1d")
        for line, shown in steps:
            line = line.replace("10.0.0.1:7400", old.address).replace("10.0.2.1:7400", new.address)
            assert steady(Command().text(*shlex.split(line))) == steady(shown)
        archived = client.leaderboard("arena").board("daily", period="2026-03-08")
        assert list(archived.top()) == list(arena.board("daily", periods_ago=1).top())
    with pytest.raises(rankband.Conflict, match="monday is not empty: it holds a backup"):
        BackupFolder("s3://games/backups/monday").check_empty()
