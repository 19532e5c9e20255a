"""What passes between the supervisor and a worker, and how a worker carries it out. It knows no ledger."""

import math
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from pydantic import ValidationError

from instruments import Context, Instrument, InstrumentError, Metric, Model, Part, Result
from instruments.base import Confine
from instruments.models.locate import files_of
from lab.execution.secrets import Redactor
from lab.registration import catalogue
from lab.sandbox.bubblewrap import Sandbox
from lab.sandbox.limits import report_beside
from lab.schema.references import leaves
from lab.store.secret_files import SecretFiles


@dataclass(frozen=True)
class PackedTable:
    path: Path
    rows: int
    keys: tuple[str, ...]
    columns: tuple[str, ...]
    file: str | None = None  # As in `StoredTable`.


@dataclass(frozen=True)
class Packed:
    """A result whose tables are files."""

    metrics: dict[str, Metric] = field(default_factory=dict)
    tables: dict[str, PackedTable] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)

    def redacted(self, redactor: Redactor, declared: SecretFiles) -> "Packed":
        """Reasons and names go into an entry. A name cannot be struck out, since later steps refer to it."""
        columns = (column for table in self.tables.values() for column in table.columns)
        files = (path.name for root in self.files.values() for path in (root, *root.rglob("*")))
        for name in (*self.metrics, *self.tables, *self.files, *columns, *files):
            if redactor.holds_a_key(name) or declared.name_in(name.encode(errors="replace")):
                message = f"The name of an output, `{redactor.text(name)}`, holds a secret from the environment."
                raise InstrumentError(message, "Leave it out of the names of columns and files.")
        kept = (path for root in self.files.values() for path in (root, *root.rglob("*")) if path.is_file())
        for path in (*(table.path for table in self.tables.values()), *kept):
            if (secret := declared.name_in_file(path)) and not declared.erase_from_text(path):
                message = (
                    f"The output {path.name} holds the secret {secret}, which can be struck out only of plain text."
                )
                raise InstrumentError(message, "Leave it out, or write that file as UTF-8 text.")
        metrics = {
            name: replace(
                one, reason=one.reason and redactor.text(one.reason), caveat=one.caveat and redactor.text(one.caveat)
            )
            for name, one in self.metrics.items()
        }
        return replace(self, metrics=metrics)


@dataclass(frozen=True)
class Task:
    use: str
    options: dict[str, Any]
    sandbox: Sandbox | None = field(default=None, kw_only=True)
    level: float | None = field(default=None, kw_only=True)
    provided: dict[str, Path] = field(default_factory=dict, kw_only=True)

    @property
    def ends_step(self) -> bool:
        return False

    def instrument(self) -> Instrument:
        try:
            return catalogue.find(self.use).model_validate(self.options)
        except ValidationError as error:
            raise InstrumentError(
                f"Its options do not fit what earlier steps gave: {error.errors()[0]['msg']}."
            ) from None

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> Any:
        raise NotImplementedError

    def context(self, instrument: Instrument, folder: Path, progress: Callable[[float], None]) -> Context:
        own = _fresh(folder).resolve()
        if self.sandbox is None:
            return Context(own, progress, level=self.level, provided=self.provided)
        files = [one.path / file for one in leaves(self.options, Model) for file in files_of(one)]
        confine = self.confinement(own, files, gpu=instrument.device_used().startswith("cuda"))
        return Context(own, progress, confine, self.level, self.provided)

    def confinement(self, own: Path, readable: Collection[Path], *, gpu: bool) -> Confine | None:
        if self.sandbox is None:
            return None
        writable = [own, *(path if path.is_dir() else path.parent for path in self.provided.values())]
        return partial(self.sandbox.around, writable=writable, readable=readable, gpu=gpu, report=report_beside(own))

    def within_limits(self, folder: Path) -> AbstractContextManager[None]:
        return self.sandbox.limits.enforced_under(folder) if self.sandbox else nullcontext()


@dataclass(frozen=True)
class PlanShards(Task):
    """Gives the shards, and the device that they will run on."""

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> tuple[list[Any], str]:
        instrument = self.instrument()
        return list(instrument.shards()), instrument.device_used()


