"""What a cell confirms, in the lab's own words, and the facts that a reader needs to weigh it."""

from collections.abc import Iterator
from typing import Any

from instruments.data import find_column, find_root
from lab.advisor import restarts, sightings, tries
from lab.advisor.choices import chosen
from lab.advisor.lineage import Lineage, Tracer
from lab.advisor.records import CellRecord
from lab.advisor.rules import carry_over
from lab.advisor.state import State
from lab.queries import sealed_facts
from lab.queries.budget import TryView, by, try_view
from lab.queries.holdouts import sealed_view
from lab.queries.numbers import count, in_words, number
from lab.schema import references
from lab.schema.plan import Cell, CodePin, DataPin, HoldoutPin, ModelPin, Plan, Step, SubjectPin
from lab.schema.terms import Check
from lab.schema.value import Value

MOST_NAMED = 4


class Finding(Value):
    cell: str
    sentence: str
    facts: dict[str, str]  # In reading order, each by its heading.


def finding(state: State, cell: CellRecord) -> Finding:
    plan = state.plan(cell.protocol)
    phase = plan.phase[cell.phase]
    planned, tracer = phase.cell[cell.name], Tracer(state, plan)
    assert phase.gate
    places = {place for check in phase.gate.checks for place in tracer.step(phase.name, planned, check.step).places}
    steps = [_step_at(state, *place) for place in sorted(places)]
    claims = _claimed(plan, planned, [one.check for one in tries.at_level(state, cell)])
    setting = [*_inputs(steps), *_variables(planned.variables), *_marks(steps), *_filters(steps), *_scored(state, cell)]
    sentence = ", ".join((*setting, " and ".join(claims)))
    facts = {
        "Hypothesis": plan.hypothesis,
        "Chosen": " ".join(_choices(state, [tracer.step(phase.name, planned, one.step) for one in phase.gate.checks])),
        "Error rate": " ".join(_error_rate(state, cell)),
        "Holdout": sealed_facts.guarantee(state, cell) if cell.sealed else "",
        "Comparisons": _comparisons(state, cell) if phase.gate.cells == "each" else "",
        "Intervals": _intervals(cell, [planned.step(check.step) for check in phase.gate.checks], plan),
        "Rows": " ".join(_rows(state, cell)),
        "Data and scoring": sealed_facts.who(state, cell) if cell.sealed else _who(state, cell, steps),
        "Attempts": " ".join(_attempts(state, cell)),
        "Advice at registration": " ".join(state.registration(cell.protocol).advice),
        "Decisions": " ".join(review.wording for review in state.progress(cell.protocol).reviews),
    }
    told = {heading: text for heading, text in facts.items() if text}
    return Finding(cell=cell.path, sentence=f"{sentence[0].upper()}{sentence[1:]}.", facts=told)


Steps = list[tuple[Plan, Step]]


def _step_at(state: State, path: str, name: str) -> tuple[Plan, Step]:
    cell = state.cell(path)
    plan = state.plan(cell.protocol)
    return plan, plan.phase[cell.phase].cell[cell.name].step(name)


def _claimed(plan: Plan, cell: Cell, checks: list[Check]) -> list[str]:
    """Two bars on one quantity, as those of an equivalence, are said together."""
    bars: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        bars.setdefault((check.step, _subject(plan, cell.step(check.step), check)), []).append(check.wording)
    return [f"{subject} {' and '.join(wordings)}" for (_, subject), wordings in bars.items()]


def _subject(plan: Plan, step: Step, check: Check) -> str:
    source = "as the program reports it" if plan.traits[step.use].runs_code else f"of `{step.use}`"
    what = step.phrases.get(check.name) or f"`{check.step}.{check.name}`, {source},"
    if check.end == ("high" if check.wants_more else "low"):
        return f"the interval of {what} reaches"
    return f"{what} is"


