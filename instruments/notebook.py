"""The model instruments without a lab: texts in, a data frame out.

    from instruments import notebook
    readings = notebook.lens("openai-community/gpt2", texts, calibration=other_texts)
    curve = notebook.onset(readings)

A model is a hub name or a folder, and stays loaded until another is used. Rows are a string, a list of strings, a
data frame, or the `Path` of a data file. Other keywords are the instrument's options. Metrics are in the frame's
`attrs`. Nothing here is recorded, so nothing here counts as preregistered.
"""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pandas as pd

from instruments import Data, Files, InputError, Instrument, Model, Result, Table
from instruments.data.frames import typed
from instruments.lenses.attribution import Attribution
from instruments.lenses.fact_prompts import FactPrompts
from instruments.lenses.lens import Lens
from instruments.lenses.onset import Onset
from instruments.lenses.patch import Patch
from instruments.lenses.steps import POSITION, TextStep
from instruments.lenses.train_translators import TrainTranslators
from instruments.models.hub import download
from instruments.models.locate import Located, locate
from instruments.models.tokens import load_tokenizer
from instruments.standalone import measure

__all__ = ["attribution", "fact_prompts", "lens", "onset", "patch", "train_translators"]

Rows = str | Iterable[str] | pd.DataFrame | Path
Step = TypeVar("Step", bound=Instrument)
TABLE_OPTIONS = ("documents", "prompts", "calibration", "donors", "frequencies", "facts", "readings")


@dataclass(frozen=True, kw_only=True)
class _InMemory(Table):
    rows: pd.DataFrame

    @property
    def ready(self) -> bool:
        return True

    def written(self) -> pd.DataFrame:
        return self.rows


def lens(model: str | Path, documents: Rows | None = None, **options: Any) -> pd.DataFrame:
    """A row for each position and start layer; with `keep="depth"`, for each position."""
    return _by_position(Lens, "readings", model=model, documents=documents, **options)


def patch(model: str | Path, documents: Rows | None = None, *, donors: Rows, **options: Any) -> pd.DataFrame:
    """Rows as for `lens`."""
    return _by_position(Patch, "readings", model=model, documents=documents, donors=donors, **options)


def attribution(model: str | Path, documents: Rows | None = None, **options: Any) -> pd.DataFrame:
    """A row for each position and part of its target's logit."""
    return _by_position(Attribution, "parts", model=model, documents=documents, **options)


def onset(readings: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """The excess at each layer, from what `lens` or `patch` returned."""
    with _measured(Onset, readings=readings, **options) as (_, result):
        return _with_metrics(result.tables["layers"], result)


def fact_prompts(model: str | Path, facts: pd.DataFrame | Path, **options: Any) -> pd.DataFrame:
    """Matched pairs, to be given to `lens` or `patch` as `prompts`."""
    with _measured(FactPrompts, model=model, facts=facts, **options) as (_, result):
        return _with_metrics(result.tables["prompts"], result)


def train_translators(model: str | Path, calibration: Rows, folder: str | Path, **options: Any) -> pd.DataFrame:
    """Saves a tuned lens in `folder`, which must be new or empty, and returns each layer's held-out KL."""
    target = Path(folder).expanduser()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already holds something.", "Name a new or empty folder.")
    target.mkdir(parents=True, exist_ok=True)
    with _measured(TrainTranslators, model=model, calibration=calibration, **options) as (_, result):
        shutil.copytree(result.files["translators"], target, dirs_exist_ok=True)
        return _with_metrics(result.tables["layers"], result)


def _by_position(kind: type[TextStep], detail: str, **options: Any) -> pd.DataFrame:
    with _measured(kind, **options) as (step, result):
        tokenizer = load_tokenizer(step.model)
        frame = typed(result.tables["positions"])
        tokens = {text.document: text.tokens for text in step.texts(tokenizer)}
    read = pd.Series(
        [tokens[row][position] for row, position in zip(frame["document"], frame["position"], strict=True)]
    )

    def spelt(ids: pd.Series[int]) -> pd.Series[str]:
        return ids.map({token: tokenizer.decode([token], skip_special_tokens=False) for token in ids.unique()})

    frame = frame.assign(token_text=spelt(read), target_text=spelt(frame["target"]))
    if (details := result.tables.get(detail)) is not None:
        frame = details.merge(frame.drop(columns=details.columns.difference(list(POSITION)), errors="ignore"))
    return _with_metrics(
        frame.assign(top_text=spelt(frame["top"])) if details is not None and "top" in details else frame, result
    )


def _with_metrics(frame: pd.DataFrame, result: Result) -> pd.DataFrame:
    frame.attrs = {name: metric.value for name, metric in result.metrics.items()}
    if reasons := {metric.reason for metric in result.metrics.values() if metric.reason}:
        frame.attrs["reason"] = "; ".join(sorted(reasons))
    return frame


@contextmanager
def _measured(kind: type[Step], **options: Any) -> Iterator[tuple[Step, Result]]:
    with TemporaryDirectory() as folder:
        step = kind(**{name: handle(name, value) for name, value in options.items() if value is not None})
        yield step, measure(step, Path(folder))


def handle(option: str, value: Any) -> Any:
    """What an instrument takes for an option, from a name, a path or texts."""
    if option == "model":
        return _model(str(value))
    if option == "translators":
        name = str(value)
        return Files(ref=name, path=download(name) if name.startswith("hf://") else Path(name).expanduser())
    if option not in TABLE_OPTIONS:
        return value
    if isinstance(value, Path):
        return Data(ref=str(value), path=value)
    frame = (
        value
        if isinstance(value, pd.DataFrame)
        else pd.DataFrame({"text": [value] if isinstance(value, str) else list(value)})
    )
    return _InMemory(rows=frame.reset_index(drop=True))


def _model(name: str) -> Model:
    found = locate(name, Path.cwd()) if Path(name).expanduser().exists() else _on_hub(name)
    # Sizes and times stand in for contents: they only have to tell when a loaded model is out of date.
    stamps = [(file, (stat := (found.path / file).stat()).st_size, stat.st_mtime_ns) for file in found.files]
    digest = hashlib.sha256(repr((found.path, stamps)).encode()).hexdigest()
    return Model(path=found.path, name=found.name, sha256=digest, revision=found.revision)


@lru_cache
def _on_hub(name: str) -> Located:
    return locate(name, Path.cwd())
