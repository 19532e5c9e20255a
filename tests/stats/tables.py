"""Real files behind the handles that a lab would pass."""

from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from instruments import Column, Context, Data, Part, Table
from instruments.standalone import measure


class Bench:
    def __init__(self, folder):
        self.folder = folder

    def _path(self, name):
        return Path(mkdtemp(dir=self.folder)) / name

    def table(self, frame, keys=()):
        frame, path = pd.DataFrame(frame), self._path("table.parquet")
        frame.to_parquet(path, index=False)
        return Table(ref="$step.table", parts=(Part(path),), keys=tuple(keys), columns=tuple(frame.columns))

    def column(self, values, **others):
        return column(self.table({"x": values, **others}), "x")

    def data(self, frame):
        path = self._path("rows.csv")
        pd.DataFrame(frame).to_csv(path, index=False)
        return Data(ref="$rows", path=path)

    def run(self, instrument, level=None):
        """Also holds every result to what its instrument declared."""
        result, declared = measure(instrument, self.folder, level), instrument.outputs()
        assert result.metrics.keys() == declared.metrics.keys()
        assert result.tables.keys() == declared.tables.keys()
        for name, metric in result.metrics.items():
            spec = declared.metrics[name]
            assert metric.reason or (metric.value is not None and (metric.low is not None) == spec.interval), name
            numbers = [metric.value, metric.low, metric.high, *(end for ends in metric.wider for end in ends)]
            numbers += metric.at_level or ()
            assert all(type(n) is float and spec.least <= n <= spec.most for n in numbers if n is not None), name
        for name, table in result.tables.items():
            assert declared.tables[name].columns in (None, tuple(table.columns))
            table.to_parquet(self._path("stored.parquet"), index=False)
        return result

    def run_unchecked(self, instrument):
        """The metrics, without the refusals that come before registration."""
        return instrument.run(None, Context(self.folder)).metrics

    def metrics(self, instrument, level=None):
        return self.run(instrument, level).metrics

    def reason(self, instrument):
        """Why the step is invalid. No metric of it may carry a number."""
        metrics = self.metrics(instrument).values()
        assert {metric.value for metric in metrics} == {None}
        (reason,) = {metric.reason for metric in metrics}
        return reason


def column(table, name):
    return Column(ref=f"{table.ref}.{name}", table=table, name=name)


def declared(ref, keys, *columns):
    """A table as `check` sees it before any step has run."""
    return Table(ref=ref, keys=keys, columns=(*keys, *columns))


def stacked(rows, keys):
    """The `metrics` table of an earlier phase: one row per cell."""
    return Table(ref="$train/fit.metrics", parts=tuple(Part(None, row) for row in rows), keys=keys, columns=(*rows[0],))
