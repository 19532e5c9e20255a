"""A registered protocol on the forms of two registries. What the ledger cannot know is marked for the authors."""

import json
from collections.abc import Iterator
from typing import Any

from lab.advisor.labels import is_witnessed
from lab.advisor.sightings import reuse
from lab.advisor.state import State
from lab.export.documents import Block, Heading, Items
from lab.queries.numbers import count
from lab.queries.status import budget_view
from lab.schema.plan import CodePin, DataPin, HoldoutPin, ModelPin, Phase, Pin, Plan, ProgramPin, SubjectPin
from lab.schema.references import as_written
from ledger import Entry

FOR_THE_AUTHORS = "Not in the protocol: for the authors to fill in."


def osf(state: State, plan: Plan, registered: Entry) -> list[Block]:
    answers = Answers(state, plan, registered)
    sections: dict[str, dict[str, list[Block]]] = {
        "Study Information": {
            "Title": [plan.title],
            "Authors": [f"Registered by {registered.actor}."],
            "Description": answers.relations() or [FOR_THE_AUTHORS],
            "Hypotheses": answers.hypothesis(),
        },
        "Design Plan": {
            "Study type": [f"Other: a computational experiment, {plan.kind}."],
            "Blinding": ["Nobody is blinded. The lab runs the frozen protocol and computes each verdict itself."],
            "Study design": answers.design(),
            "Randomization": answers.seeds(),
        },
        "Sampling Plan": {
            "Existing data": answers.existing_data(),
            "Explanation of existing data": answers.reuse(),
            "Data collection procedures": answers.inputs(),
            "Sample size": answers.sample_size(),
            "Sample size rationale": [FOR_THE_AUTHORS],
            "Stopping rule": answers.stopping(),
        },
        "Variables": {
            "Manipulated variables": answers.conditions(),
            "Measured variables": answers.measures(),
            "Indices": ["Each metric is computed by its step's instrument, as given under Statistical models."],
        },
        "Analysis Plan": {
            "Statistical models": answers.steps(),
            "Transformations": ["None beyond those in the steps' options and pinned code."],
            "Inference criteria": answers.criteria(),
            "Data exclusion": answers.exclusions(),
            "Missing data": ["A checked metric that is missing or not finite cannot pass."],
            "Exploratory analysis": answers.exploratory(),
        },
        "Other": {"Other": answers.surprises()},
    }
    blocks: list[Block] = [Heading(f"OSF Preregistration: {plan.id}", 1), *answers.provenance()]
    for section, questions in sections.items():
        blocks.append(Heading(section))
        blocks += (block for question, answer in questions.items() for block in (Heading(question, 3), *answer))
    return blocks


def aspredicted(state: State, plan: Plan, registered: Entry) -> list[Block]:
    answers = Answers(state, plan, registered)
    questions: dict[str, list[Block]] = {
        "Data collection": [*answers.existing_data(), *answers.reuse()],
        "Hypothesis": answers.hypothesis(),
        "Dependent variable": answers.measures(),
        "Conditions": [*answers.conditions(), *answers.design(), *answers.seeds()],
        "Analyses": [*answers.steps(), *answers.criteria()],
        "Outliers and exclusions": answers.exclusions(),
        "Sample size": [*answers.sample_size(), *answers.inputs(), *answers.stopping()],
        "Other": [*answers.relations(), *answers.exploratory(), *answers.surprises()],
        "Name": [plan.title],
        "Type of project": [f"Other: a computational experiment, {plan.kind}."],
    }
    blocks: list[Block] = [Heading(f"AsPredicted: {plan.id}", 1), *answers.provenance()]
    for place, (question, answer) in enumerate(questions.items(), 1):
        blocks += [Heading(f"Question {place}: {question}"), *answer]
    return blocks


def when(entry: Entry) -> str:
    return f"{entry.time[:16].replace('T', ' ')} UTC"


