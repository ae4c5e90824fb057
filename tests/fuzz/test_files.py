"""Spoiled logs, runs and documents: the data comes back as it was, or an error names the file."""

import asyncio
import json
import struct
import tracemalloc
import zlib
from random import Random

import numpy as np
import pytest

from rankband import Submit
from rankband_node.settings import Settings
from rankband_node.storage.disk import Damaged, NewerFormat
from rankband_node.storage.documents import read_document, write_document
from rankband_node.storage.position import position_of
from rankband_node.storage.run_file import RunFileBuilder, open_run
from rankband_node.storage.run_store import SNAPSHOT, RunStore, Storage
from rankband_node.storage.sorted_set import Level
from rankband_node.storage.wal import Wal
from tests.fuzz.mutations import NUMBERS, check_clear, seeded, spoil_bytes, spoil_json
from tests.simulation.disk import ROOT, FakeDisk
from tests.simulation.loop import simulate
from tests.support.timed_scene import rows, scene


def opened(path, open_):
    """What `open_` returns, or None if it names the file. It must not believe a length."""
    tracemalloc.start()
    try:
        return open_()
    except (Damaged, NewerFormat) as error:
        refusal = error
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 4 * 2**20
    check_clear(refusal)
    assert str(path) in str(refusal)
    return None


@seeded
def test_a_spoiled_log_loses_at_most_a_torn_tail(seed):
    random, written = Random(seed), FakeDisk()
    Wal.create(written, ROOT, 0)
    wal, records = Wal(written, ROOT, 200), []
    for index in range(1, 15):
        records.append((position_of(1 + index // 5, index), random.randbytes(random.randrange(50))))
        wal.append(*records[-1])
        wal.sync()
    for _ in range(500):
        disk = written.after_power_loss()
        path = random.choice(paths := list(disk.files()))
        disk.overwrite(path, spoil_bytes(random, disk.read(path)))
        if wal := opened(path, lambda disk=disk: Wal(disk, ROOT, 200)):
            found = []
            while more := wal.read_after(found[-1][0] if found else 0, 100):
                found += more
            assert found == records[: len(found)]
            assert found == records or path == paths[-1]


@seeded
def test_a_spoiled_run_is_named_even_if_its_checksum_fits(seed):
    random, disk, path = Random(seed), FakeDisk(), ROOT / "keys.run"
    builder = RunFileBuilder(disk, path)
    builder.add(keys := np.array([b"a", b"bcd", b"ef"]))
    builder.finish(removed=False)
    good = disk.read(path)
    for _ in range(500):
        disk.overwrite(path, spoil_bytes(random, good))
        if run := opened(path, lambda: open_run(disk, path, False)):
            assert run.keys.tolist() == keys.tolist()
        count, width = random.choice(NUMBERS), random.choice(NUMBERS) % 2**32
        body = keys.tobytes() + struct.pack(">QII8s", count, width, 1, b"rbandrun")
        disk.overwrite(path, body + zlib.crc32(body).to_bytes(4))
        run = opened(path, lambda: open_run(disk, path, False))
        assert bool(run) == (count == width == 3)


@seeded
def test_a_spoiled_snapshot_is_named_even_if_its_checksum_fits(seed):
    random, written, folder = Random(seed), FakeDisk(), ROOT / "shelf"

    def run_store(disk):
        return RunStore(Storage(disk, Settings()), folder, ["keys"])

    async def save():
        (saved := run_store(written)).apply("keys", Level.of([b"a", b"b" * 200]))
        await saved.snapshot(lambda: 7)

    simulate(save)
    good = read_document(written, path := folder / SNAPSHOT, SNAPSHOT)
    for _ in range(300):
        disk = written.after_power_loss()
        disk.overwrite(path, spoil_bytes(random, disk.read(path)))
        if found := opened(path, lambda disk=disk: run_store(disk)):
            assert (found.saved_state, found.sets["keys"].view().size) == (7, 2)
        write_document(disk, path, SNAPSHOT, value := spoil_json(random, good))
        if opened(folder, lambda disk=disk: run_store(disk)):
            assert type(value["next_file"]) is int, json.dumps(value)[:200]


@pytest.mark.parametrize("body", [b"{", b"[" * 100_000, b"\xff"], ids=["cut", "deep", "not text"])
def test_a_document_that_is_not_json_is_named_even_if_its_checksum_fits(body):
    disk, title = FakeDisk(), b"rankband kind 1 "
    disk.open(ROOT / "file").append(b"%b%08x\n%b" % (title, zlib.crc32(title + body), body))
    with pytest.raises(Damaged, match=f"{ROOT}/file is damaged"):
        read_document(disk, ROOT / "file", "kind")


@seeded
def test_a_node_with_any_file_spoiled_names_it_or_has_every_entry(seed):
    @scene(nodes=1, partitions=1, archive=False, seed=seed)
    async def run(scene):
        random, cluster, (machine,) = Random(seed), scene.cluster, scene.cluster.machines
        arena = await scene.client.create("arena")
        for start in range(0, 40, 4):
            await arena.submit_many(Submit(f"p{n}", n, data=b"x") for n in range(start, start + 4))
        expected = await rows(arena.board())
        await machine.stop()
        written, by_kind = machine.disk, {}
        for path in written.files():
            by_kind.setdefault((path.parts[2], path.suffix or path.name), []).append(path)
        for paths in list(by_kind.values()) * 3:
            machine.disk = disk = written.after_power_loss()
            disk.overwrite(path := random.choice(paths), spoil_bytes(random, disk.read(path)))
            try:
                machine.start()
            except Damaged as error:
                cluster.failures.append(error)
            reading = asyncio.create_task(rows(cluster.client().leaderboard("arena").board()))
            while not (cluster.failures or reading.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            if cluster.failures:
                reading.cancel()
                check_clear(failure := cluster.failures.pop())
                assert str(path) in str(failure)
                assert "bands" not in path.parts
            else:
                assert reading.result() == expected
            machine.kill()

    run()
