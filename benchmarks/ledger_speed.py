"""Times the ledger at several lengths: python -m benchmarks.ledger_speed 50 50000"""

import argparse
import resource
import statistics
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from benchmarks.common import scratch_account, timed
from benchmarks.ledger_build import build, notes
from ledger import Entry, Ledger
from ledger.core import REPACK_EVERY
from ledger.projection import Records, Writer


class FourRecordsEach:
    version = "1"

    def fold(self, records: Records, entries: Iterable[Entry]) -> Mapping[str, str]:
        return {key: value for entry in entries for key, value in records_of(entry.seq).items()}


def records_of(seq: int) -> dict[str, str]:
    return {f"{seq}/{part}": f"{seq:0200d}" for part in range(4)}


def append_note(writer: Writer) -> None:
    writer.append(*next(notes(1)), records_of(writer.head.seq + 1))


def milliseconds(action: Callable[[], object], repeats: int = 1) -> list[float]:
    return [1000 * timed(action) for _ in range(repeats)]


def measure(folder: Path, entries: int) -> None:
    ledger, projection = build(folder, entries), FourRecordsEach()
    [verify] = milliseconds(lambda: sum(1 for _ in ledger.verify()))
    ledger.write(projection, append_note)
    (folder / "index.sqlite").unlink()
    [rebuild] = milliseconds(lambda: ledger.read(projection, lambda view: None))
    reads = milliseconds(lambda: Ledger(folder).read(projection, lambda view: view.get("7/1")), 50)
    appends = milliseconds(lambda: ledger.write(projection, append_note), REPACK_EVERY)
    head = ledger.head()
    expected = {key: value for seq in range(head.seq + 1) for key, value in records_of(seq).items()}
    [audit] = milliseconds(lambda: ledger.check_index(projection, expected, head))
    print(
        f"{entries} entries: append median {statistics.median(appends):.1f} ms, mean {statistics.mean(appends):.1f}, "
        f"worst {max(appends):.0f}; open and read {statistics.median(reads):.1f} ms; "
        f"verify {verify / entries:.3f} ms an entry; rebuild index {rebuild / 1000:.2f} s; "
        f"check index {audit / 1000:.2f} s; peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lengths", type=int, nargs="+")
    with scratch_account() as scratch:
        for length in parser.parse_args().lengths:
            measure(scratch / str(length), length)
