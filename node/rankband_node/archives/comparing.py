"""Comparing the files of a period with the ledger. Every call blocks."""

import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rankband.model.checks import SEPARATOR
from rankband.transport import Keys
from rankband_node.archives import names
from rankband_node.archives.columns import KEY, from_binary
from rankband_node.archives.reader import ArchivedTable, Archives
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable
from rankband_node.ledger.rows import keys_of
from rankband_node.storage.sorted_set import Level, Run, View
from rankband_node.storage.sorted_set.digest import digest

Rekey = Callable[[Keys], Keys]

AS_KEYS: Mapping[str, Rekey] = {names.RANKS: np.copy, names.INDEX: keys_of}  # For each table.


class Summary(NamedTuple):
    entries: int
    digest: int  # The sum of the hashes of their keys.

    @classmethod
    def from_manifest(cls, manifest: Mapping[str, Any]) -> Self:
        return cls(manifest["entries"], int(manifest["digest"], 16))

    def to_manifest(self) -> dict[str, Any]:
        return {"entries": self.entries, "digest": f"{self.digest:016x}"}


def check_stop(stop: threading.Event) -> None:
    if stop.is_set():
        raise ArchiveUnavailable("the node is stopping")


def summarize(
    store: ArchiveStore, folder: str, listing: Any, rekey: Rekey, stop: threading.Event
) -> Summary:
    """Reads every column of a table, so that every page's checksum is tested."""
    archives, count, total = Archives(store), 0, 0
    for file, group, *_ in ArchivedTable(archives, folder, listing).groups:
        check_stop(stop)
        keys = from_binary(archives.read(file, group, None)[KEY])
        ((more, hashes),) = digest(View([Level([Run(keys, False)])]), rekey)
        count, total = count + more, (total + hashes) % 2**64
    return Summary(count, total)


@dataclass(frozen=True)
class Moderated:
    """Entries that the ledger may have changed since. The archive is revised for them later."""

    patches: View
    erased: Collection[bytes]
    mark_bytes: int

    def keys_of_others(self, rows: Keys) -> Keys:
        slots = np.strings.slice(rows, 0, -self.mark_bytes).tolist()
        kept = [
            not patch and slot.partition(SEPARATOR)[0] not in self.erased
            for slot, patch in zip(slots, self.patches.find(slots), strict=True)
        ]
        return keys_of(rows).compress(kept)


def check_found(
    store: ArchiveStore,
    folder: str,
    manifest: Mapping[str, Any],
    entries: View,
    moderated: Moderated,
    stop: threading.Event,
) -> None:
    """For a period that was written before: by this cluster, or by a copy of it."""
    stated = Summary.from_manifest(manifest)
    where, advice = f"{store.location}/{folder}", "move it away to have it written again"
    for name, rekey in AS_KEYS.items():
        if name not in manifest or summarize(store, folder, manifest[name], rekey, stop) != stated:
            raise ArchiveUnavailable(f"the {name} in {where} differ from its manifest; {advice}")
    held, others = Summary(*digest(entries, keys_of)[0]), moderated.keys_of_others
    if held == stated:
        return
    archived = summarize(store, folder, manifest[names.INDEX], others, stop)
    if archived != Summary(*digest(entries, others)[0]):
        raise ArchiveUnavailable(
            f"the {stated.entries:,} entries in {where} differ from the ledger's {held.entries:,}; "
            f"if no copy of this cluster uses that archive, {advice}"
        )
