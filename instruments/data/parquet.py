"""Reads and cuts Parquet files, a batch at a time. Imported only when one is met."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from instruments.data.rows import Batch, beyond_the_end, column_names, refusal

_BATCH = 4096


def read_batches(path: Path) -> Iterator[Batch]:
    with _opened(path) as file:
        names = column_names(file.schema_arrow.names, path)
        for batch in file.iter_batches(_BATCH):
            yield Batch(names, list(map(_plain_values, batch.columns)), len(batch))


def read_table(path: Path) -> pa.Table:
    with _opened(path) as file:
        table = file.read()
        table.validate(full=True)
    return table


def copy_rows(source: Path, start: int, stop: int, target: Path) -> None:
    count = 0
    with _opened(source) as file, pq.ParquetWriter(target, file.schema_arrow) as writer:
        for batch in file.iter_batches(_BATCH):
            if wanted := batch[max(start - count, 0) : stop - count]:
                writer.write_batch(wanted)
            count += len(batch)
            if count >= stop:
                return
    raise beyond_the_end(source, start, stop, count)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            # Arrow reports a damaged page as an OSError without a number.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = f"it cannot be read as Parquet ({str(error)!r:.200})"
            raise refusal(path, 0, cause, "Save or download it again, or give it the suffix of its format.") from None


def _plain_values(column: pa.Array) -> Any:
    # Widened to a double, the single-precision 0.1 would become 0.10000000149, unlike in a CSV file of the same table.
    return (column.cast(pa.string()) if pa.types.is_float32(column.type) else column).to_pylist()
