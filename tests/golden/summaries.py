"""Turns what an instrument yields into short JSON values, one for each metric, column and file.

The words of a reason or a refusal are left out, since rewording one changes no result.
"""

import hashlib
import json
import math

import pandas as pd

from instruments import Data, InputError
from instruments.data import select_rows, survey

IN_FULL = 10  # A longer column is condensed.
STRETCHES = 5


def summarise_result(result, declared):
    summary = {name: _metric(metric) for name, metric in result.metrics.items()}
    for name, frame in result.tables.items():
        summary |= _table(f"{name}.", frame, declared.tables[name].keys)
    for name, root in result.files.items():
        for path in sorted(filter(lambda path: path.is_file(), [root, *root.rglob("*")])):
            summary |= _file(f"{name}/{path.relative_to(root).as_posix()}".removesuffix("/."), path)
    return summary


def summarise_reading(path, scratch):
    """Digests of a file's row hashes and of its frame, whole and with the first row left out."""
    found, rest = survey(path), scratch / path.name
    select_rows(path, 1, len(found.hashes), rest)

    def frame(data):
        try:
            rows = data.frame().reset_index()
        except InputError:
            return "refused"
        return _digest([_types(rows), [_values(rows[name]) for name in rows]])

    hashes = _digest([found.columns, found.hashes, survey(rest).hashes])
    return f"hashes {hashes}, frame {frame(Data(path=path))}, selection {frame(Data(path=rest, first_row=1))}"


def _metric(metric):
    """The value, then the ends of its interval and of each wider one."""
    if metric.value is None:
        return "invalid"
    ends = [end for pair in ((metric.low, metric.high), *metric.wider) for end in pair if end is not None]
    rest = [*ends, "interval withheld"] if metric.reason else ends
    return [metric.value, *rest] if rest else metric.value


def _table(prefix, frame, keys=()):
    """Columns that hold no fractions share a line if they are long."""
    summary = {prefix: f"{len(frame)} rows of {_types(frame, keys)}"}
    digests = []
    for name in frame if len(frame) else ():
        values = _values(frame[name])
        if len(values) <= IN_FULL:
            summary[prefix + name] = values
        elif frame[name].dtype.kind == "f":
            summary[prefix + name] = _condensed(values)
        else:
            digests.append(f"{name} {_digest(values)}")
    return summary | ({f"{prefix}*": ", ".join(digests)} if digests else {})


def _file(name, path):
    if path.suffix == ".parquet":
        return _table(f"{name}.", pd.read_parquet(path))
    if path.suffix == ".pt":
        import torch

        tensors = torch.load(path, weights_only=True)
        shapes = _digest({key: [*part.shape, str(part.dtype)] for key, part in tensors.items()})
        return {name: [shapes, *_condensed(torch.cat([part.flatten() for part in tensors.values()]).tolist())]}
    content = path.read_bytes().decode()
    return {name: content if len(content) <= 400 else _digest(content)}


def _types(frame, keys=()):
    return " ".join(f"{'*' * (name in keys)}{name}:{dtype.kind}" for name, dtype in frame.dtypes.items())


def _values(column):
    cells = [None if value is pd.NA else value for value in column.tolist()]
    plain = json.loads(json.dumps(cells, default=lambda value: value.tolist()), parse_constant=str)
    return [None if value == "NaN" else value for value in plain]


def _condensed(values):
    """The least value, the mean, the greatest, and a weighted sum for each stretch of rows.

    Within a stretch the weights differ, so that two rows which trade places show. Their squares add up to 1, so that
    rounding errors stay the size of one value's.
    """
    numbers = [value for value in values if isinstance(value, float)]
    others = [[place, value] for place, value in enumerate(values) if not isinstance(value, float)]
    size = math.ceil(len(numbers) / STRETCHES) or 1
    weights = [(-1) ** place * (1 + place / size) for place in range(size)]
    length = math.sqrt(math.fsum(weight * weight for weight in weights))
    sums = [
        math.fsum(weight * value for weight, value in zip(weights, numbers[start:], strict=False)) / length
        for start in range(0, len(numbers), size)
    ]
    spread = [min(numbers), math.fsum(numbers) / len(numbers), max(numbers)] if numbers else []
    return [*spread, *sums, *([f"gaps {_digest(others)}"] if others else [])]


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
