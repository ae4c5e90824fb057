import pytest

from rankband_node.identity import PARTITIONS
from rankband_node.storage.position import START, position_of
from rankband_node.storage.segment import Segment
from tests.chaos.logs import committed_logs
from tests.support.checker import Violation

RECORDS = [(position_of(1, index), b"record %d" % index) for index in (1, 2, 3)]
CUT = [RECORDS[-1][0]]


def replica(data, records, previous=START):
    segment = Segment.following(data / PARTITIONS / "0", 1, previous)
    segment.path.parent.mkdir(parents=True)
    frames = [segment.frame(position, previous, payload) for position, payload in records]
    segment.path.write_bytes(b"".join([segment.header(), *frames]))
    return data


def test_copied_replica_and_uncommitted_tail_agree(tmp_path):
    copied = replica(tmp_path / "a", RECORDS[1:], previous=RECORDS[0][0])
    longer = replica(tmp_path / "b", [*RECORDS, (position_of(2, 4), b"not committed")])
    assert committed_logs([[copied, longer]], CUT) == [RECORDS]


@pytest.mark.parametrize("wrong", [RECORDS[:2], [*RECORDS[:2], (CUT[0], b"another")]])
def test_missing_or_different_record_is_caught(tmp_path, wrong):
    folders = [replica(tmp_path / "a", RECORDS), replica(tmp_path / "b", wrong)]
    for order in (folders, folders[::-1]):
        with pytest.raises(Violation, match="P1"):
            committed_logs([order], CUT)


def test_released_log_is_not_taken_for_the_whole(tmp_path):
    released = replica(tmp_path / "a", RECORDS[1:], previous=RECORDS[0][0])
    with pytest.raises(AssertionError, match="from the start"):
        committed_logs([[released]], CUT)
