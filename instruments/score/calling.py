"""Run as a script: calls a scorer on each pair, and writes its worst score and then theirs, with NaN for none."""

import math
import pickle
import sys
import traceback
from array import array
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

MOST_TRACEBACKS = 3


def is_finite(value: Any) -> bool:
    """A scorer is spared the rest, as `min(1, nan)` is 1. Text counts if `float` would read it as NaN."""
    if isinstance(value, str):
        return value.strip().lstrip("+-").lower() != "nan"
    if isinstance(value, list | tuple | dict):
        return all(map(is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def main(scorer: Path, pairs: Path, output: Path) -> None:
    predictions, truths = pickle.loads(pairs.read_bytes())
    pairs.unlink()
    sys.path.insert(0, str(scorer.parent))
    spec = spec_from_file_location("__scorer__", scorer)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    worst = getattr(module, "WORST", None)
    scores, failures, score = array("d", [math.nan if worst is None else worst]), 0, module.score
    for prediction, truth in zip(predictions, truths, strict=True):
        try:
            scores.append(score(prediction, truth) if is_finite(prediction) else math.nan)
        except MemoryError:
            raise
        except Exception:
            scores.append(math.nan)
            if (failures := failures + 1) <= MOST_TRACEBACKS:
                traceback.print_exc()
    output.write_bytes(scores.tobytes())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