def _pins(steps: Steps) -> Iterator[tuple[Any, str, str | None]]:
    """Each input that the steps name, with the file in it and the option's role."""
    for plan, step in steps:
        for option, value in step.options.items():
            for text in references.references_in(value):
                if isinstance(found := references.parse(text, plan.separators), references.InputReference):
                    yield plan.inputs[found.name], found.member, step.roles.get(option)


def _listed(names: Iterator[str] | list[str]) -> str:
    *first, last = [*dict.fromkeys(names)] or [""]
    if len(first) >= MOST_NAMED:
        first, last = first[: MOST_NAMED - 1], f"{len(first) - MOST_NAMED + 2} more"
    return f"{', '.join(first)} and {last}" if first else last


def _inputs(steps: Steps) -> Iterator[str]:
    pins = [(pin, role) for pin, _, role in _pins(steps)]
    data = (pin.name for pin, role in pins if isinstance(pin, DataPin) and not pin.training and role != "calibration")
    sealed = (f"the holdout {pin.name}" for pin, _ in pins if isinstance(pin, HoldoutPin))
    if names := _listed([*sealed] or data):
        yield f"on {names}"
    if names := _listed(pin.name for pin, _ in pins if isinstance(pin, ModelPin | SubjectPin)):
        yield f"for {names}"


def _variables(variables: dict[str, Any]) -> Iterator[str]:
    if variables:
        yield "with " + " and ".join(
            f"{name} {references.cell_word(value).lstrip('$')}" for name, value in variables.items()
        )


def _marks(steps: Steps) -> Iterator[str]:
    """A statistic knows them only as `score`."""

    def mark(plan: Plan, step: Step) -> str:
        truth = references.parse(step.options["truth"], plan.separators).column
        scorer = (member or pin.name for pin, member, _ in _pins([(plan, step)]) if isinstance(pin, CodePin))
        return f"{step.options.get('metric') or next(scorer, step.use)} against `{truth}`"

    if marks := _listed(mark(plan, step) for plan, step in steps if plan.traits[step.use].scores):
        yield f"scored by {marks}"


def _filters(steps: Steps) -> Iterator[str]:
    filters = (step.options.get("where") for plan, step in steps if not plan.traits[step.use].runs_code)
    wanted = (item for where in filters if isinstance(where, dict) for item in where.items())
    if told := " and ".join(dict.fromkeys(f"{column} is {_condition(value)}" for column, value in wanted)):
        yield f"where {told}"


def _condition(wanted: Any, test: str = "") -> str:
    if isinstance(wanted, dict):
        return " and ".join(_condition(value, test) for test, value in wanted.items())
    if test == "missing":
        return "missing" if wanted else "present"
    values = " or ".join(map(references.cell_word, wanted if isinstance(wanted, list) else [wanted]))
    return f"{test.replace('_', ' ')} {values}".strip()


def _choices(state: State, behind: list[Lineage]) -> Iterator[str]:
    for path, name in sorted({place for lineage in behind for place in lineage.chosen_places}):
        if values := chosen(state, state.cell(path)).get(name):
            among = count(len(_step_at(state, path, name)[1].choices), "registered candidate")
            yield f"`{name}` of {path.removesuffix('/main')} chose {in_words(values)}, among {among}."


def _error_rate(state: State, cell: CellRecord) -> Iterator[str]:
    if not (given := sealed_view(state, [cell]) or try_view(state, cell.protocol, cell.phase)):
        yield "None is stated: it was registered before the lab kept an error budget."
        return
    yield f"It is {given.wording}, one-sided."
    if isinstance(given, TryView) and (question := state.question(given.question)).entry:
        yield f'That question was opened in entry {question.entry}, {by(question.reviewer)}: "{question.reason}"'
    for one in tries.at_level(state, cell):
        name = f"`{one.check.step}.{one.check.name}`"
        if one.has_no_rate:
            why = "the program reported it itself" if one.by_program else "it has no interval"
            yield f"{name} has no error rate: {why}."
        elif one.end is None:
            yield f"{name} has no interval at that level: {one.caveat}."
        else:
            bound = f"{'at least' if one.check.wants_more else 'at most'} {number(one.end, one.check.bar)}"
            verdict = "holds" if one.holds else "DOES NOT HOLD"
            yield f"At that level {name} is {bound}, which {verdict}{f', and {one.caveat}' * bool(one.caveat)}."


