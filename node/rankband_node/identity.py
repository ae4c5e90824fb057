"""Who a data directory belongs to, and the names of what is in it."""

import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from rankband.errors import Error
from rankband_coordinator.metadata.records import Cluster
from rankband_node.storage.disk import Damaged, Disk, ensure_folder
from rankband_node.storage.documents import read_document, write_document

LOCK = "lock"
IDENTITY = "identity"
MAP = "map.sqlite"
PARTITIONS = "partitions"
BANDS = "bands"
SCRATCH = "scratch"
ARCHIVE = "archive"
RESERVE = "reserve"
ALL = (RESERVE, LOCK, IDENTITY, MAP, PARTITIONS, BANDS, SCRATCH, ARCHIVE)


def _random_id() -> str:
    return secrets.token_hex(4)


@dataclass(frozen=True)
class Identity:
    node: str
    standalone: bool  # Its map is in `MAP`, not in etcd.
    cluster: str | None = None  # Set before the node stores anything for a cluster.
    partitions: int = 0  # How many that has, for a backup that is made without the map.

    @classmethod
    def load(
        cls, disk: Disk, folder: Path, standalone: bool, new_id: Callable[[], str] = _random_id
    ) -> Self:
        """Reads the directory's identity, or gives it one."""
        if saved := read_document(disk, folder / IDENTITY, IDENTITY):
            identity = cls(**saved)
        elif disk.names(folder / PARTITIONS):
            raise Damaged(f"{folder / IDENTITY} is missing")
        elif disk.names(folder / BANDS):
            raise Error(
                f"{folder / BANDS} holds files that are not rankband's; use an empty directory"
            )
        else:
            identity = cls(new_id(), standalone)
            write_document(disk, folder / IDENTITY, IDENTITY, asdict(identity))
        if identity.standalone != standalone:
            how = "without" if identity.standalone else "with"
            raise Error(f"{folder} belongs to a node that runs {how} --etcd")
        for name in (PARTITIONS, BANDS):
            ensure_folder(disk, folder / name)
        return identity

    def joined(self, disk: Disk, folder: Path, cluster: Cluster | None) -> Self:
        """Ties the directory to the map's cluster, or refuses if it is tied to another."""
        found = cluster.id if cluster else None
        if self.cluster == found:
            return self
        if self.cluster:
            store = folder / MAP if self.standalone else "etcd"
            holds = f"cluster {found}" if found else "no cluster"
            raise Error(f"{folder} belongs to cluster {self.cluster}, but {store} holds {holds}")
        identity = replace(self, cluster=found, partitions=cluster.partitions if cluster else 0)
        write_document(disk, folder / IDENTITY, IDENTITY, asdict(identity))
        return identity
