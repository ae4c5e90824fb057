"""A node's sizes and periods. Tests shrink them, so that merges and rolls happen all the time."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rankband.timing import UNDO_SECONDS

Fsync = Literal["always", "everysec"]


_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _usable_memory() -> int:
    """The machine's, or less in a container that has a limit."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(physical, int(limit)) if limit.isdecimal() else physical


@dataclass(frozen=True)
class Settings:
    fsync: Fsync = "always"

    zone: str = ""  # Copies go to nodes of different zones.
    rebuild_after_seconds: float = 300.0  # How long a node is away before it counts as lost.

    labels: tuple[str, ...] = ()  # A leaderboard's bands can be pinned to one.
    memory_bytes: int = field(default_factory=_usable_memory)  # What entries may take.

    slow_call_seconds: float = 0.5  # A submit or read that takes this long is logged. 0 logs none.

    # Connections
    ping_after_seconds: float = 45.0  # Of silence from a caller.
    ping_timeout_seconds: float = 30.0  # Without an answer to a ping, a connection is closed.

    # Sorted sets
    head_keys: int = 512  # A head freezes into a run at this size.
    level_growth: int = 4  # A level is merged once the newer ones reach its size over this.
    most_levels: int = 24  # Past this, writes wait for merges.
    chunk_keys: int = 65_536  # What a merge or a copy takes from a run at a time.
    run_file_bytes: int = 16 * 2**20  # A merge of this much writes to a file, not to memory.

    # The ledger
    batch_rows: int = 4_000  # Submits in one record.
    queue_entries: int = 100_000  # The most that a node's waiting submits may change.
    compaction_rows: int = 2_000  # Rows of history that one step of forgetting looks at.
    edit_rows: int = 500  # Entries or submits that one step of moderation changes.
    segment_bytes: int = 16 * 2**20
    snapshot_log_bytes: int = 32 * 2**20  # Log written between snapshots.
    kept_log_bytes: int = 256 * 2**20  # Log kept for followers that are behind.

    # Bands
    undo_seconds: float = UNDO_SECONDS
    band_snapshot_seconds: float = 10.0
    feed_bytes: int = 4 * 2**20  # The size at which a feed's reply is full.
    retain_seconds: float = 60.0  # How long a scan's or a copy's runs outlast their last use.
    most_retained: int = 4_096

    # Archives
    archive: str = ""  # A folder or an S3 prefix. Without one, final periods stay in memory.
    row_group_keys: int = 8_192
