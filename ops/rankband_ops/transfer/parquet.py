"""Parquet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rankband.errors import InvalidArgument, quoted
from rankband.model.definition import Definition
from rankband.model.scores import FLOAT, Decimals
from rankband_ops.transfer.table import Block, other_places, require_column

_BATCH_ROWS = 2_000
_BUFFER_BYTES = 2**20
_SCORE_DIGITS = 19
_UNIT_DECIMALS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def read(path: Path, columns: Sequence[str], others_after: int | None) -> Iterator[Block]:
    try:
        with (
            path.open("rb") as raw,
            pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            names = file.schema_arrow.names
            places = [require_column(names, column) for column in columns]
            wanted = [names[place] for place in places]
            others = other_places(len(names), places, others_after)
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
) -> Iterator[Callable[[Iterable[Sequence[object]]], None]]:
    """A row is a rank, texts, the score, the subscores and a time."""
    subscores = definition.decimals_of_subscores
    points = [_score_type(decimals) for decimals in (definition.decimals, *subscores)]
    texts = [pa.string()] * (len(names) - len(points) - 2)
    types: list[Any] = [pa.int64(), *texts, *points, pa.timestamp("us", "UTC")]
    schema = pa.schema(list(zip(names, types, strict=True)))

    with path.open("wb") as raw, pq.ParquetWriter(raw, schema) as file:

        def write(rows: Iterable[Sequence[object]]) -> None:
            if rows := list(rows):
                columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
                file.write_table(pa.table(columns, schema=schema))

        yield write


def _score_type(decimals: Decimals) -> pa.DataType:
    if decimals == FLOAT:
        return pa.float64()
    return pa.decimal128(_SCORE_DIGITS, decimals) if decimals else pa.int64()


def _other_cells(column: "pa.Array[Any]") -> Sequence[object]:
    """A column that is not imported must not stop the import."""
    with suppress(pa.ArrowException, ValueError, OverflowError):
        return _cells(column)
    return ()


def _cells(column: "pa.Array[Any]") -> Sequence[object]:
    """Times become text, so that they are read as those of any other file are."""
    if pa.types.is_duration(column.type):
        shift, counts = -_UNIT_DECIMALS[column.type.unit], column.cast(pa.int64()).to_pylist()
        return [None if count is None else Decimal(count).scaleb(shift) for count in counts]
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_float32(column.type):
        # Widened directly, 12.3 would become 12.300000190734863.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()
