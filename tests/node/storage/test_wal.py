"""One test for each kind of damage to the log."""

import random
import struct
import zlib

import pytest

from rankband_node.storage.disk import Damaged, NewerFormat, SyncFailed, ensure_folder
from rankband_node.storage.position import position_of
from rankband_node.storage.wal import Wal
from tests.simulation.disk import ROOT, FakeDisk

FOLDER = ROOT / "log"


def record(index):
    return position_of(1, index), b"record %d" % index * 3


def commit(wal, position, payload):
    wal.append(position, payload)
    wal.sync()


def written(count, segment_bytes=10_000, sync=True):
    disk = FakeDisk()
    ensure_folder(disk, FOLDER)
    Wal.create(disk, FOLDER, 0)
    wal = Wal(disk, FOLDER, segment_bytes)
    for index in range(1, count + 1):
        wal.append(*record(index))
        if sync:
            wal.sync()
    return disk, wal


def contents(wal, position=0):
    records = []
    while batch := wal.read_after(position, 100):
        records += batch
        position = batch[-1][0]
    return records


def reopened(disk):
    return Wal(disk, FOLDER, 10_000)


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :]


def test_records_come_back_across_segments():
    disk, _ = written(20, segment_bytes=200)
    assert len(list(disk.files())) > 5
    assert contents(reopened(disk.after_power_loss())) == list(map(record, range(1, 21)))


def test_a_tail_torn_at_any_byte_is_cut_off():
    disk, wal = written(2)
    before = len(disk.read(wal.newest_file))
    commit(wal, *record(3))
    data = disk.read(wal.newest_file)
    for size in range(before, len(data)):
        for rest in (b"", bytes(len(data) - size), b"\xf7rec" * 30):
            disk.overwrite(wal.newest_file, data[:size] + rest)
            commit(reopened(disk), *record(3))
            assert contents(reopened(disk)) == [record(1), record(2), record(3)]


def test_damage_at_any_byte_before_the_last_record_names_the_file_and_offset():
    disk, wal = written(2)
    before = len(disk.read(wal.newest_file))
    commit(wal, *record(3))
    data = disk.read(wal.newest_file)
    for offset in range(before):
        disk.overwrite(wal.newest_file, flipped(data, offset))
        with pytest.raises(Damaged, match=r"0000000000001\.wal is damaged at offset \d+"):
            reopened(disk)
        assert disk.read(wal.newest_file) == flipped(data, offset)


def test_the_end_of_an_older_segment_is_no_torn_tail():
    disk, _ = written(20, segment_bytes=200)
    first = next(disk.files())
    disk.overwrite(first, disk.read(first)[:-1])
    with pytest.raises(Damaged, match=first.name):
        reopened(disk)


def test_a_missing_segment_is_noticed():
    disk, _ = written(20, segment_bytes=200)
    disk.remove(list(disk.files())[2])
    with pytest.raises(Damaged, match="records are missing between"):
        reopened(disk)


@pytest.mark.parametrize("seed", range(20))
def test_a_hole_among_unsynced_records_is_a_torn_tail(seed):
    disk, wal = written(3)
    for index in range(4, 10):
        wal.append(*record(index))
    records = contents(reopened(disk.after_power_loss(random.Random(seed))))
    assert records == list(map(record, range(1, max(3, len(records)) + 1)))


def test_a_full_disk_leaves_the_log_as_it_was():
    disk, wal = written(1)
    disk.full = True
    with pytest.raises(OSError, match="No space"):
        commit(wal, *record(2))
    disk.full = False
    commit(wal, *record(2))
    assert contents(reopened(disk)) == [record(1), record(2)]


def test_a_failed_fsync_is_no_ordinary_error():
    disk, wal = written(1)
    disk.sync_fails = True
    with pytest.raises(SyncFailed):
        commit(wal, *record(2))


def test_only_covered_segments_are_released():
    disk, wal = written(20, segment_bytes=200)
    wal.release(covered=record(10)[0], kept_bytes=0)
    wal = reopened(disk.after_power_loss())
    assert not wal.holds(record(3)[0])
    assert contents(wal, record(10)[0]) == list(map(record, range(11, 21)))


def test_a_position_of_another_epoch_is_not_held():
    _, wal = written(3)
    assert wal.holds(position_of(1, 2))
    assert not wal.holds(position_of(2, 2))


@pytest.mark.parametrize("kept", range(12))
def test_a_divergent_tail_is_cut_off_durably(kept):
    disk, wal = written(12, segment_bytes=200)
    wal.cut_after(kept and record(kept)[0])
    expected = list(map(record, range(1, kept + 1)))
    assert contents(reopened(disk.after_power_loss())) == expected
    commit(wal, position_of(2, kept + 1), b"new")
    assert contents(reopened(disk)) == [*expected, (position_of(2, kept + 1), b"new")]
    assert wal.latest_within(position_of(1, 20)) == (kept and record(kept)[0])


def test_a_newer_format_is_refused_by_name():
    disk, wal = written(1)
    header = struct.pack(">8sIQQ", b"rbandwal", 3, 0, 0)
    disk.overwrite(wal.newest_file, header + zlib.crc32(header).to_bytes(4))
    with pytest.raises(NewerFormat, match="has format 3"):
        reopened(disk)