def _comparisons(state: State, cell: CellRecord) -> str:
    stages = state.progress(cell.protocol).cells[cell.phase]
    others = _listed([f"{name} ({stage})" for name, stage in stages.items() if stage != "passed"])
    passed = f"{[*stages.values()].count('passed'):,} passed{f', and not {others}' * bool(others)}"
    return f"It is one of {len(stages):,} under one Bonferroni correction. Of those {passed}."


def _intervals(cell: CellRecord, steps: list[Step], plan: Plan) -> str:
    def level(step: Step) -> str:
        if plan.traits[step.use].runs_code:
            return "the program's own"
        stated = step.options.get("confidence")
        return f"two-sided, at {100 * stated:g}%" if isinstance(stated, float) else "of no stated level"

    shown = (step for step in steps if any(one.low is not None for one in cell.steps[step.name].metrics.values()))
    return " ".join(dict.fromkeys(f"Those shown for `{step.name}` are {level(step)}." for step in shown))


def _scored(state: State, cell: CellRecord) -> Iterator[str]:
    """A program that drops its hard rows must not be confirmed on them all."""
    given, scored = cell.profile.units, tries.sample_count(state, cell, sightings.ROWS)
    if given and scored is not None and _is_over_runs(state, cell):
        yield f"over {count(int(scored), 'run')}"
    elif given and scored is not None and scored < given * (1 - sightings.STRAY) and cell.profile.runs_code:
        yield f"from {int(scored):,} scored of the {given:,} rows given"


def _is_over_runs(state: State, cell: CellRecord) -> bool:
    """Whether its statistics take a row for each earlier cell, such as each seed, and none for the rows of its data."""
    steps = (_step_at(state, cell.path, one.check.step) for one in tries.at_level(state, cell) if not one.by_program)
    read = (
        references.parse(text, plan.separators)
        for plan, step in steps
        for text in references.references_in(step.options)
    )
    tables = {one.output if isinstance(one, references.StepReference) else one.name for one in read}
    return tables - {""} == {"metrics"}


def _rows(state: State, cell: CellRecord) -> Iterator[str]:
    profile = cell.profile
    given = sightings.distinct_rows(state, cell)
    scored, units = (tries.sample_count(state, cell, metric) for metric in (sightings.ROWS, sightings.UNITS))
    seeds = f", and {count(len(profile.seeds), 'seed')}" * (len(profile.seeds) > 1)
    rows = sealed_facts.rows_given(state, cell) if cell.sealed else count(given, "distinct row") if given else "none"
    yield f"Given: {rows}{seeds}."
    if scored is None:
        yield "Scored: the lab did not count them."
    elif given and _is_over_runs(state, cell):
        yield f"Scored: the lab did not count them. Its interval is over {count(int(scored), 'run')}, not over rows."
    else:
        grouped = f", in {count(int(units), 'independent unit')}" if units and units != scored else ""
        yield f"Scored: {int(scored):,}{grouped}."
    if seen := sightings.seen(state, cell):
        how_many = f"{seen.rows:,} of them" if seen.rows else f"{seen.share:.0%} of its data"
        look = f", so this is look {seen.look} at them" * bool(sightings.reuse(state, cell))
        yield f"{how_many} had been seen, since entry {seen.entry}{look}."
    if others := sightings.other_systems(state, cell):
        yield f"{count(others, 'other system')} had been run on them."


