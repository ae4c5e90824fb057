"""Whichever bit of a run or a document is flipped, that is damage, and never a newer format."""

import numpy as np
import pytest

from rankband_node.storage.disk import Damaged
from rankband_node.storage.documents import read_document, write_document
from rankband_node.storage.run_file import RunFileBuilder, open_run
from tests.simulation.disk import ROOT, FakeDisk

PATH = ROOT / "file"


def run(disk):
    builder = RunFileBuilder(disk, PATH)
    builder.add(np.array([b"a", b"bc"]))
    builder.finish(removed=False)
    return lambda: open_run(disk, PATH, removed=False).keys.tolist() == [b"a", b"bc"]


def document(disk):
    write_document(disk, PATH, "kind", {"a": 1})
    return lambda: read_document(disk, PATH, "kind") == {"a": 1}


@pytest.mark.parametrize("write", [run, document])
def test_every_flipped_bit_and_every_cut_is_damage(write):
    disk = FakeDisk()
    reads_back = write(disk)
    assert reads_back()
    data = disk.read(PATH)
    flips = [(int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    for damaged in flips + [data[:size] for size in range(len(data))]:
        disk.overwrite(PATH, damaged)
        with pytest.raises(Damaged, match=f"{PATH} is damaged"):
            reads_back()
