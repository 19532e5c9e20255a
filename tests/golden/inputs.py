"""What the cases' `$references` stand for. Records depend on all of it: add inputs, but change none.

    $trials, $trials.score          A table of an earlier step, and its column.
    $trials:tsv, $trials:tsv.score  The same rows as a data input, selected from a longer file of that style.
    $llama                          A tiny model of that family.

Numbers come from `RandomState`, whose stream numpy has frozen, and are rounded so that every machine gets the same.
The texts are model-written.
"""

import json
import zlib
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from instruments import Column, Data, Files, Model, Part, Table
from instruments.data import select_rows
from tests.golden.files import AWKWARD, SUFFIXES, save_awkward, save_frame
from tests.models import tiny

WORDS = ["the", "river", "in", "a", "stone", "mill", "where", "birds", "carry", "bread", "past", "her"]


def _draw(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def _trials():
    """24 documents of unequal size, each item under two conditions, in no order."""
    draw, rows = _draw("trials"), []
    for document in range(24):
        level = draw.normal(0, 0.7)
        for item in range(3 + document % 3):
            for condition in ("new", "old"):
                dose, length = draw.normal(0.3 * (condition == "new")), draw.randint(3, 12)
                score = level + 0.5 * (condition == "new") + 0.15 * dose + 0.05 * length + draw.normal()
                rows.append(
                    {
                        "document": document,
                        "item": item,
                        "condition": condition,
                        "site": "abc"[document % 3],
                        "age": 20 + document * 7 % 11,
                        "dose": round(dose, 4),
                        "length": length,
                        "score": round(score, 4),
                        "rating": round(score) / 10,
                        "correct": bool(score + draw.logistic() > 0.5),
                        "never": 0,
                        "delay": None if draw.rand() < 0.08 else round(draw.rand(), 2),
                    }
                )
    return pd.DataFrame(rows).iloc[draw.permutation(len(rows))]


def _crossed():
    """The two rows of a pair have different raters."""
    rows = _trials()
    return rows.assign(rater=rows["document"] ^ (rows["condition"] == "old").astype(int))


def _condition(rows, name):
    return rows[rows["condition"] == name].drop(columns="condition"), TRIAL[:2]


def _readings():
    """A lens that beats the floors at layer 1, loses to them at 2, and beats them again from 3."""
    draw, rows = _draw("readings"), []
    for document in range(24):
        for position in range(1, 3 + document % 3):
            for layer, kl in enumerate([3.2, 2.2, 3.0, 2.0, 1.2, 1.5, 0.0]):
                means = {"kl": kl, "kl_unigram": 3, "kl_mean_output": 3.02, "kl_shuffled_state": 2.6 + layer / 5}
                noisy = {name: round(abs(mean + draw.normal(0, 0.4)), 4) for name, mean in means.items()}
                rows.append({"document": document, "position": position, "layer": layer, **noisy})
    return pd.DataFrame(rows).assign(delay=lambda frame: (frame["document"] / 25).where(frame["document"] != 3))


def _estimates():
    intervals = {
        "found": (2.0, 1.5, 2.5),
        "same": (1.0, 0.5, 1.5),
        "smaller": (0.98, 0.2, 1.7),
        "gone": (0.1, -0.4, 1.9),
        "touching": (0.5, 0.0, 1.0),
        "opposite": (-1.0, -1.5, -0.5),
        "noisy": (0.5, -1.0, 2.0),
    }
    frame = pd.DataFrame(intervals.values(), columns=["estimate", "low", "high"])
    return frame.assign(method=list(intervals), term="dose", delay=0.25)


def _ratios():
    rows = [("dose", 4.0, 2.0, 8.0), ("age", 0.5, 0.4, 0.7)]
    return pd.DataFrame(rows, columns=["term", "estimate", "low", "high"]).assign(scale="ratio")


def _facts():
    """$gemma2 tends to repeat its last token, so it knows most facts whose template ends as the object begins."""
    rows = [("echo", word, letter, f"{{}} gives {letter}") for word, letter in zip(WORDS, "taoiswcb", strict=False)]
    rows += [("echo", "her", "p", " {} takes"), ("echo", "past", "t", "{} is not")]
    rows += [("has", "Ann", "tea", "{} has t"), ("has", "Bo", "oak", "{} has o"), ("has", "Cy", "ink", "{} has a")]
    rows += [("has", "Di", "wax", "{} has w"), ("has", "ash", "tea", "{} has t")]
    rows += [("in", "tea", "ash", "{} in a"), ("in", "oak", "bay", "{} in"), ("in", "ink", "sea", "{} in s")]
    rows += [("near", "wax", "Rome", "{} near R"), ("near", "x", "Peru", "{} near P"), ("near", "y", "Pisa", "{} by")]
    return pd.DataFrame(rows, columns=["relation", "subject", "object", "template"])


def _forecasts():
    """Three classes, of which `first` tells one from the others. Each row is also its own prediction."""
    draw = _draw("forecasts")
    label, chances = draw.randint(3, size=12), draw.dirichlet([1, 1, 1], 12).round(3)
    return pd.DataFrame(
        {
            "id": range(12),
            "item": [f"q{row}" for row in range(12)],
            "label": label,
            "first": label == 0,
            "guess": chances.argmax(axis=1),
            "chance": chances[:, 0],
            "chances": [json.dumps(row) for row in chances.tolist()],
            "named": [json.dumps(dict(zip("210", row, strict=True))) for row in chances.tolist()],
            "words": [" ".join(draw.choice(WORDS[:3], 1 + row % 3)) for row in range(12)],
            "reply": [" ".join(draw.choice(["The", "river.", "(in)"], 1 + row % 2)) for row in range(12)],
        }
    )


def _texts(name, count, words):
    draw = _draw(name)
    return pd.DataFrame({"text": [f"{row} {' '.join(draw.choice(WORDS, words + row % 3))}" for row in range(count)]})


TRIAL = ("document", "item", "condition")
TABLES = {  # Each gives its rows and its keys.
    "trials": lambda: (_trials(), TRIAL),
    "new": lambda: _condition(_trials(), "new"),
    "old": lambda: _condition(_trials(), "old"),
    "crossed": lambda: (_crossed(), TRIAL),
    "crossed_new": lambda: _condition(_crossed(), "new"),
    "crossed_old": lambda: _condition(_crossed(), "old"),
    "tenths": lambda: (pd.DataFrame({"condition": ["new", "old"] * 2, "x": [0.3, 0.4, 1.0, 1.2]}), ()),
    "ordered": lambda: (pd.DataFrame({"x": range(20), "y": [*range(1, 10), 0, *range(10, 20)]}).eval("z = -y"), ()),
    "readings": lambda: (_readings(), ("document", "position", "layer")),
    "estimates": lambda: (_estimates(), ("method", "term")),
    "ratios": lambda: (_ratios(), ("term",)),
    "weaker_ratios": lambda: (_ratios().assign(estimate=[1.9, 0.6], low=[1.2, 0.5], high=[3.0, 0.8]), ("term",)),
    "forecasts": lambda: (_forecasts(), ()),
    "careless": lambda: (
        _forecasts().iloc[[9, 8, 8, 7, 5, 4, 3]].eval("id = id * 1.0 + 3").eval("chance = chance * 2"),
        (),
    ),
    "facts": lambda: (_facts(), ()),
    "halves": lambda: (
        pd.DataFrame({"relation": "half", "subject": [3, 5, 9], "object": [1.5, 2.5, 4.5], "template": "Half {} is"}),
        (),
    ),
    "documents": lambda: (
        pd.DataFrame(
            {
                "text": ["The tide, in;\nout", '<s>"No" one', "A heron", "the caf\u00e9", "Rain fell"],
                "weight": [0.25, None, 1.5, -2.125, 3.0],
                "length": ["long", "short", "short", "short", "short"],
            }
        ),
        (),
    ),
    "prompts": lambda: (
        pd.DataFrame(
            {"prompt": ["Peru is a", "One, the ", "her mill", "Past w"], "answer": ["a", "the", "Rome", " wax"]}
        ),
        (),
    ),
    "among_donors": lambda: (pd.concat([TABLES["documents"]()[0][["text"]], _texts("donor", 1, 9)]), ()),
    "single": lambda: (_texts("single", 1, 2), ()),
    "calibration": lambda: (_texts("calibration", 4, 5), ()),
    "training": lambda: (_texts("training", 20, 5), ()),
    "long": lambda: (_texts("long", 18, 34), ()),  # More tokens than a shard holds, and some are cut.
    "quoted": lambda: (
        pd.DataFrame(
            {
                "text": ["=1+1", 'a, "b"\r\nc', None],
                "x": [0.1 + 0.2, None, 1e-20],
                "flag": [True, False, True],
                "list": [["\u00e9"], [], ["a", "b"]],
            }
        ),
        (),
    ),
}


class Inputs:
    """Makes each input once, under `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self._made = {}

    def scratch(self):
        return Path(mkdtemp(dir=self.folder))

    def once(self, key, make):
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def resolve(self, value):
        if isinstance(value, dict):
            return {key: self.resolve(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.resolve(inner) for inner in value]
        if not isinstance(value, str) or not value.startswith("$"):
            return value
        name, _, column = value[1:].partition(".")
        handle = self.once(name, lambda: self._handle(name))
        return Column(ref=value, table=handle, name=column) if column else handle

    def _handle(self, name):
        source, _, style = name.partition(":")
        if source in tiny.FAMILIES:
            return self._model(source)
        if source not in TABLES:
            return getattr(self, f"_{source}")()
        frame, keys = self.once(("rows", source), TABLES[source])
        if not style:
            return Table(ref=f"${name}", parts=(self._part(frame),), keys=keys, columns=tuple(frame))
        whole, selected = (self.scratch() / f"{source}{SUFFIXES[style]}" for _ in range(2))
        save_frame(pd.concat([frame.tail(2), frame, frame.head(1)]), whole, style)
        select_rows(whole, 2, 2 + len(frame), selected)
        return Data(ref=f"${name}", path=selected, first_row=2)

    def _part(self, frame, **constants):
        return Part(save_frame(frame, self.scratch() / "table.parquet", "parquet"), constants)

    def _runs(self):
        """The metrics of an earlier phase: a row for each cell."""
        draw = _draw("runs")
        rows = [
            {"seed": seed, "optimiser": name, "loss": round(draw.normal(mean, spread), 4)}
            for seed in range(5)
            for name, mean, spread in (("adam", 1, 0.1), ("sgd", 1.5, 0.3))
        ]
        return Table(ref="$runs", parts=tuple(Part(None, row) for row in rows), keys=("seed", "optimiser"))

    def _sweep(self):
        """A row of metrics for each cell. Two candidates tie, one diverges on a seed, and one crashes on a fold."""
        losses = {0.1: [1, 2, 3, 4], 0.01: [4, 3, 2, 1], 1: [0, 0, np.nan, 0], "1e-3": [9, 1, 9, 1], 10: [0, 0]}
        cells = [{"lr": lr, "fold": at // 2, "seed": at % 2} for lr in losses for at in range(4)]
        rows = ((cell, losses[cell["lr"]][at % 4 :][:1]) for at, cell in enumerate(cells))
        parts = tuple(Part(None, {**cell, "loss": float(*loss)}, variables=cell) for cell, loss in rows if loss)
        return Table(ref="$sweep", parts=parts, keys=("fold", "lr", "seed"), variables=(*cells[0],), cells=(*cells,))

    def _stacked(self):
        """The tables of two cells, one of which writes a seed of its own."""
        parts = [self._part(pd.DataFrame({"x": [0.5, 1.5], "seed": 1}), seed=seed) for seed in (1, 2)]
        return Table(ref="$stacked", parts=tuple(parts))

    def _judge(self):
        path = self.scratch() / "judge.py"
        path.write_text("WORST = 0\ndef score(prediction, truth):\n    return 1 / (1 + abs(prediction - truth))\n")
        return Files(ref="$judge", path=path)

    def _project(self):
        folder = self.scratch()
        (folder / "src").mkdir()
        (folder / "src/own.py").write_text("ANSWER = 42\n")
        (folder / "pyproject.toml").write_text('[project]\nname = "own"\nversion = "1"\n')
        (folder / "requirements.txt").write_text("-e .\n")
        return Files(path=folder, member="requirements.txt")

    def _awkward(self):
        folder = self.scratch()
        for name in AWKWARD:
            save_awkward(folder / name)
        return Files(ref="$awkward", path=folder)

    def _model(self, family, **settings):
        from safetensors.numpy import load_file, save_file

        # The weights that it draws are replaced, since torch's generator differs in its last digits between CPUs.
        folder = tiny.save_tiny_model(self.scratch() / family, family, **settings)
        weights = {}
        for name, stored in load_file(folder / "model.safetensors").items():
            noise = _draw(name).standard_normal(stored.shape)
            if stored.ndim == 1:
                values = 0.2 * noise + (name.endswith("weight") and "gemma" not in family)
            else:
                values = noise * (0.4 if max(stored.shape) >= tiny.HEAD_WIDTH else 0.12)
            weights[name] = values.round(4).astype("float32")
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        return Model(ref=f"${family}", path=folder, name=family, sha256=str(folder))

    def _wide(self):
        """Its head is large enough to be read in tiles, and to be worth an 8-bit copy."""
        return self._model("llama", vocab_size=2**17, num_hidden_layers=2, tie_word_embeddings=True)

    def _translators(self):
        """A tuned lens for $llama, as the `tuned-lens` package saves one."""
        import torch

        folder, draw = self.scratch(), _draw("translators")
        config = {"base_model_name_or_path": "llama", "d_model": tiny.WIDTH, "num_hidden_layers": tiny.LAYERS}
        (folder / "config.json").write_text(json.dumps(config))
        parts = {
            f"{layer}.{name}": torch.tensor(draw.normal(0, 0.1, shape).round(4), dtype=torch.float32)
            for layer in range(tiny.LAYERS)
            for name, shape in (("weight", (tiny.WIDTH, tiny.WIDTH)), ("bias", tiny.WIDTH))
        }
        torch.save(parts, folder / "params.pt")
        return Files(ref="$translators", path=folder)
