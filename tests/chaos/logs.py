"""The committed logs, read from the WAL files of nodes that have ended."""

from rankband_node.identity import PARTITIONS
from rankband_node.storage.position import START
from rankband_node.storage.segment import SUFFIX, Segment
from tests.support.checker import require


def committed_logs(holders, cut):
    """For each partition, its records up to `cut`. The directories that hold it must agree."""
    return [
        _agreed([folder / PARTITIONS / str(number) for folder in holders[number]], last)
        for number, last in enumerate(cut)
    ]


def _agreed(replicas, last):
    """A replica that was rebuilt from a copy has only the end of the log."""
    logs = {replica: _read(replica) for replica in replicas}
    whole = next((records for previous, records in logs.values() if previous == START), None)
    assert whole is not None, (
        f"no replica of partition {replicas[0].name} has its log from the start, so it cannot be "
        "checked: the load was enough to release log, or every replica was rebuilt from a copy"
    )
    committed = [record for record in whole if record[0] <= last]
    reached = committed[-1][0] if committed else START
    require(reached == last, "P1", f"partition {replicas[0].name} lacks position {last:x}")
    for replica, (previous, records) in logs.items():
        held = [record for record in records if record[0] <= last]
        expected = [record for record in committed if record[0] > previous]
        require(held == expected, "P1", f"the log in {replica} differs from another replica's")
    return committed


def _read(replica):
    """The position before the log's first record, and the position and payload of each."""
    paths = sorted(replica.glob(f"*{SUFFIX}"))
    require(paths, "P1", f"{replica} holds no log")
    segments, records = [], []
    for path in paths:
        data = path.read_bytes()
        segments.append(segment := Segment.scan(path, data, is_last=path == paths[-1]))
        if segment.positions:
            first = segment.offsets[0]
            records += segment.records(data[first : segment.size], first)
    return segments[0].previous, records
