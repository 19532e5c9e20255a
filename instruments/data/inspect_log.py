"""Reads an Inspect AI log, .eval or .json, as one row for each sample.

The scores are those that Inspect itself reduced over the epochs, so their mean is its figure under any reducer.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from instruments.data.lines import read_lines
from instruments.data.rows import Row, refusal

MAX_BYTES = 512 << 20  # Of a .json log, or of one sample in a .eval log.
_OPENING = re.compile(rb'\{"version":\d+,"status":"\w+","eval":\{')
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

Json = dict[str, Any]


def is_json_log(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_OPENING.match(re.sub(rb"[^!-~]", b"", file.read(1024))))


def read_rows(path: Path) -> Iterator[Row]:
    try:
        rows = _from_json(path) if is_json_log(path) else _from_archive(path)
        json.dumps(rows, ensure_ascii=False).encode()  # Half of a surrogate pair could not be stored.
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise _unreadable(path, error) from None
    return ((tuple(row), list(row.values()), 0, 0) for row in rows)


def _unreadable(path: Path, error: Exception) -> Exception:
    cause = f"it cannot be read as an Inspect log ({type(error).__name__}: {str(error)[:100]})"
    return refusal(path, 0, cause, "Give the whole file, as Inspect wrote it.")


def _require_small(path: Path, size: int, what: str, fix: str) -> None:
    if size > MAX_BYTES:
        raise refusal(path, 0, f"{what} is larger than the limit of {MAX_BYTES >> 20} MiB", fix)


def _from_json(path: Path) -> list[Json]:
    _require_small(path, path.stat().st_size, "it", "Convert it: `inspect log convert --to eval`.")
    log = json.loads("".join(read_lines(path)))
    return _rows(path, log, log.get("samples") or (), log.get("reductions"))


def _from_archive(path: Path) -> list[Json]:
    from instruments.data.zips import DAMAGE, ZipFile

    def read(name: str) -> Any:
        _require_small(
            path, archive.getinfo(name).file_size, f"its part {name!r:.80}", "Log less, as with `--no-log-images`."
        )
        return json.loads(archive.read(name))

    try:
        with ZipFile(path) as archive:
            names = dict.fromkeys(archive.namelist())
            header = (
                read("header.json") if "header.json" in names else {**read("_journal/start.json"), "status": "started"}
            )
            samples = (read(name) for name in names if name.startswith("samples/") and name.endswith(".json"))
            return _rows(path, header, samples, read("reductions.json") if "reductions.json" in names else None)
    except (*DAMAGE, OSError) as error:
        raise _unreadable(path, error) from None


def _rows(path: Path, header: Json, samples: Iterable[Json], reductions: list[Json] | None) -> list[Json]:
    if (status := "invalidated" if header.get("invalidated") else header["status"]) != "success":
        cause = f"its status is {status!r:.40}, so it holds only part of the evaluation"
        raise refusal(path, 0, cause, "Finish it with `inspect eval-retry`, and keep only the log that succeeded.")
    rows: dict[Any, Json] = {}
    epochs = defaultdict[Any, dict[int, Json]](dict)
    for sample in samples:
        item = {"input": _text(sample["input"]), "target": sample["target"], "metadata": sample.get("metadata") or {}}
        rows.setdefault(sample["id"], {"task": header["eval"]["task"], "id": sample["id"], **item})
        epochs[sample["id"]][sample["epoch"]] = _epoch(sample)
    if not rows:
        raise refusal(path, 0, "it holds no samples", "Run Inspect without `--no-log-samples`.")
    if reductions:
        scores = _reduced(reductions)
    elif all(len(own) == 1 for own in epochs.values()):
        scores = {key: _columns("scores", one["scores"]) for key, own in epochs.items() for one in own.values()}
    else:
        raise refusal(path, 0, "its epochs were not reduced to one score a sample", "Run `inspect score` on it.")
    # Samples are logged as they finish, in an order that differs from run to run.
    ids = sorted(rows, key=lambda key: (isinstance(key, str), key))
    return [
        {**rows[key], **scores.get(key, {}), "epochs": [*dict(sorted(epochs[key].items())).values()]} for key in ids
    ]


def _text(prompt: str | list[Json]) -> str:
    """Of a prompt, a chat or a message's parts, without the ids that each run makes up."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(_text(part.get("content") or part.get("text") or "") for part in prompt)


def _epoch(sample: Json) -> Json:
    choices = (sample.get("output") or {}).get("choices")
    return {
        "output": _text(choices[0]["message"]["content"]) if choices else None,
        "scores": {name: score["value"] for name, score in (sample.get("scores") or {}).items()},
        "error": (sample.get("error") or {}).get("message"),
    }


def _reduced(reductions: list[Json]) -> dict[Any, Json]:
    """By sample. A scorer's own name stands for its first reducer."""
    scores, named = defaultdict[Any, Json](dict), set[str]()
    for reduction in reductions:
        scorer, reducer = reduction["scorer"], reduction.get("reducer")
        names = [scorer] * (scorer not in named) + [f"{scorer},{reducer}"] * bool(reducer)
        named.add(scorer)
        for sample in reduction["samples"]:
            scores[sample["sample_id"]] |= _columns("scores", dict.fromkeys(names, sample["value"]))
    return scores


def _columns(name: str, value: Any) -> Json:
    """Grades as Inspect counts them. A word that it would count as 0, with a warning, stays a word."""
    if isinstance(value, dict):
        return {column: one for key, inner in value.items() for column, one in _columns(f"{name}.{key}", inner).items()}
    if isinstance(value, str):
        return {name: _GRADES.get(value, _WORDS.get(value.lower(), value))}
    return {name: float(value) if isinstance(value, int) else value}
