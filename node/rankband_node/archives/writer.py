"""Writing one period as Parquet, and reading it back to verify it. Every call blocks."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankband.model.definition import Definition
from rankband.model.keys import END_OF_KEYS, after_prefix
from rankband.model.periods import Span
from rankband.transport import Keys
from rankband_node.archives import names
from rankband_node.archives.columns import DATA, KEY, RankTables, index_table
from rankband_node.archives.comparing import AS_KEYS, Summary, check_stop, summarize
from rankband_node.archives.manifest import write_manifest
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable
from rankband_node.ledger.rows import keys_of
from rankband_node.settings import Settings
from rankband_node.storage.sorted_set import View
from rankband_node.storage.sorted_set.digest import digest
from rankband_node.storage.sorted_set.runs import NO_KEYS

_FILE_BYTES = 32 * 2**20  # A file is made in memory, and ends with the row group that passes this.
_OF_BOARDS = ("leaderboard", "window", "period", "scope")


@dataclass(frozen=True)
class Contents:
    """Some periods as the ledger has them at one cut."""

    cut: tuple[int, ...]
    entries: View
    extras: View
    keys: View


@dataclass(frozen=True)
class Writer:
    store: ArchiveStore
    settings: Settings
    definition: Definition
    contents: Contents
    stop: threading.Event
    revision: names.Revision = names.FIRST

    def write(self, folder: str, span: Span, *, with_index: bool) -> None:
        """An index, by which players are looked up, needs the contents to be this period alone."""
        definition, contents, end = self.definition, self.contents, after_prefix(span.prefix)
        period = definition.schedule.describe(span)
        manifest: dict[str, Any] = {
            "definition": definition.to_json(),
            "window": period.window,
            "period": period.id,
            "start": period.start and period.start.isoformat(),
            "end": period.end and period.end.isoformat(),
            "cut": contents.cut,
        }
        rows = self.settings.row_group_keys
        tables = {
            names.RANKS: (
                contents.keys.pieces(span.prefix, end, rows),
                RankTables(definition, span, contents.extras).table,
            )
        }
        if with_index:
            tables[names.INDEX] = (
                contents.entries.pieces(b"", END_OF_KEYS, rows),
                partial(index_table, extras=contents.extras, definition=definition),
            )
        expected = Summary(*digest(contents.entries, keys_of, [b"", span.prefix, end])[1])
        manifest |= expected.to_manifest()
        for name, (pieces, table_of) in tables.items():
            manifest[name] = listing = self._write_table(folder, name, pieces, table_of)
            if summarize(self.store, folder, listing, AS_KEYS[name], self.stop) != expected:
                raise ArchiveUnavailable(f"the {name} written to {folder} differ from the ledger")
        write_manifest(self.store, folder, manifest, self.revision)

    def _write_table(
        self, folder: str, name: str, pieces: Iterator[Keys], table_of: Callable[[Keys], pa.Table]
    ) -> dict[str, Any]:
        schema = table_of(NO_KEYS).schema
        files: list[dict[str, Any]] = []
        keys, last = next(pieces, None), b""
        while keys is not None or not files:  # An empty period still gets a file.
            buffer, groups = pa.BufferOutputStream(), []
            with parquet_writer(buffer, schema) as parquet:
                while keys is not None and buffer.tell() < _FILE_BYTES:
                    check_stop(self.stop)
                    parquet.write_table(table_of(np.ascontiguousarray(keys)))
                    groups.append((bytes(keys[0]).hex(), len(keys)))
                    last = bytes(keys[-1])
                    keys = next(pieces, None)
            files.append(
                {"name": names.part_name(name, self.revision, len(files)), "groups": groups}
            )
            self.store.put(f"{folder}/{files[-1]['name']}", buffer.getvalue().to_pybytes())
        return {"files": files, "last": last.hex()}


def parquet_writer(buffer: pa.BufferOutputStream, schema: pa.Schema) -> pq.ParquetWriter:
    repetitive: Any = [n for n in schema.names if n.startswith(_OF_BOARDS)]
    encodings: Any = {KEY: "DELTA_BYTE_ARRAY"}
    return pq.ParquetWriter(
        buffer,
        schema,
        compression="zstd",
        use_dictionary=repetitive,
        column_encoding=encodings,
        write_statistics=[name for name in schema.names if name not in (KEY, DATA)],
        write_page_checksum=True,
    )
