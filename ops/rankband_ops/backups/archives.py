"""An archived period's files as a backup keeps them: checked, and without erased players."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rankband.transport import Keys
from rankband_node.archives import names
from rankband_node.archives.columns import KEY, PLAYER, from_binary
from rankband_node.archives.comparing import Summary
from rankband_node.archives.writer import parquet_writer
from rankband_node.backups.rows import belong_to
from rankband_node.ledger.rows import Table
from rankband_node.storage.disk import Damaged
from rankband_node.storage.sorted_set import Level, View
from rankband_node.storage.sorted_set.digest import digest

_RANK = "rank"


class TableCopy:
    """Takes the files of an archive's ranks or index in order, as ranks run on through them."""

    def __init__(self, table: str, erased: Collection[bytes]) -> None:
        self._table = table
        self._erased = erased
        self._dropped = 0  # From the board that the last row group ended in.
        self._erased_keys: list[bytes] = []
        self.listing: dict[str, Any] = {"files": [], "last": ""}  # For the copy's manifest.

    def add(self, path: str, data: bytes, listed: Mapping[str, Any]) -> tuple[str, bytes]:
        """The copy's name, which is that of a first revision, and its bytes. Blocks."""
        try:
            parquet = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            groups = self._check(parquet, listed["groups"])
            if groups != listed["groups"] or self._dropped:
                data = self._rewrite(parquet)
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            why = " ".join(str(error).split())
            raise Damaged(f"the archive's file {path} is damaged: {why}") from None
        name = names.part_name(self._table, names.FIRST, len(self.listing["files"]))
        self.listing["files"].append({"name": name, "groups": groups})
        return name, data

    @property
    def has_left_out(self) -> bool:
        return bool(self._erased_keys)

    def summary(self, original: Summary) -> Summary:
        """The summary of the copy. Only the ranks can tell it."""
        ((count, hashes),) = digest(View([Level.of(self._erased_keys)]), np.copy)
        return Summary(original.entries - count, (original.digest - hashes) % 2**64)

    def _check(self, parquet: pq.ParquetFile, listed: list[list[Any]]) -> list[list[Any]]:
        """Reads every page. Returns the first key and the size of each row group of the copy."""
        found, groups = [], []
        for number in range(parquet.num_row_groups):
            rows = parquet.read_row_group(number, use_threads=False)
            keys = from_binary(rows[KEY])
            found.append([bytes(keys[0]).hex(), len(keys)])
            erased = self._is_erased(rows, keys)
            self._erased_keys += keys[erased].tolist()
            if len(kept := keys[~erased]):
                groups.append([bytes(kept[0]).hex(), len(kept)])
                self.listing["last"] = bytes(kept[-1]).hex()
        if found != listed:
            raise ValueError("it does not match its manifest")
        return groups

    def _is_erased(self, rows: pa.Table, keys: Keys) -> NDArray[np.bool_]:
        if self._table == names.INDEX or not self._erased:
            return belong_to(self._erased, Table.ENTRIES, keys)
        return np.isin(from_binary(rows[PLAYER]), np.array(list(self._erased)))

    def _rewrite(self, parquet: pq.ParquetFile) -> bytes:
        buffer = pa.BufferOutputStream()
        with parquet_writer(buffer, parquet.schema_arrow) as writer:
            for number in range(parquet.num_row_groups):
                rows = parquet.read_row_group(number, use_threads=False)
                erased = self._is_erased(rows, from_binary(rows[KEY]))
                if self._table == names.RANKS:
                    ranks = pa.array(self._closed_up(rows[_RANK].to_numpy(), erased))
                    rows = rows.set_column(rows.column_names.index(_RANK), _RANK, ranks)
                if not erased.all():
                    writer.write_table(rows.filter(pa.array(~erased)))
        return buffer.getvalue().to_pybytes()

    def _closed_up(self, ranks: NDArray[np.int64], erased: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Each rank, less the erased rows above it on its board. A board starts at rank 1."""
        so_far = self._dropped + erased.cumsum()
        on_board = so_far - np.maximum.accumulate(np.where(ranks == 1, so_far - erased, 0))
        self._dropped = int(on_board[-1])
        closed: NDArray[np.int64] = ranks - on_board
        return closed