def _who(state: State, cell: CellRecord, steps: Steps) -> str:
    own = [(plan, step) for plan, step in steps if plan.traits[step.use].runs_code_with(step.options)]
    marking = [(plan, step) for plan, step in steps if plan.traits[step.use].scores]
    nearest = (one for one in cell.profile.steps if one.part in {*cell.profile.scorers} & {*cell.profile.sources})
    if marking and all(state.plan(one.protocol).traits[one.use].scores for one in nearest):
        if not (scorers := [one for one in marking if one in own]):
            metrics = _listed(f"`{step.options.get('metric', step.use)}`" for _, step in marking)
            return f"The author held the data, and the lab did the scoring, by {metrics}.{_answers(marking, own)}"
        own = scorers
    if not own and cell.profile.models:
        return "The author held the data, and the lab's instruments did the scoring."
    if not own:
        return "The author held the data and did the scoring, before the lab was given it."
    programs = _listed(member or pin.name for pin, member, _ in _pins(own) if isinstance(pin, CodePin))
    held = "held the data" if cell.profile.rows else "made the data"
    return f"The author {held} and did the scoring, with their own code{f' ({programs})' * bool(programs)}."


def _answers(marking: Steps, programs: Steps) -> str:
    """Whether programs were given the file of the truth with the answers in it."""
    given, hidden = [pin for pin, _, _ in _pins(programs) if isinstance(pin, DataPin)], []
    truths = ((plan, text) for plan, step in marking for text in references.references_in(step.options.get("truth")))
    for plan, text in truths:
        truth = references.parse(text, plan.separators)
        if isinstance(truth, references.InputReference) and isinstance(pin := plan.inputs[truth.name], DataPin):
            copies = (one for one in given if one.rows.sha256 == pin.rows.sha256)
            hidden += [
                bool(find_column(truth.column, one.hidden) or find_root(truth.column, one.hidden)) for one in copies
            ]
    return f" The answers were {'' if all(hidden) else 'NOT '}hidden from their programs." if hidden else ""


def _is_carried(state: State, protocol: str, origin: CellRecord, step: str) -> bool:
    phase = state.plan(protocol).phase.get(origin.phase)
    own = state.cell(f"{protocol}/{origin.phase}/{origin.name}") if phase and origin.name in phase.cell else None
    return bool(own and carry_over.source(state, own, step) == origin)


def _attempts(state: State, cell: CellRecord) -> Iterator[str]:
    earlier = state.ancestors(cell.protocol, ("amendment", "correction"))
    runs = f"{count(len(state.progress(cell.protocol).attempts), 'run')} of {cell.protocol}"
    yield f"{runs}{f', after {_listed(earlier)}' * bool(earlier)}."
    behind = [(one, step.name) for one, step in restarts.behind(state, cell)]
    carried = [(step, one) for one, step in behind if _is_carried(state, cell.protocol, one, step)]
    if carried:
        origins = _listed(origin.protocol for _, origin in carried)
        yield f"The results of {_listed(f'`{step}`' for step, _ in carried)} were carried over from {origins}."
    interruptions = sum(one.interruptions.count(step) for one, step in behind)
    if interruptions:
        faults = sum(one.faults.count(step) for one, step in behind)
        yield f"Its steps were interrupted {count(interruptions, 'time')}, {faults:,} by a fault of the machine."
    if retries := [retry for one, step in behind for retry in one.retries if retry.step == step]:
        after_results = sum(retry.had_result for retry in retries)
        yield f"They were retried {count(len(retries), 'time')}, {after_results:,} after writing results."
    if interruptions or retries:
        restarted = sum(one.restarts.count(step) for one, step in behind)
        yield f"Restarts, which may draw a random result again: {restarted:,}."
    if went_on := sum(len(one.checkpoints) for one in {one.path: one for one, _ in behind}.values()):
        yield f"Attempts that went on from a changed checkpoint: {went_on:,}."
