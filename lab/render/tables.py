"""A table of results, for a terminal, a spreadsheet or a program."""

import io
import math
from typing import Any, TextIO

import pandas as pd

from instruments.data.export import rows_of, write_csv
from lab.render.page import Page, harmless

ROWS_SHOWN = 40


def draw(page: Page, frame: pd.DataFrame) -> None:
    page.verbatim(frame.to_string(index=False, max_rows=ROWS_SHOWN, max_colwidth=40))
    if len(frame) > ROWS_SHOWN:
        page.say(f"{len(frame):,} rows. `--format csv` gives them all.", style="dim")


def print_csv(frame: pd.DataFrame, stream: TextIO) -> None:
    """A terminal gets control characters spelt out. A file or a program gets them as they are."""
    shown = io.StringIO(newline="")
    write_csv(frame, shown if stream.isatty() else stream, for_spreadsheet=True)
    stream.write(harmless(shown.getvalue()))


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """With every digit of each number, which pandas' own JSON does not keep. What is not finite is null."""
    names = list(map(str, frame.columns))
    return [dict(zip(names, map(_plain, row), strict=True)) for row in rows_of(frame)]


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if hasattr(value, "tolist") or isinstance(value, list):
        listed = value if isinstance(value, list) else value.tolist()
        return [_plain(item) for item in listed] if isinstance(listed, list) else _plain(listed)
    return None if pd.isna(value) else str(value)
