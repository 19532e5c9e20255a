"""Scores real files, as a program and a user would have written them."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from instruments import Data, Files, Part, Table
from instruments.score import Score
from tests.stats.tables import Bench, column


class Marking(Bench):
    def file(self, columns, style):
        path = self._path(f"table.{style}")
        if style == "parquet":
            pq.write_table(pa.table(columns), path)
            return path
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        if style == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            cells = [[json.dumps(one) if isinstance(one, list | dict) else one for one in row.values()] for row in rows]
            pd.DataFrame(cells, columns=list(columns), dtype=object).to_csv(path, index=False)
        return path

    def step(self, truth, guesses, *, ids=None, theirs=None, style="jsonl", truth_style="jsonl", others=(), **options):
        ids = list(range(len(truth))) if ids is None else ids
        labelled = {"id": ids, "label": truth, **dict(others)}
        test = Data(ref="$test", path=self.file(labelled, truth_style), columns=tuple(labelled))
        path = self.file({"id": ids if theirs is None else theirs, "guess": guesses}, style)
        guessed = Table(ref="$predict.guesses", parts=(Part(path, name=path.name),))
        if isinstance(source := options.get("scorer"), str):
            (path := self._path("judge.py")).write_text(source)
            options["scorer"] = Files(ref="$judge", path=path)
        return Score(predictions=column(guessed, "guess"), truth=column(test, "label"), **options)

    def scores(self, truth, guesses, **options):
        return self.counted(truth, guesses, **options)[0]

    def counted(self, truth, guesses, **options):
        """The scores, and the counts that are not 0."""
        result = self.run(self.step(truth, guesses, **options))
        assert result.metrics.pop("rows").value == len(truth)
        return result.tables["rows"]["score"].tolist(), {name: m.value for name, m in result.metrics.items() if m.value}
