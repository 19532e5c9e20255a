"""What a survey keeps of a table's values, so that the file is read only once."""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from instruments.data.rows import INDEX_COLUMNS, Batch

LONG_TEXT = 24  # Characters, once folded.
SAMPLE_ROWS = 500
DIGEST = "\0"  # Begins what stands for a long text.
_FOLDED_AWAY = b"\"' \t\r\v\f\x1c\x1d\x1e\x1f"


def folded(text: str) -> str:
    """Without case, spacing or quotes, which saving and tidying change."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).replace('"', "").replace("'", "")


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def shortened(value: str) -> str:
    """A long text's digest, and any other value on one line."""
    if len(value) >= LONG_TEXT and len(plain := folded(value)) >= LONG_TEXT:
        return DIGEST + text_digest(plain)
    return value.replace("\n", " ").replace(DIGEST, "")


def _all_shortened(values: Sequence[str], lines: str) -> Iterable[str]:
    """As `shortened` gives each, but quickly for ASCII. `lines` is the values, joined."""
    if not lines.isascii() or lines.count("\n") >= len(values) or DIGEST in lines:
        return map(shortened, values)
    plain, sha256 = lines.encode().lower().translate(None, _FOLDED_AWAY).split(b"\n"), hashlib.sha256
    return [
        DIGEST + sha256(text).hexdigest()[:16] if len(text) >= LONG_TEXT else value
        for value, text in zip(values, plain, strict=True)
    ]


@dataclass
class Contents:
    """Each value is in its one spelling, which is empty for a missing one."""

    hashes: list[str] = field(default_factory=list)  # Of the rows.
    _pieces: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # A first row, and a value to a line.
    _sample: dict[str, dict[str, str]] = field(default_factory=dict)  # Rows, by hash.
    _sampled_below: str = "g"

    def add(self, batch: Batch, hashes: Sequence[str]) -> None:
        columns = {name: one for name, one in zip(batch.names, batch.columns, strict=True) if name not in INDEX_COLUMNS}
        for name, values in columns.items():
            lines = "\n".join(values)
            if len(lines) > LONG_TEXT * batch.rows or lines.count("\n") >= batch.rows or DIGEST in lines:
                lines = "\n".join(_all_shortened(values, lines))
            self._pieces.setdefault(name, []).append((len(self.hashes), lines))
        self.hashes += hashes
        below = self._sampled_below
        for one in {one for one in hashes if one < below and one not in self._sample}:
            row = hashes.index(one)
            self._sample[one] = {name: values[row] for name, values in columns.items()}
        if len(self._sample) > 2 * SAMPLE_ROWS:
            *kept, self._sampled_below = sorted(self._sample)[: SAMPLE_ROWS + 1]
            self._sample = {one: self._sample[one] for one in kept}

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def names(self) -> list[str]:
        return list(self._pieces)

    def column(self, name: str) -> list[str]:
        """Some of its texts may be `shortened` already."""
        values: list[str] = []
        for start, lines in self._pieces[name]:
            values += [""] * (start - len(values))
            values += lines.split("\n")
        values += [""] * (len(self) - len(values))
        return values

    def sample(self, name: str) -> list[str]:
        """Its values in the distinct rows with the lowest hashes, which are the same in any order of the rows."""
        return [self._sample[one].get(name, "") for one in sorted(self._sample)[:SAMPLE_ROWS]]
