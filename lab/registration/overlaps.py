"""Which rows a protocol's data shares with data registered before. The advisor is told, and `lab verify` recounts."""

from collections.abc import Callable, Iterable

from lab.schema.events import Overlap


class Overlaps:
    """One set of rows, split by which other sets hold each row."""

    def __init__(self, sha256: str, listing: bytes) -> None:
        self._rows = set(listing.split())
        self._groups: dict[tuple[str, ...], set[bytes]] = {(sha256,): self._rows}
        self._compared = {sha256}

    def compare(self, others: Iterable[str], read: Callable[[str], bytes]) -> tuple[Overlap, ...]:
        """Takes in those of `others` that it has not met yet."""
        for other in others:
            if other not in self._compared and (shared := self._rows.intersection(read(other).split())):
                halves = (
                    half
                    for sets, rows in self._groups.items()
                    for half in ((sets, rows - shared), ((*sets, other), rows & shared))
                )
                self._groups = {sets: rows for sets, rows in halves if rows}
            self._compared.add(other)
        counts = sorted((tuple(sorted(sets)), len(rows)) for sets, rows in self._groups.items())
        return tuple(Overlap(sets=sets, rows=count) for sets, count in counts)
