"""What a file says, for a search through it: its bytes, and the text of a format that packs them."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_CHUNK_BYTES, _OVERLAP_BYTES = 8 << 20, 16 << 10


def readable_parts(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        start = file.peek(4)
        yield from _chunks(file.read)
    if start.startswith(b"PAR1"):
        yield from _parquet_text(path)
    elif start.startswith(b"\x1f\x8b"):
        with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as unpacked:
            yield from _chunks(unpacked.read)
    elif start.startswith(b"PK"):  # As are a workbook and an Inspect log.
        from instruments.data.zips import DAMAGE, ZipFile

        with suppress(*DAMAGE), ZipFile(path) as archive:
            for member in (one for one in archive.infolist() if one.compress_type):  # The rest showed in its bytes.
                with archive.open(member) as part:
                    yield from _chunks(part.read)
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with path.open(encoding="utf-16", errors="replace") as text:
            yield from _chunks(lambda size: text.read(size).encode())


def _chunks(read: Callable[[int], bytes]) -> Iterator[bytes]:
    end = b""
    while chunk := read(_CHUNK_BYTES):
        yield end + chunk
        end = chunk[-_OVERLAP_BYTES:]


def _parquet_text(path: Path) -> Iterator[bytes]:
    """Its pages are compressed, so what they say does not show in its bytes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as table:
            texts = [field.name for field in table.schema_arrow if not pa.types.is_primitive(field.type)]
            for batch in table.iter_batches(columns=texts) if texts else ():
                for column in batch.columns:
                    yield "\n".join(map(str, column.to_pylist())).encode(errors="replace")
    except pa.ArrowException:  # It only begins like Parquet.
        return
