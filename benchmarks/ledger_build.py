"""Grows a ledger quickly, for benchmarks: python -m benchmarks.ledger_build FOLDER ENTRIES

`git fast-import` makes the trees and commits here, so a result that verifies also shows that the format is plain git.
"""

import argparse
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ledger import Ledger, account, sshsig
from ledger.chain import StoredEntry
from ledger.entry import NAMESPACE, decode, encode
from ledger.rebuild import import_commands


def append_in_bulk(ledger: Ledger, events: Iterable[tuple[str, Mapping[str, Any], str]]) -> None:
    """Appends (kind, body, actor) without the lock. The next read checks the entries and catches the index up."""
    entry, key = ledger.head(), account.load_key(ledger.id, ledger.public_key)
    command = ["git", f"--git-dir={ledger.folder}", "fast-import", "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as git:
        assert git.stdin
        for place, (kind, body, actor) in enumerate(events):
            data = encode(entry.seq + 1, entry.hash, kind, body, actor)
            entry = decode(entry.seq + 1, data)
            stored = StoredEntry(entry.seq, data, sshsig.sign(key, NAMESPACE, data).encode())
            git.stdin.write(import_commands(entry, stored, continues=place == 0))
    if git.returncode:
        raise SystemExit("git fast-import failed")


def notes(count: int) -> Iterator[tuple[str, Mapping[str, Any], str]]:
    """Entries of about 1 kB."""
    for number in range(count):
        yield "note", {"number": number, "metrics": {f"metric{i}": number / (i + 7) for i in range(28)}}, "benchmark"


def build(folder: Path, entries: int) -> Ledger:
    ledger = Ledger.create(folder, "benchmark")
    append_in_bulk(ledger, notes(entries - 1))
    return ledger


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("entries", type=int)
    arguments = parser.parse_args()
    print(build(arguments.folder, arguments.entries).head().hash)
