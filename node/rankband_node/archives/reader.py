"""Reading an archive a few row groups at a time. Every call blocks, on any thread."""

import copy
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankband.model.checks import SEPARATOR
from rankband.model.keys import after_prefix
from rankband.transport import Counts, Keys, to_keys
from rankband_node.archives import names
from rankband_node.archives.columns import DATA, KEY, from_binary
from rankband_node.archives.manifest import read_manifest, revision_in_force
from rankband_node.archives.store import ArchiveStore
from rankband_node.ledger.rows import key_of
from rankband_node.storage.sorted_set import Run
from rankband_node.storage.sorted_set.runs import NO_KEYS

_STRIDE_KEYS = 4_096


class Archives:
    """Opens archives, and keeps what was read last. An archive's files never change."""

    def __init__(self, store: ArchiveStore) -> None:
        self.store = store
        self.table = functools.lru_cache(maxsize=256)(self._table)
        self.hiding = functools.lru_cache(maxsize=256)(self._hiding)
        self.keys = functools.lru_cache(maxsize=96)(self._keys)
        self._footer = functools.lru_cache(maxsize=32)(self._read_footer)

    def _table(self, folder: str, name: str, rewrites: int) -> "ArchivedTable":
        revision = revision_in_force(self.store, folder, rewrites) if rewrites else names.FIRST
        manifest = read_manifest(self.store, folder, revision)
        with self.store.using(f"{folder}/{names.manifest_name(revision)}"):
            if name not in manifest:
                raise ValueError(f"it lists no {name}")
        return ArchivedTable(self, folder, manifest[name], revision)

    def _hiding(
        self, folder: str, name: str, rewrites: int, players: frozenset[bytes]
    ) -> "ArchivedTable":
        """The table without some players who are being erased."""
        rows = self.table(folder, names.INDEX, rewrites).rows_of(players) if players else []
        keys = rows if name == names.INDEX else sorted(map(key_of, rows))
        return self.table(folder, name, rewrites).without(keys)

    def _read_footer(self, file: str) -> pq.FileMetaData:
        with self.store.open(file) as source:
            return pq.ParquetFile(source).metadata

    def read(self, file: str, group: int, columns: list[str] | None) -> pa.Table:
        footer = self._footer(file)
        with self.store.open(file) as source:
            parquet = pq.ParquetFile(source, metadata=footer, page_checksum_verification=True)
            return parquet.read_row_group(group, columns, use_threads=False)

    def _keys(self, file: str, group: int, first: bytes, count: int) -> Keys:
        keys = from_binary(self.read(file, group, [KEY])[KEY])
        with self.store.using(file):
            if (len(keys), keys[0]) != (count, first):
                raise ValueError("it does not match its manifest")
        return keys


