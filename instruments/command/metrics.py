"""Reads metrics.json. Whatever is doubtful about one metric makes that metric invalid, and spares the others."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from instruments import InstrumentError, Metric
from instruments.command.options import EVERY_METRIC, METRICS_FILE, is_metric_name
from instruments.errors import suggest

MAX_BYTES = 16_000_000
MAX_UNDECLARED = 1000  # Each goes into the ledger.
FORMAT = 'Have the program write one JSON object, such as {"accuracy": 0.9}.'


class _Object(dict[str, Any]):
    """Remembers its repeated keys, of which a plain dict would silently keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = {key for key, count in Counter(key for key, _ in pairs).items() if count > 1}


def read_metrics(path: Path, names: Sequence[str]) -> dict[str, Metric]:
    if path.stat().st_size > MAX_BYTES:
        message = f"{METRICS_FILE} is larger than the limit of {MAX_BYTES:,} bytes."
        raise InstrumentError(message, "Write long results as a table, and declare it under `tables`.")
    try:
        written = json.loads(path.read_bytes(), object_pairs_hook=_Object, parse_int=float)
    except UnicodeDecodeError:
        raise InstrumentError(f"{METRICS_FILE} is not UTF-8 or UTF-16 text.", "Have the program write UTF-8.") from None
    except ValueError as error:
        raise InstrumentError(f"{METRICS_FILE} is not valid JSON: {error}.", FORMAT) from None
    except RecursionError:
        raise InstrumentError(f"{METRICS_FILE} is nested too deeply.", FORMAT) from None
    if not isinstance(written, _Object):
        raise InstrumentError(f"{METRICS_FILE} holds {_shown(written)}, not an object.", FORMAT)
    if EVERY_METRIC in names:
        names = [*dict.fromkeys((*(name for name in names if name != EVERY_METRIC), *_numbers(written)))]
    found = {name: list(_entries(name, written)) for name in names}
    metrics = {name: _metric(name, found[name], written) for name in names}
    if not any(found.values()):  # A crash, so that a misspelt key can be amended.
        raise InstrumentError(metrics[names[0]].reason or "", FORMAT)
    return metrics


def _entries(name: str, written: _Object) -> Iterator[Any]:
    """All that it could mean, since a key may have dots of its own. A repeated key gives its value twice."""
    if name in written:
        yield from [written[name]] * (1 + (name in written.repeated))
    for at in (at for at, character in enumerate(name) if character == "."):
        if isinstance(inner := written.get(name[:at]), _Object):
            yield from [*islice(_entries(name[at + 1 :], inner), 2)] * (1 + (name[:at] in written.repeated))


def _names(written: _Object, depth: int = 8) -> Iterator[str]:
    for key, value in written.items():
        is_nested = isinstance(value, _Object) and "value" not in value and depth
        yield from (f"{key}.{inner}" for inner in _names(value, depth - 1)) if is_nested else [key]


def _numbers(written: _Object) -> list[str]:
    """The names of all that could be a metric, as against a setting in words or a curve."""

    def is_number(entry: Any) -> bool:
        return isinstance(entry.get("value") if isinstance(entry, _Object) else entry, float)

    named = (name for name in _names(written) if is_metric_name(name) and any(map(is_number, _entries(name, written))))
    if not (names := list(islice(named, MAX_UNDECLARED + 1))):
        raise InstrumentError(f"{METRICS_FILE} holds no number.", FORMAT)
    if len(names) > MAX_UNDECLARED:
        message = f"{METRICS_FILE} holds over {MAX_UNDECLARED:,} numbers."
        raise InstrumentError(message, "Write long results as a table, or name the metrics to read.")
    return names


def _metric(name: str, found: list[Any], written: _Object) -> Metric:
    if not found:
        others = (other for other in islice(_names(written), 10_000) if other.isprintable() and len(other) <= 100)
        return Metric.invalid(f"{METRICS_FILE} has no `{name}`. {suggest(name, others)}")
    if len(found) > 1:
        return Metric.invalid(f"{METRICS_FILE} gives `{name}` more than once.")
    entry = found[0] if isinstance(found[0], _Object) else _Object([("value", found[0])])
    parts = ("value", "low", "high") if "low" in entry or "high" in entry else ("value",)
    for part in parts:
        label = f"`{name}`" if part == "value" else f"`{name}.{part}`"
        if part not in entry:
            return Metric.invalid(f"`{name}` has no `{part}`: write a number, or value, low and high.")
        if part in entry.repeated:
            return Metric.invalid(f"{METRICS_FILE} gives {label} more than once.")
        if not isinstance(entry[part], float) or not math.isfinite(entry[part]):
            return Metric.invalid(f"{label} is {_shown(entry[part])}, not a finite number.")
    value, low, high = entry["value"], entry.get("low"), entry.get("high")
    if len(parts) > 1 and not low <= value <= high:
        return Metric.invalid(f"The interval of `{name}`, [{low}, {high}], does not hold its value, {value}.")
    return Metric(value, low, high)


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return f"{json.dumps(value):.60}"