class Answers:
    def __init__(self, state: State, plan: Plan, registered: Entry) -> None:
        self.state, self.plan, self.registered = state, plan, registered
        self.phases = [phase for phase in plan.phases if not phase.planned]

    def provenance(self) -> list[Block]:
        attempts = self.state.progress(self.plan.id).attempts
        facts = [
            f"Protocol hash: {self.state.registration(self.plan.id).hash}",
            f"Registered on {when(self.registered)}, as entry {self.registered.seq}: {self.registered.hash}",
            "A witness saw the registration before any run."
            if is_witnessed(self.state, self.plan.id)
            else "No witness saw the registration before a run.",
            f"This form was made after the protocol first ran (entry {attempts[0].entry}). It repeats the "
            "earlier registration, and is no new one."
            if attempts
            else "The protocol had not run when this form was made.",
        ]
        return [Items(facts)]

    def hypothesis(self) -> list[Block]:
        return [self.plan.hypothesis or FOR_THE_AUTHORS]

    def relations(self) -> list[Block]:
        lines = [f"After {one.protocol}, as {one.relation}: {one.reason}" for one in self.plan.after]
        lines += [f"If it ends {end}: {text}" for one in self.plan.after for end, text in one.readings.items()]
        return [Items(lines)] if lines else []

    def design(self) -> list[Block]:
        return [Items([f"{phase.name}: {'; '.join(_design_of(phase))}." for phase in self.plan.phases])]

    def seeds(self) -> list[Block]:
        seeds = dict.fromkeys(str(self.plan.seed_of(cell)) for _, cell in self.plan.cells())
        return [f"Seeds fixed in advance: {', '.join(seeds)}."]

    def existing_data(self) -> list[Block]:
        if self._reused():
            return ["Registration following analysis of the data: an earlier run had seen some of it."]
        if pin := self.plan.holdout:
            return [
                f"Registration prior to accessing the data. A reviewer had sealed the rows as the holdout {pin.name}."
            ]
        if any(pin.kind in ("data", "result") for pin in self.plan.inputs.values()):
            return ["Registration prior to analysis of the data. The input rows existed, and were pinned by hash."]
        return ["Registration prior to creation of data. The protocol has no input rows."]

    def reuse(self) -> list[Block]:
        found = _listed(self._reused(), "No earlier run had seen what a gate is judged on.")
        return [*found, "The ledger knows only of runs that were made through this lab."]

    def _reused(self) -> list[str]:
        gated = (cell for cell in self.state.cells(self.plan.id) if self.plan.phase[cell.phase].gate)
        return [
            f"{cell.phase}/{cell.name}: {seen.share:.0%} had been seen, since entry {seen.entry}."
            for cell in gated
            if (seen := reuse(self.state, cell))
        ]

    def inputs(self) -> list[Block]:
        return _listed([f"{name}: {_described(pin)}" for name, pin in self.plan.inputs.items()], "It has no inputs.")

    def sample_size(self) -> list[Block]:
        rows = [
            f"{name}: {count(pin.rows.count, 'distinct row')}{' for training' * pin.training}"
            for name, pin in self.plan.inputs.items()
            if isinstance(pin, DataPin)
        ]
        return [Items([*rows, f"{count(sum(len(phase.cells) for phase in self.phases), 'cell')} in all"])]

    def stopping(self) -> list[Block]:
        limits = " or ".join(f"{value:g} {unit}" for unit, value in self.plan.budget if value)
        rule = "Each cell gets one verdict, for ever. A gate that does not pass cancels every phase that needs it."
        return [rule + f" The run is stopped at {limits}." * bool(limits)]

    def conditions(self) -> list[Block]:
        lines = [
            f"{phase.name}, {name}: {', '.join(dict.fromkeys(_plain(cell.variables[name]) for cell in phase.cells))}"
            for phase in self.phases
            for name in phase.cells[0].variables
        ]
        return _listed(lines, "No variable is varied between cells.")

    def measures(self) -> list[Block]:
        lines = [
            f"{phase.name}: {check.step}.{check.name}, from the instrument {phase.cells[0].step(check.step).use}"
            for phase in self.phases
            for check in (phase.gate.checks if phase.gate else ())
        ]
        return _listed([*dict.fromkeys(lines)], "No metric is gated.")

    def steps(self) -> list[Block]:
        lines = []
        for phase in self.phases:
            for same in zip(*(cell.steps for cell in phase.cells), strict=True):
                options = (
                    f"{name} = {' or '.join(dict.fromkeys(_plain(step.options.get(name)) for step in same))}"
                    for name, value in same[0].options.items()
                    if value not in (None, [], {})
                )
                lines.append(f"{phase.name}.{same[0].name} uses {same[0].use}: {'; '.join(options)}")
        return [Items(lines)]

    def criteria(self) -> list[Block]:
        lines = [
            f"{phase.name}: {' and '.join(f'{check.metric} {check.wording}' for check in gate.checks)}, in "
            f"{phase.passes_needed} of {count(len(phase.cells), 'cell')}"
            f"{', with the Holm correction' * bool(gate.correction)}"
            f"{', each with its own verdict under the Bonferroni correction' * (gate.cells == 'each')}."
            + (f" It is {given.wording}." if (given := budget_view(self.state, self.plan.id, phase.name)) else "")
            for phase in self.phases
            if (gate := phase.gate)
        ]
        return _listed(lines, "It has no gate, and confirms nothing.")

    def exclusions(self) -> list[Block]:
        filters = (
            f"{phase.name}.{step.name} keeps the rows where {_plain(where)}."
            for phase, cell in self.plan.cells()
            for step in cell.steps
            if (where := step.options.get("where"))
        )
        guards = (
            f"{phase.name} cannot pass unless {guard.metric} is {guard.wording}."
            for phase in self.phases
            for guard in (phase.gate.guards if phase.gate else ())
        )
        return _listed([*dict.fromkeys([*filters, *guards])], "None beyond what the instruments and pinned code do.")

    def exploratory(self) -> list[Block]:
        if self.plan.kind == "exploratory":
            return ["The whole protocol is exploratory."]
        ungated = ", ".join(phase.name for phase in self.phases if not phase.gate)
        return [
            "Metrics that no gate checks are descriptive." + f" These phases have no gate: {ungated}." * bool(ungated)
        ]

    def surprises(self) -> list[Block]:
        lines = [
            f"{phase.name} halts the protocol for a reviewer if {check.metric} is {check.wording}."
            for phase in self.phases
            for check in phase.surprises
        ]
        return _listed(lines, "No result is set in advance to halt the protocol.")


