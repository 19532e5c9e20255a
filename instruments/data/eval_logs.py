"""What the columns of an evaluation tool's log mean, wherever its rows have been joined or stacked."""

import re
from collections.abc import Collection

TASK, FILTER = "task", "filter"
_LM_EVAL = {"doc_id", "doc_hash", "filtered_resps", FILTER}
_INSPECT = {TASK, "id", "input", "target", "epochs"}
_LM_EVAL_FILE = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT[\d.-]+\.jsonl(?:\.gz)?")


def is_lm_eval(columns: Collection[str]) -> bool:
    """Such a log has a row for each document under each filter."""
    return _LM_EVAL.issubset(columns)


def item_columns(columns: Collection[str]) -> list[str]:
    """Those that tell a log's items apart. Any other table has none."""
    if is_lm_eval(columns):
        return [*[TASK] * (TASK in columns), "doc_id", "doc_hash"]
    return [TASK, "id"] if _INSPECT.issubset(columns) else []


def task_of(file: str) -> str | None:
    """lm_eval tells the task only in the name of the file."""
    return found[1] if (found := _LM_EVAL_FILE.fullmatch(file)) else None