@dataclass(frozen=True)
class RunShard(Task):
    shard: Any
    is_whole: bool  # The only shard, which is finished at once.

    @property
    def ends_step(self) -> bool:
        return self.is_whole

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> Packed:
        instrument = self.instrument()
        with self.within_limits(folder):
            result = instrument.run(self.shard, self.context(instrument, folder, progress))
        return _finish(self, instrument, [result], folder) if self.is_whole else _pack(result, {}, folder)


@dataclass(frozen=True)
class Finish(Task):
    parts: list[Packed]

    @property
    def ends_step(self) -> bool:
        return True

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> Packed:
        return _finish(self, self.instrument(), [_unpack(part) for part in self.parts], folder)


def _fresh(folder: Path) -> Path:
    return Path(mkdtemp(dir=folder))


def _finish(task: Task, instrument: Instrument, parts: list[Result], folder: Path) -> Packed:
    with task.within_limits(folder):
        result = instrument.finish(parts, task.context(instrument, folder, lambda _: None))
    declared = instrument.outputs()
    if missing := [*(declared.tables.keys() - result.tables.keys()), *(set(declared.files) - result.files.keys())]:
        raise InstrumentError(f"The instrument did not yield `{missing[0]}`, which it declares.")
    for path in (path for root in result.files.values() for path in (root, *root.rglob("*"))):
        # Found by the supervisor instead, it would pass for a fault of the machine, and earn another attempt.
        if not os.access(path, os.R_OK) or not path.name.isprintable():
            raise InstrumentError(f"The output {path.name!a} cannot be read, or its name cannot be printed.")
    absent = Metric.invalid("the instrument did not yield it")
    result.metrics = {**dict.fromkeys(declared.metrics, absent), **result.metrics}
    return _pack(result, {name: spec.keys for name, spec in declared.tables.items()}, folder)


def _pack(result: Result, keys: dict[str, tuple[str, ...]], folder: Path) -> Packed:
    tables = {}
    for name, frame in result.tables.items():
        file = result.table_files.get(name)
        path, columns = file or _fresh(folder) / "table.parquet", tuple(map(str, frame.columns))
        if not file:
            from instruments.data.frames import write_parquet

            # Measured numbers seldom repeat, so they pack a quarter smaller byte by byte than through a dictionary.
            floats = [str(column) for column, kind in frame.dtypes.items() if kind in ("float32", "float64")]
            others = sorted(set(columns) - set(floats))
            write_parquet(frame, path, compression="zstd", use_byte_stream_split=floats, use_dictionary=others)
        tables[name] = PackedTable(path, len(frame), keys.get(name, ()), columns, file.name if file else None)
    return Packed({name: _finite(metric) for name, metric in result.metrics.items()}, tables, result.files)


def _unpack(part: Packed) -> Result:
    tables = {name: Part(table.path, name=table.file).written() for name, table in part.tables.items()}
    return Result(part.metrics, tables, part.files)


def _finite(metric: Metric) -> Metric:
    """Plain finite floats, which are all that the ledger can hold."""
    if metric.value is None or not math.isfinite(metric.value):
        return Metric.invalid(metric.reason or "it is not a finite number")
    at_level = metric.at_level if metric.at_level and all(map(math.isfinite, metric.at_level)) else None
    caveat = metric.caveat if at_level or not metric.at_level else "it is not finite"
    plain = Metric(float(metric.value), at_level=at_level and (float(at_level[0]), float(at_level[1])), caveat=caveat)
    if metric.low is None or metric.high is None:
        return replace(plain, reason=metric.reason)
    intervals = []
    for low, high in ((metric.low, metric.high), *metric.wider):
        if not (math.isfinite(low) and math.isfinite(high)):
            break
        intervals.append((float(low), float(high)))
    if not intervals:
        return replace(plain, reason=metric.reason or "its interval is not finite")
    return replace(plain, low=intervals[0][0], high=intervals[0][1], reason=metric.reason, wider=tuple(intervals[1:]))