def _listed(lines: list[str], otherwise: str) -> list[Block]:
    return [Items(lines) if lines else otherwise]


def _plain(value: Any) -> str:
    value = as_written(value)
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)


def _design_of(phase: Phase) -> Iterator[str]:
    yield f"planned, not yet designed ({phase.planned})" if phase.planned else count(len(phase.cells), "cell")
    if phase.needs:
        yield f"runs only after {(' or ' if phase.needs_any else ' and ').join(phase.needs)} succeeded"
    if phase.on_failure_of:
        yield f"examines the failed cells of {phase.on_failure_of}"


def _described(pin: Pin) -> str:
    match pin:
        case ModelPin():
            return f"the model {pin.name}{f' at {pin.revision}' * bool(pin.revision)}, pinned as {pin.sha256}"
        case ProgramPin():
            return f"the installed program {pin.name}"
        case SubjectPin():
            return f"the system {pin.name}, known only by its name"
        case DataPin():
            return f"the data {pin.name}, from row {pin.first_row}, its rows pinned as {pin.rows.sha256}"
        case HoldoutPin():
            return f"the holdout {pin.name}, sealed in parts of about {count(pin.rows, 'row')}"
        case CodePin():
            pinned = count(len(pin.files), "file") if pin.folder else "".join(pin.files.values())
            return f"the code {pin.name}{f' at the commit {pin.commit}' * bool(pin.commit)}, pinned as {pinned}"
    return f"the table {pin.protocol}/{pin.phase}.{pin.step}.{pin.table}"
