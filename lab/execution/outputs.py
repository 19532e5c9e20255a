"""Moves what a worker made into the store, and back out for the steps that read it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from instruments import Files, Metric, Table
from lab.execution.tasks import Packed, PackedTable
from lab.registration.pinning import describe
from lab.schema.events import Output, StoredMetric, StoredTable
from lab.schema.plan import Snapshot
from lab.schema.value import digest
from lab.store.outputs import table_names, table_of
from lab.store.snapshots import unpack
from ledger import Blobs


@dataclass(frozen=True)
class OutputStore:
    blobs: Blobs
    folder: Path  # For unpacked files.

    def store(self, packed: Packed) -> Output:
        return Output(
            metrics={name: StoredMetric(**asdict(metric)) for name, metric in packed.metrics.items()},
            tables={
                name: StoredTable(
                    sha256=self.blobs.put_file(t.path), rows=t.rows, keys=t.keys, columns=t.columns, file=t.file
                )
                for name, t in packed.tables.items()
            },
            files={name: Snapshot(**describe(path, self.blobs.put_all)) for name, path in packed.files.items()},
        )

    def packed(self, output: Output) -> Packed:
        return Packed(
            {name: Metric(**dict(reading)) for name, reading in output.metrics.items()},
            {
                name: PackedTable(self.blobs.check(t.sha256), t.rows, t.keys, t.columns, t.file)
                for name, t in output.tables.items()
            },
            {name: self.unpacked(snapshot) for name, snapshot in output.files.items()},
        )

    def unpacked(self, snapshot: Snapshot) -> Path:
        return unpack(snapshot, self.blobs, self.folder / digest(snapshot.as_json()))


@dataclass(frozen=True)
class StoredOutputs(Mapping[str, Table | Files]):
    """A finished step's outputs, each checked against its hash when it is asked for."""

    outputs: OutputStore
    output: Output

    def __getitem__(self, name: str) -> Table | Files:
        if name in self.output.files:
            return Files(path=self.outputs.unpacked(self.output.files[name]))
        return table_of(self.output, name, self.outputs.blobs)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter([*table_names(self.output), *self.output.files])

    def __len__(self) -> int:
        return len([*iter(self)])
