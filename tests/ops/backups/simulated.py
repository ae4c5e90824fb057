"""The command's work on real nodes in simulated time, with real files."""

import contextlib
import tempfile
from functools import partial

import pyarrow.parquet as pq

from rankband_ops.backups import restoring
from rankband_ops.backups.folder import BackupFolder
from rankband_ops.backups.online import frozen_cluster
from rankband_ops.backups.saving import back_up
from tests.ops.backups.game import play
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.support.timed_scene import Scene

SIZES = {"feed_bytes": 1_500, "segment_bytes": 20_000, "snapshot_log_bytes": 20_000}


def quiet(stage, done, total):
    pass


def place(s, name="backup"):
    """It is removed with the scene's archive."""
    return s.archive / f".{name}"


async def played(s):
    await play(s.client, s.settled, lambda: s.now)


async def save(s, name="backup"):
    source = partial(frozen_cluster, s.cluster.client()._router)
    return await back_up(source, BackupFolder(str(place(s, name))), quiet)


async def restore(target, path):
    folder = BackupFolder(str(path))
    router = target.cluster.client()._router
    return await restoring.restore(router, folder, folder.contents(), quiet)


@contextlib.asynccontextmanager
async def new_cluster(s, nodes=1, partitions=2, replicas=1, archive=True, **settings):
    """A scene beside `s`, whose clocks show the same time."""
    folder = tempfile.mkdtemp(dir=s.archive, prefix=".") if archive else ""
    chosen = tiny(archive=folder, row_group_keys=4, **(SIZES | settings))
    async with SimulatedCluster(nodes, partitions, replicas, chosen) as cluster:
        target = Scene(cluster, type(s.archive)(folder))
        target.jump(seconds=(s.now - target.now).total_seconds())
        yield target


def when_called(s, method, action, times=1):
    """Calls `action` as that many requests of a method have reached a node."""
    left = times

    def watch(address, called, request):
        nonlocal left
        if method in (called, None) and not (left := left - 1):
            action()

    s.cluster.wires.watch = watch


def all_bytes(folder):
    """What its files hold, without their compression."""
    found = []
    for path in filter(type(folder).is_file, folder.rglob("*")):
        is_table = path.suffix == ".parquet"
        found.append(repr(pq.read_table(path).to_pydict()) if is_table else path.read_text())
    return "".join(found)