class ArchivedTable:
    """Sorted keys in Parquet files, with the reads of a `View`."""

    def __init__(
        self,
        archives: Archives,
        folder: str,
        listing: Mapping[str, Any],
        revision: names.Revision = names.FIRST,
    ) -> None:
        self._archives = archives
        self.revision = revision
        self.groups = [
            (f"{folder}/{file['name']}", number, bytes.fromhex(first), int(count))
            for file in listing["files"]
            for number, (first, count) in enumerate(file["groups"])
        ]
        self._firsts = np.array([first for _, _, first, _ in self.groups], np.bytes_)
        self._last = np.bytes_(bytes.fromhex(listing["last"]))
        self._before = np.cumsum([0, *(count for *_, count in self.groups)])
        self.size = int(self._before[-1])
        self._hidden = NO_KEYS
        self._hidden_before = np.zeros(0, np.int64)  # How many keys that show come before each.
        self._rows_of: dict[bytes, list[bytes]] = {}

    def without(self, keys: Sequence[bytes]) -> Self:
        """`keys` are some of its own, in order."""
        if not keys:
            return self
        table, hidden = copy.copy(self), np.array(keys)
        table._hidden, table.size = hidden, self.size - len(keys)
        table._hidden_before = self.count_below(hidden) - np.arange(len(keys))
        return table

    def rows_of(self, players: Collection[bytes]) -> list[bytes]:
        """For an index. It remembers the last answer, as the next question is much the same."""
        known = self._rows_of
        self._rows_of = found = {
            player: known[player]
            if player in known
            else self.take(self.starting_with(player + SEPARATOR)).tolist()
            for player in sorted(players)
        }
        return [row for rows in found.values() for row in rows]

    def _keys(self, group: int) -> Keys:
        return self._archives.keys(*self.groups[group])

    def count_below(self, probes: Keys) -> Counts:
        homes = np.where(probes > self._last, -1, self._firsts.searchsorted(probes) - 1)
        counts = np.where(probes > self._last, self._before[-1], 0)
        for home in np.unique(homes[homes >= 0]).tolist():
            among = homes == home
            counts[among] = self._before[home] + Run(self._keys(home), False).below(probes[among])
        return counts - Run(self._hidden, False).below(probes) if len(self._hidden) else counts

    def places(self, probes: Sequence[bytes]) -> list[int]:
        counts: list[int] = self.count_below(to_keys(probes)).tolist()
        return counts

    def _between(self, start: bytes, end: bytes) -> tuple[int, int]:
        first, last = self.count_below(np.array([start, end])).tolist()
        return first, max(first, last)

    def _homes(self, places: Sequence[int]) -> Iterator[tuple[int, Counts]]:
        """For places in ascending order: each row group, and the rows in it."""
        rows = np.array(places, np.int64)
        rows += self._hidden_before.searchsorted(rows, "right")
        homes = self._before.searchsorted(rows, "right") - 1
        for home in np.unique(homes).tolist():
            yield home, rows[homes == home] - self._before[home]

    def take(self, places: Sequence[int]) -> Keys:
        return np.concatenate([NO_KEYS, *(self._keys(h)[rows] for h, rows in self._homes(places))])

    def data(self, places: Sequence[int]) -> list[bytes]:
        found = []
        for home, rows in self._homes(places):
            file, number, *_ = self.groups[home]
            column = self._archives.read(file, number, [DATA])[DATA]
            found += [datum or b"" for datum in column.take(rows).to_pylist()]
        return found

    def walk(self, start: bytes, end: bytes, take: int, *, backward: bool = False) -> Keys:
        places = range(*self._between(start, end))
        return self.take(places[max(0, len(places) - take) :] if backward else places[:take])

    def keys(self, start: bytes, end: bytes, take: int, *, backward: bool = False) -> list[bytes]:
        keys: list[bytes] = self.walk(start, end, take, backward=backward).tolist()
        return keys

    def skip(self, start: bytes, end: bytes, count: int) -> bytes:
        keys = self.take(range(*self._between(start, end))[count : count + 1])
        return bytes(keys[0]) if len(keys) else end

    def sample(self, start: bytes, end: bytes, take: int, every: int) -> Keys:
        return self.take(range(*self._between(start, end))[::every][:take])

    def distinct(self, start: bytes, end: bytes, take: int, width: int) -> list[bytes]:
        found: list[bytes] = []
        while len(found) < take and len(keys := self.walk(start, end, _STRIDE_KEYS)):
            found += [
                key.ljust(width, b"\0") for key in np.unique(keys.astype(f"S{width}")).tolist()
            ]
            start = after_prefix(found[-1])
        return found[:take]

    def starting_with(self, prefix: bytes) -> range:
        return range(*self._between(prefix, after_prefix(prefix)))

    def find(self, prefixes: Sequence[bytes]) -> list[tuple[int, bytes]]:
        """The place of the key that starts with each prefix, and that key or b""."""
        places = self.count_below(np.array(prefixes)).tolist()
        distinct = sorted(set(places) - {self.size})
        keys = dict(zip(distinct, self.take(distinct).tolist(), strict=True))
        found = ((place, keys.get(place, b"")) for place in places)
        return [
            (place, key if key.startswith(prefix) else b"")
            for (place, key), prefix in zip(found, prefixes, strict=True)
        ]
