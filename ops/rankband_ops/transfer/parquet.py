"""Parquet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rankband.errors import InvalidArgument, quoted
from rankband.model.definition import Definition
from rankband.results import Page
from rankband_ops.transfer.table import Block, require_column

_BATCH_ROWS = 2_000
_BUFFER_BYTES = 2**20
_SCORE_DIGITS = 19


def read(path: Path, columns: Sequence[str], with_others: bool) -> Iterator[Block]:
    try:
        with (
            path.open("rb") as raw,
            pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            names = file.schema_arrow.names
            wanted = [names[require_column(names, column)] for column in columns]
            others = [n for n, name in enumerate(names) if with_others and name not in wanted]
            first, taken = 1, None if others else wanted
            for batch in file.iter_batches(_BATCH_ROWS, columns=taken, use_threads=False):
                cells = [_cells(batch.column(name)) for name in wanted]
                rest = [cell for place in others for cell in _other_cells(batch.column(place))]
                yield Block(range(first, first + batch.num_rows), cells, others=rest)
                first += batch.num_rows
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        reason = quoted(str(error))
        raise InvalidArgument(f"cannot read {quoted(path.name)} as Parquet: {reason}") from None


@contextmanager
def writer(
    path: Path, names: Sequence[str], definition: Definition
) -> Iterator[Callable[[Page], None]]:
    score = pa.decimal128(_SCORE_DIGITS, definition.decimals) if definition.decimals else pa.int64()
    subscores = [pa.int64()] * len(definition.subscores)
    types: list[Any] = [pa.int64(), pa.string(), score, *subscores, pa.timestamp("us", "UTC")]
    schema = pa.schema(list(zip(names, types, strict=True)))

    with path.open("wb") as raw, pq.ParquetWriter(raw, schema) as file:

        def write(page: Page) -> None:
            if rows := [(e.rank, e.player, e.score, *e.subscores, e.at) for e in page]:
                columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
                file.write_table(pa.table(columns, schema=schema))

        yield write


def _other_cells(column: "pa.Array[Any]") -> Sequence[object]:
    """A column that is not imported must not stop the import."""
    with suppress(pa.ArrowException, ValueError, OverflowError):
        return _cells(column)
    return ()


def _cells(column: "pa.Array[Any]") -> Sequence[object]:
    """Times become text, so that they are read as those of any other file are."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    if pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_float32(column.type):
        # Widened directly, 12.3 would become 12.300000190734863.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()
