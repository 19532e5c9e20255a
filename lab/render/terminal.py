"""Status, of the lab, a protocol or a claim, for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from lab.queries.numbers import count, in_words, number, with_interval
from lab.render.page import Page

if TYPE_CHECKING:  # `lab --help` imports this module, and needs neither pydantic nor the advisor.
    from lab.advisor.records import Review
    from lab.queries.budget import QuestionView
    from lab.queries.claims import ClaimStatus
    from lab.queries.front_page import FrontPage
    from lab.queries.status import CellStatus, CheckView, MetricView, PhaseStatus, ProtocolStatus

BRIEF_CELLS = 6
BRIEF_FACTS = ("Error rate", "Data and scoring")
_STYLES = {"passed": "green", "shipped": "green", "failed": "red", "invalid": "red", "cancelled": "dim"}
_STYLES |= dict.fromkeys(("halted", "interrupted", "blocked", "contested"), "yellow")
_MARKS = {"held": "ok", "missed": "MISS", "unusable": "VOID", "pending": "bar", "sealed": "bar"}


def status(page: Page, view: FrontPage | ProtocolStatus | ClaimStatus) -> None:
    from lab.queries.front_page import FrontPage
    from lab.queries.status import ProtocolStatus

    if isinstance(view, FrontPage):
        front_page(page, view)
    elif isinstance(view, ProtocolStatus):
        protocol(page, view)
    else:
        claim(page, view)


def front_page(page: Page, view: FrontPage) -> None:
    page.heading("NEEDS A PERSON" if view.attention else "Nothing needs a person.")
    for item in view.attention:
        page.say(f"{item.id} ({item.state}): {item.why}", 2, "yellow")
        _next(page, item.next, 4)
    questions(page, view.questions if view.protocols else [])
    for holdout in view.holdouts:
        page.say(holdout.wording)
    for seq in view.recoveries:
        page.say(f"Some entries were lost, and entry {seq} records it: see `lab verify`.", style="yellow")
    if view.unreported:
        more = view.totals["unreported"] - len(view.unreported)
        page.gap()
        page.say(f"Verdicts that no claim reports: {', '.join(view.unreported)}{f' and {more:,} more' * bool(more)}")
    page.told.update(one.id for one in view.protocols)
    for line in _lines_of_work(view.protocols):
        if len(line) > 1:
            page.heading(f"Line of work: {', then '.join(map(_link, line))}")
        followed = {after.protocol for one in line for after in one.after}
        for one in line:
            is_over = one.id in followed and one.state not in ("registered", "running", "interrupted", "halted")
            protocol(page, one.replace(next=[]) if is_over or one.owes_nothing else one, brief=True)
    for claim_view in view.claims:
        claim(page, claim_view, brief=True)
    page.gap()
    totals = ", ".join(count(view.totals[f"{noun}s"], noun) for noun in ("protocol", "claim", "refusal"))
    page.say(f"{totals}, {count(view.entries, 'entry')}; head {view.head[:12]}.", style="dim")
    if len(view.protocols) < view.totals["protocols"] or len(view.claims) < view.totals["claims"]:
        page.say("These are the latest. `lab status --all` shows every one.", style="dim")
    for fingerprint, name in view.reviewers.items():
        page.say(f"Reviewer: {name} {fingerprint}", style="dim")
    _next(page, view.next, 0)


def _lines_of_work(views: list[ProtocolStatus]) -> list[list[ProtocolStatus]]:
    """Those that `after` joins, in order. The line with the latest protocol comes last."""
    lines: list[list[ProtocolStatus]] = []
    for view in views:
        named = {after.protocol for after in view.after if after.relation != "unrelated"}
        joined = [line for line in lines if any(one.id in named for one in line)]
        earlier = sorted((one for line in joined for one in line), key=lambda one: one.entry)
        lines = [*(line for line in lines if not any(line is other for other in joined)), [*earlier, view]]
    return lines


def _link(view: ProtocolStatus) -> str:
    relations = dict.fromkeys(after.relation.replace("_", "-") for after in view.after)
    return f"{view.id} ({', '.join((*relations, view.state))})"


def questions(page: Page, views: list[QuestionView]) -> None:
    for view in views:
        page.say(view.wording)


def protocol(page: Page, view: ProtocolStatus, brief: bool = False) -> None:
    page.gap()
    page.say(
        f"{view.id}: {view.state.upper()}  (entry {view.entry}, {view.hash[:12]})", style=f"bold {_style(view.state)}"
    )
    protocol_body(page, view, brief)


def protocol_body(page: Page, view: ProtocolStatus, brief: bool) -> None:
    page.say(view.title, 2, hang=0)
    if view.hypothesis and not brief:
        page.say(f"Hypothesis: {view.hypothesis}", 2)
    for after in view.after:
        page.say(f"After {after.protocol}, as {after.relation}: {after.reason}", 2)
        if after.relation in ("amendment", "correction"):
            page.say(f"`lab diff {after.protocol} {view.id}` shows the change.", 4)
    for name, phase in view.phases.items():
        _phase(page, name, phase, brief)
        if phase.error_budget:
            page.say(f"It is {phase.error_budget.wording}.", 4, "dim")
    for ruling in view.rulings:
        page.say(f"Ruling: {ruling}", 2)
    for reading in view.readings:
        page.say(f"Reading, fixed in advance: {reading}", 2)
    _failures(page, view.related_failures, brief)
    if view.more_related_failures:
        page.say(f"`lab status {view.id}` shows more related failures.", 2)
    _reviews(page, view.reviews)
    for place, attempt in enumerate(view.attempts, 1):
        if attempt.cause:
            page.say(f"Attempt {place} (entry {attempt.entry}) was stopped: {attempt.cause}", 2)
    if view.attempts and not brief:
        minutes = f" of {number(view.budget.minutes)}" if view.budget.minutes else ""
        dollars = f" of ${view.budget.dollars:.2f}" if view.budget.dollars else ""
        cost = f", ${view.spent.dollars:.2f}{dollars}" if dollars or view.spent.dollars else ""
        page.say(f"Spent: {view.spent.seconds / 60:.1f}{minutes} minutes{cost}.", 2)
    _next(page, view.next, 2)


def _phase(page: Page, name: str, view: PhaseStatus, brief: bool) -> None:
    cells = view.cells
    if view.planned:
        note = cells["main"].note
        page.say(f"{name}: {f'{view.state}, {note}' if note else 'planned'}. {view.planned}", 2, _style(view.state))
    elif view.state == "cancelled" and len(notes := {cell.note for cell in cells.values()}) == 1:
        page.say(f"{name}: cancelled, {notes.pop()}", 2, "dim")
    elif [*cells] == ["main"]:
        _cell(page, name, cells["main"], 2, brief)
    else:
        tally = ", ".join(f"{n} {state}" for state, n in Counter(cell.state for cell in cells.values()).items())
        needed = f"; {view.passes_needed} must pass" if view.passes_needed else ""
        page.say(f"{name}: {view.state}{f' ({tally}{needed})' * (len(cells) > 1)}", 2, _style(view.state))
        shown = [*cells.items()]
        if brief:
            telling = (item for item in shown if item[1].checks or item[1].grounds)
            shown = sorted(telling, key=lambda item: not item[1].grounds)[:BRIEF_CELLS]
        for cell_name, cell in shown:
            _cell(page, cell_name, cell, 4, brief)
        if 0 < len(shown) < len(cells):
            page.say(f"and {count(len(cells) - len(shown), 'more cell')}", 4, "dim")


def _cell(page: Page, name: str, view: CellStatus, indent: int, brief: bool) -> None:
    if view.path in page.told:
        page.say(f"{name}: {view.state}, as above", indent, _style(view.state))
        return
    page.told.add(view.path)
    details = {
        "reused-data": [f"{view.reused.share:.0%}, since entry {view.reused.entry}"] if view.reused else [],
        "retried": [count(view.retries or 0, "time")],
        "resumed": [count(view.restarts or 0, "restart")] * bool(view.restarts),
        "carried-over": [f"{step} from {path.partition('/')[0]}" for step, path in view.carried.items()],
        "prospective": [
            *[f"{count(view.stray_rows or 0, 'row')} seen"] * bool(view.stray_rows),
            *[f"after {count(view.other_systems or 0, 'other system')}"] * bool(view.other_systems),
        ],
    }
    labels = ", ".join(f"{one} ({', '.join(details[one])})" if details.get(one) else one for one in view.labels)
    state = view.note if view.note.startswith(view.state) else ", ".join(filter(None, (view.state, view.note)))
    page.say(f"{name}: {state}  [{labels}]", indent, _style(view.state), hang=4)
    checks = [check for check in view.checks if check.role != "surprise" or check.fired or not brief]
    if view.state not in ("cancelled", "withdrawn") or view.failure:
        _checks(page, checks, indent + 2)
    for ground in view.grounds:
        if ": " in ground and ground != view.note:  # A plain miss shows in its row.
            page.say(ground, indent + 2, "red")
    if view.short_of_level:
        page.say(f"Short of its level: {'; '.join(view.short_of_level)}.", indent + 2, "yellow")
    if view.logs and view.state == "invalid":
        page.say(f"Its output: `lab show {view.path.partition('/')[0]} --logs`", indent + 2)
    for step, values in view.chosen.items():
        page.say(f"{step} chose {in_words(values)}", indent + 2)
    checked = {check.quantity for check in checks}
    for metric, reading in () if brief and (checks or view.chosen) else view.metrics.items():
        if metric not in checked:
            why = f" ({reading.reason})" if reading.reason and not brief else ""
            page.say(f"{metric} = {_reading(reading)}{why}", indent + 2 + 5 * bool(checks), "dim" if checks else "")


def _checks(page: Page, checks: list[CheckView], indent: int) -> None:
    values = [_reading(check.reading, check.apart_from) for check in checks]
    metric_width = max((len(check.quantity) for check in checks), default=0)
    value_width = max(map(len, values), default=0)
    for check, value in zip(checks, values, strict=True):
        mark = _MARKS[check.outcome] if check.role != "surprise" else "HALT" if check.fired else ""
        prefix = {"check": "", "guard": "guard: ", "surprise": "surprise if "}[check.role]
        end = f"{check.end} end " if check.end else ""
        row = f"{mark:4} {check.quantity:{metric_width}}  {value:{value_width}}  {prefix}{end}{check.wording}"
        page.say(row, indent, "red" if mark.isupper() else "", hang=5)


def _reading(reading: MetricView | None, bar: float | None = None) -> str:
    if not reading or reading.value is None:
        return "invalid" if reading else "-"
    return with_interval(reading.value, reading.low, reading.high, bar)


def _failures(page: Page, failures: list[CellStatus], brief: bool) -> None:
    told = [failure.path for failure in failures if page.told & {failure.path, failure.path.partition("/")[0]}]
    if len(failures) > len(told) * brief:
        page.say("Related failures:" + f" {', '.join(told)} (on this page)" * bool(told), 2, "bold")
    for failure in failures:
        if failure.path not in told:
            _cell(page, failure.path, failure, 4, brief=True)


def _reviews(page: Page, reviews: Iterable[Review]) -> None:
    for review in reviews:
        page.say(review.wording, 2)


def claim(page: Page, view: ClaimStatus, brief: bool = False) -> None:
    page.gap()
    labels = f"  [{', '.join(view.labels)}]" if view.labels else ""
    page.say(f"Claim {view.id}: {view.state.upper()}  (entry {view.entry}){labels}", style=f"bold {_style(view.state)}")
    page.say(view.title, 2, hang=0)
    for line in filter(None, (view.note, view.narrows and f"It narrows {view.narrows}.")):
        page.say(line, 2)
    if brief and view.note:
        return
    for statement in view.statements:
        for finding in statement.findings[: BRIEF_CELLS if brief else None]:
            page.say(f"{'CONFIRMED' if view.state == 'shipped' else 'PROPOSED'}: {finding.sentence}", 2, "bold")
            for heading, text in finding.facts.items():
                if not brief or heading in BRIEF_FACTS:
                    page.say(f"{heading}: {text}", 4)
        opening = "In the author's words" if statement.findings else statement.status.upper()
        page.say(f"{opening}: {statement.text}", 2)
        for cell in (cell for cell in statement.cells if not (brief and cell.path in page.told and not cell.failure)):
            _cell(page, cell.path, cell, 4, brief=True)
        if statement.reused and statement.status == "confirmed":
            page.say(f"Not confirmed, as their data had been seen: {', '.join(statement.reused)}", 4, "yellow")
        for reading in statement.readings:
            page.say(f"Reading, fixed in advance: {reading}", 4)
    _failures(page, view.related_failures, brief=False)
    for heading, paths in view.context.items():
        page.say(f"{heading}: {', '.join(paths)}", 2)
    if view.evidence:
        page.say("Evidence:", 2, "bold")
    for cell in view.evidence:
        _cell(page, cell.path, cell, 4, brief=True)
    for search in () if brief else view.prior_work:
        page.say(search.wording, 2)
    for name, text in view.challenges.items():
        page.say(f"Open challenge `{name}`: {text}", 2, "yellow")
    if view.waived:
        page.say(f"Waived: {', '.join(view.waived)}", 2)
    _reviews(page, view.reviews)
    _next(page, view.next, 2)


def draft_claim(page: Page, view: ClaimStatus) -> None:
    page.say("Nothing was recorded. This is how the claim would read.")
    claim(page, view)


def _next(page: Page, steps: list[str], indent: int) -> None:
    for place, step in enumerate(steps):
        page.say(step if place else f"Next: {step}", indent + 6 * bool(place), "cyan", hang=0 if place else 6)


def _style(state: str) -> str:
    return _STYLES.get(state, "")
