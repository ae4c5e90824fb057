"""What a replica must remember beside its log: the epoch it has promised, and its identity."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from rankband_node.storage.disk import Disk
from rankband_node.storage.documents import read_document, write_document

STANDING = "standing"


@dataclass(frozen=True)
class Standing:
    epoch: int = 0  # The latest that it has heard of from a primary.
    # Part of the log's id. It grows when the log may lack records that it had acknowledged.
    generation: int = 0
    unsynced: bool = False  # It acknowledges records before they are synced.
    # A torn tail was cut off, which may have been a damaged commit. No peer has settled that yet.
    torn: bool = False

    @classmethod
    def load(cls, disk: Disk, folder: Path) -> Self:
        return cls(**read_document(disk, folder / STANDING, STANDING) or {})

    def restarted(self, unsynced: bool, has_peers: bool) -> Self:
        """If the last run did not end with a sync, the log is not the one that was in sync.

        With no peer to catch up from, what is left of it has to do.
        """
        generation = self.generation + (self.unsynced and has_peers)
        return replace(self, generation=generation, unsynced=unsynced)

    def save(self, disk: Disk, folder: Path) -> None:
        write_document(disk, folder / STANDING, STANDING, asdict(self))
