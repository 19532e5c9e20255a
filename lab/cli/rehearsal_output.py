"""A rehearsal, for a terminal."""

from collections import defaultdict

from lab.advisor.tries import percent as level
from lab.rehearsal.report import CellRun, Estimate, GatePower, Range, Rate, Rehearsed
from lab.render.page import Page

CELLS_NAMED = 4


def draw(page: Page, rehearsed: Rehearsed) -> None:
    recorded = f"Entry {rehearsed.entry} records its rows as seen" if rehearsed.entry else "Nothing was recorded"
    page.say(f"Rehearsal of {rehearsed.id}. {recorded}.", style="bold")
    if rehearsed.cells:
        page.heading("One run, on stand-in rows and other seeds")
        _cells(page, rehearsed.cells)
    if rehearsed.estimate:
        page.heading("At full size")
        _estimate(page, rehearsed.estimate)
    for gate in rehearsed.gates:
        page.heading(f"Gate of {gate.phase}: {gate.trials:,} trials of {gate.rows:,} simulated rows [95% interval]")
        _gate(page, gate)
    if rehearsed.advice:
        page.heading("Advice")
    for doubt in rehearsed.advice:
        page.say(doubt, 2, "yellow")


def _cells(page: Page, cells: list[CellRun]) -> None:
    """Cells of a phase that fared alike share their lines."""
    alike = defaultdict(list)
    for cell in cells:
        crash = cell.crash and (cell.crash.step, cell.crash.message)
        alike[cell.phase, cell.state, cell.why_skipped, crash, *cell.grounds].append(cell)
    for first, *others in alike.values():
        names = "; ".join(cell.cell for cell in (first, *others[: CELLS_NAMED - 1]))
        names += "; ..." * (len(others) >= CELLS_NAMED)
        which = f"{first.phase}, {len(others) + 1} cells ({names})" if others else f"{first.phase}/{names}"
        style = "red" if first.crash else "yellow" if first.grounds or first.why_skipped else ""
        page.say(f"{which}: {first.state}. {first.why_skipped}", 2, style)
        for ground in first.grounds:
            page.say(f"Would not hold: {ground}", 4)
        if first.crash:
            page.say(f"At `{first.crash.step}`, with seed {first.crash.seed}: {first.crash.message}", 4)
            page.say(first.crash.fix, 4)
            page.verbatim(first.crash.log, 6, "dim")


def _estimate(page: Page, estimate: Estimate) -> None:
    def line(span: Range, unit: str, limit: float | None) -> None:
        ends = dict.fromkeys(f"{end:,.0f}" if end >= 10 else f"{end:.2g}" for end in (span.low, span.high))
        page.say(f"About {' to '.join(ends)} {unit}{f', of a budget of {limit:g}' if limit else ''}.", 2)

    line(estimate.minutes, "minutes", estimate.budget.minutes)
    if estimate.dollars:
        line(estimate.dollars, "dollars", estimate.budget.dollars)
    if estimate.unmeasured:
        page.say(f"Expect more: no cell of {', '.join(estimate.unmeasured)} ran to its end.", 2)


def _gate(page: Page, gate: GatePower) -> None:
    for title, scenario in (
        ("Passes at the stated effect", gate.effect),
        ("False passes at no effect", gate.no_effect),
    ):
        page.say(f"{title}: {_percent(scenario.passes)}", 2)
        if gate.level:
            what = "Power" if scenario is gate.effect else "False confirmations"
            page.say(f"{what} at {gate.whose_level} ({level(gate.level)}): {_percent(scenario.confirms)}", 2)
        for tally in scenario.tallies:
            example = "" if tally.kind == "check missed" else f" For example, {tally.example.rstrip('.')}."
            page.say(f"{tally.kind.capitalize()} in {_percent(tally.rate)}: {tally.what}.{example}", 4)
    for guard in gate.assumed:
        page.say(f"Taken to hold, as it is not simulated: the guard {guard}.", 2)


def _percent(rate: Rate) -> str:
    return f"{rate.value:.1%} [{rate.low:.1%}, {rate.high:.1%}]"
