"""The CPU time of a `score` step, from reading two CSV or Parquet files to its table. The predictions are shuffled."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd

from instruments import Column, Context, Data, Files, Part, Table
from instruments.score import Score


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def main(rows: int, folder: Path) -> None:
    draw = np.random.default_rng(0)
    words = pd.Series([f"word{number}" for number in range(30_000)])

    def texts() -> pd.Series:
        first, *others = (words.take(draw.integers(len(words), size=rows)).reset_index(drop=True) for _ in range(3))
        return first.str.cat(others, sep=" ")

    def classes(count: int) -> np.ndarray:
        return draw.integers(count, size=rows)

    (judge := folder / "judge.py").write_text("def score(prediction, truth):\n    return prediction == truth\n")
    cases = {
        "accuracy": (classes(10), classes(10), "csv"),
        "exact_match": (texts(), texts(), "csv"),
        "token_f1": (texts(), texts(), "csv"),
        "squared_error": (draw.normal(size=rows), draw.normal(size=rows), "csv"),
        "log_loss of 2 classes": (classes(2), draw.random(rows), "csv"),
        "brier of 10 classes": (classes(10), list(draw.dirichlet([1] * 10, rows)), "parquet"),
        "scorer": (classes(10), classes(10), "csv"),
    }
    ids = [f"item-{row}" for row in range(rows)]
    for name, (labels, guesses, style) in cases.items():
        test, guessed = folder / "test.csv", folder / f"guesses.{style}"
        pd.DataFrame({"id": ids, "label": labels}).to_csv(test, index=False)
        shuffled = pd.DataFrame({"id": ids, "guess": guesses}).sample(frac=1, random_state=0)
        getattr(shuffled, f"to_{style}")(guessed, index=False)
        step = Score(
            predictions=Column(table=Table(parts=(Part(guessed, name=guessed.name),)), name="guess"),
            truth=Column(table=Data(path=test), name="label"),
            **{"scorer": Files(path=judge)} if name == "scorer" else {"metric": name.split()[0]},
        )
        began = cpu_seconds()
        result = step.run(None, Context(Path(mkdtemp(dir=folder))))
        print(f"{name:24}{cpu_seconds() - began:6.2f} s   mean {result.tables['rows']['score'].mean():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000)
    count = parser.parse_args().rows
    with TemporaryDirectory() as scratch:
        main(count, Path(scratch))
