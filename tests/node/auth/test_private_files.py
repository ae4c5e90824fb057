"""No other user of the machine can read what a node writes, whatever the umask."""

import os
import stat
import tarfile
from pathlib import Path

import pytest

import rankband
from rankband_node.archives.store import ArchiveStore
from rankband_ops.local.processes import NodeProcess
from tests.ops.cli.running import wait_until

RELEASED = Path(__file__).parents[2] / "compatibility/releases/0.1.0/node.tar.xz"


@pytest.fixture(autouse=True)
def no_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


def modes(*paths):
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


def test_all_that_a_new_node_writes_is_private(tmp_path):
    with (
        NodeProcess(tmp_path / "new/data").wait_ready() as node,
        rankband.connect(node.address) as client,
    ):
        arena = client.create("arena", windows=["season"], grace="0s")
        arena.add_signing_key("k1", "only-for-this-test")
        arena.submit("ana", 1)
        arena.end_season(1)
        wait_until(lambda: arena.board(period=1).period().archived)
    assert list(tmp_path.rglob("*.parquet"))
    assert modes(*tmp_path.rglob("*")) == {0o600, 0o700}


def test_a_directory_and_an_archive_of_the_first_release_are_closed(tmp_path):
    data, archive = tmp_path / "data", tmp_path / "archive"
    with tarfile.open(RELEASED) as packed:
        packed.extractall(tmp_path / "packed", filter="data")
    next((tmp_path / "packed").rglob("map.sqlite")).parent.rename(data)
    (data / "archive").rename(archive)
    (archive / "notes").mkdir()
    for path in (data, archive, *data.rglob("*"), *archive.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (cluster,) = archive.glob("?" * 16)
    with NodeProcess(data, options=[f"--archive={archive}"]).wait_ready():
        wait_until(lambda: modes(cluster) == {0o700})
    assert modes(data, *data.iterdir()) == {0o600, 0o700}
    assert modes(archive, archive / "notes") == {0o755}


def test_a_folder_that_holds_other_things_keeps_its_own_mode(tmp_path):
    (data := tmp_path / "home").mkdir(0o755)
    (data / "notes.txt").touch(0o644)
    with NodeProcess(data).wait_ready():
        assert modes(data, data / "notes.txt", data / "map.sqlite") == {0o755, 0o644, 0o600}


@pytest.mark.parametrize(
    ("root", "expected"),
    [(0o2775, {0o2770, 0o660}), (0o2750, {0o2750, 0o640}), (0o777, {0o700, 0o600})],
)
def test_an_archive_is_shared_with_a_group_only_by_the_setgid_bit(tmp_path, root, expected):
    tmp_path.chmod(root)
    store = ArchiveStore(str(tmp_path))
    store.put("0123456789abcdef/1-arena/manifest.json", b"{}")
    store.prepare(".trial")
    assert modes(*tmp_path.rglob("*")) == expected
