"""What becomes of the results of several shards."""

import pandas as pd
import pytest

from instruments import Instrument, InstrumentError, Metric, MetricSpec, Outputs, Result
from instruments.standalone import measure
from lab.registration.compiler import examine


class Sharded(Instrument):
    metrics: list[str]
    files: list[str]

    def outputs(self):
        return Outputs(dict.fromkeys(self.metrics, MetricSpec()), files=tuple(self.files))

    def shards(self):
        return [0, 1]

    def run(self, shard, context):
        (file := context.folder / "file").write_text(str(shard))
        tables = {name: pd.DataFrame({"x": [shard]}) for name in ["both", "second"][: shard + 1]}
        return Result({self.metrics[shard]: Metric(shard)}, tables, {self.files[shard]: file})


class Summed(Sharded):
    def finish(self, parts, context):
        return Result(
            {"n": Metric(sum(part.metrics["n"].value for part in parts))}, super().finish(parts, context).tables
        )


def test_by_default_all_that_the_shards_yield_is_kept(tmp_path):
    whole = measure(Sharded(metrics=["a", "b"], files=["c", "d"]), tmp_path)
    assert whole.metrics == {"a": Metric(0), "b": Metric(1)}
    assert {name: path.read_text() for name, path in whole.files.items()} == {"c": "0", "d": "1"}
    assert {name: table["x"].tolist() for name, table in whole.tables.items()} == {"both": [0, 1], "second": [1]}


@pytest.mark.parametrize(("metrics", "files"), [("nn", "cd"), ("ab", "nn")])
def test_what_two_shards_yield_is_not_dropped_in_silence(tmp_path, metrics, files):
    instrument = Sharded(metrics=[*metrics], files=[*files])
    assert "no `finish`" in examine("sharded", instrument, tmp_path)[0]
    with pytest.raises(InstrumentError, match="More than one shard yielded `n`"):
        measure(instrument, tmp_path)


def test_an_instruments_own_finish_may_call_the_default_for_the_tables(tmp_path):
    instrument = Summed(metrics=["n", "n"], files=["f", "f"])
    assert examine("summed", instrument, tmp_path) == []
    whole = measure(instrument, tmp_path)
    assert (whole.metrics, len(whole.tables["both"])) == ({"n": Metric(1)}, 2)
