"""A series' ranking, for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lab.queries.numbers import count, number
from lab.render.page import Page, harmless

if TYPE_CHECKING:
    from lab.queries.leaderboard import Leaderboard, Row, Tried

_WIDEST_SETTINGS = 60


def leaderboard(page: Page, view: Leaderboard, most: int | None = None) -> None:
    rows, order = view.rows[:most], view.order
    first = [order.metric] if order else []
    table = [["rank", "id", "settings", "seeds"], *map(_identity, rows)]
    shown: list[str] = []
    for metric in dict.fromkeys((*first, *view.metrics)):
        cells = [metric, *(_value(row, metric, with_spread=metric in first) for row in rows)]
        wider = [[*line, cell] for line, cell in zip(table, cells, strict=True)]
        if shown and len(_lines(wider)[0]) > page.width:
            break
        table, shown = wider, [*shown, metric]
    page.say(f"{view.series}, by the {order.end} {order.metric}:" if order else f"{view.series}, in the order run:")
    heading, *lines = _lines(table)
    page.verbatim(heading.rstrip(), style="bold")
    for row, line in zip(rows, lines, strict=True):
        page.verbatim(line.rstrip())
        if row.note:
            page.say(row.note, 6, "red")
    left = ((len(view.rows) - len(rows), "more setting"), (len(view.metrics) - len(shown), "more metric"))
    if more := [count(*one) for one in left if one[0]]:
        page.say(f"Not shown: {' and '.join(more)}. `--json` gives all.", style="dim")
    for hint in view.next:
        page.say(f"Next: {hint}", style="cyan")


def tried(page: Page, view: Tried) -> None:
    page.say(f"{view.id}: {view.state.upper()}. Pinned: {', '.join(view.pinned)}.", style="bold")
    for doubt in view.advice:
        page.say(f"Advice: {doubt}", style="yellow")
    leaderboard(page, view.board)


def _identity(row: Row) -> list[str]:
    settings = row.settings if len(row.settings) <= _WIDEST_SETTINGS else f"...{row.settings[3 - _WIDEST_SETTINGS :]}"
    others = f" +{len(row.ids) - 1}" * (len(row.ids) > 1)
    return [str(row.rank or "-"), row.ids[-1] + others, settings, str(len(row.seeds) or "-")]


def _value(row: Row, metric: str, *, with_spread: bool) -> str:
    if metric not in row.metrics:
        return "-"
    return number(row.metrics[metric]) + (f" (sd {row.spread:.2g})" if with_spread and row.spread is not None else "")


def _lines(table: list[list[str]]) -> list[str]:
    plain = [[" ".join(harmless(cell).split()) for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*plain, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in plain]
