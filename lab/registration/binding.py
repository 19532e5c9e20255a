"""Turns a step's references into handles: at registration from what earlier steps declare, in a run from what
they yielded."""

from collections import ChainMap
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from instruments import Column, Data, Files, Handle, InputError, Table
from instruments.data import find_column, find_root
from instruments.data.rows import is_blank
from instruments.errors import suggest
from instruments.handles import Provided
from instruments.outputs import WINNER
from lab.schema import references
from lab.schema.plan import Cell, Phase, Plan
from lab.schema.references import JOIN, InputReference, StepReference
from lab.schema.terms import Scalar
from lab.store.outputs import stack


@dataclass(frozen=True, kw_only=True)
class Chosen(Handle):
    """An instrument is given the value."""

    among: tuple[Scalar, ...]
    position: int

    def value(self, text: str) -> Scalar:
        if any(isinstance(one, str) and (references.is_reference(one) or "${" in one) for one in self.among):
            fix = "Choose among plain values, such as the names of files in a folder of code."
            raise InputError(f"`{text}` could be an input, and what a step reads is fixed at registration.", fix)
        return references.unescape(value) if isinstance(value := self.among[self.position], str) else value


def chosen(choices: Sequence[Mapping[str, Scalar]], position: int = 0) -> dict[str, Chosen]:
    """Until the choice is made, the first stands in for it."""
    names = choices[0] if choices else ()
    return {name: Chosen(among=tuple(one[name] for one in choices), position=position) for name in names}


Yield = Mapping[str, Table | Files | Chosen]
Yielded = Callable[[str, str], Mapping[str, Yield]]  # By phase and cell, the outputs of each step so far.


@dataclass(frozen=True, kw_only=True)
class Subject(Handle):
    """An instrument is given its name."""

    name: str


@dataclass(frozen=True)
class Binder:
    inputs: Mapping[str, Handle]
    separators: Mapping[str, str]  # As in `Plan`.
    phases: Mapping[str, Phase]  # Those that may be read.
    yielded: Yielded
    phase: str
    cell: str
    variables: dict[str, Scalar]
    seed: Scalar
    candidates: Container[str] = ()  # As in `Plan`.

    @classmethod
    def of(cls, plan: Plan, phase: Phase, cell: Cell, inputs: Mapping[str, Handle], yielded: Yielded) -> Self:
        def with_choices(of_phase: str, of_cell: str) -> Mapping[str, Yield]:
            steps = dict(yielded(of_phase, of_cell))
            for step in plan.phase[of_phase].cell[of_cell].steps:
                metrics = steps.get(step.name, {}).get("metrics") if step.choices else None
                if isinstance(metrics, Table) and metrics.ready:
                    values = chosen(step.choices, int(metrics.parts[0].constants[WINNER]))
                    steps[step.name] = ChainMap(values, steps[step.name])  # type: ignore[arg-type]
            return steps

        here = (phase.name, cell.name, cell.variables, plan.seed_of(cell))
        return cls(inputs, plan.separators, plan.phase, with_choices, *here, plan.candidates)

    def bind(self, options: Mapping[str, Any]) -> dict[str, Any]:
        bound = {}
        for name, value in options.items():
            try:
                bound[name] = self._bound(value)
            except InputError as error:
                raise InputError(error.message, error.fix, option=name) from None
        return bound

    def _bound(self, value: Any) -> Any:
        if references.is_join(value):
            parts = [_as_text(self._bound(part)) for part in value[JOIN]]
            return "".join(parts) if all(isinstance(part, str) for part in parts) else {JOIN: parts}
        if isinstance(value, dict):
            return {key: self._bound(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._bound, value))
        return self._resolve(value) if isinstance(value, str) else value

    def _resolve(self, text: str) -> Any:
        if not references.is_reference(text):
            return references.unescape(text)
        if text == references.SEED:
            return self.seed
        if text[1:] in references.PROVIDED and text[1:] not in self.separators:
            return Provided(ref=text, name=text[1:])
        reference = references.parse(text, self.separators)
        handle = self.inputs[reference.name] if isinstance(reference, InputReference) else self._output(reference, text)
        if reference.member:
            if not isinstance(handle, Files):
                raise InputError(f"`{text}` looks inside what is not a folder of code or files.", "Pass it whole.")
            return replace(handle, ref=text, member=reference.member)
        if not reference.column and isinstance(handle, Chosen):
            return handle.value(text)
        if not reference.column:
            return handle.name if isinstance(handle, Subject) else replace(handle, ref=text)
        whole = text.removesuffix(f".{reference.column}")
        if not isinstance(handle, Table):
            raise InputError(f"`{whole}` is not a table, so it has no columns.", f"Write `{whole}`.")
        name = reference.column if handle.columns is None else find_column(reference.column, handle.columns)
        may_nest = handle.by_program or isinstance(handle, Data)
        if name is None and may_nest and find_root(reference.column, handle.columns or ()):
            name = reference.column
        if name is None:
            raise InputError(
                f"`{whole}` has no column `{reference.column}`.", suggest(reference.column, handle.columns or ())
            )
        return Column(ref=text, table=replace(handle, ref=whole), name=name)

    def _output(self, reference: StepReference, text: str) -> Handle:
        head = reference.phase or reference.step
        if head in self.inputs and head not in (
            self.phases if reference.phase else self.yielded(self.phase, self.cell)
        ):
            raise InputError(
                f"`${head}` is not {'a folder of code' if reference.phase else 'a table'}.", f"Write `${head}`."
            )
        if reference.phase in self.candidates:
            return self._of_candidates(reference)
        if head in references.PROVIDED and reference.phase and head not in self.phases:
            raise InputError(
                f"`${head}` is not filled in inside `{text}`.", f"Write `${{{head}}}{text[1 + len(head) :]}`."
            )
        cells = self.outputs(text, reference.phase, reference.step)
        found = [_pick(outputs, reference, text) for _, outputs in cells]
        if not reference.phase:
            return found[0]
        tables = [handle for handle in found if isinstance(handle, Table)]
        if tables:
            return stack(
                [(self.phases[reference.phase].cell[name], t) for (name, _), t in zip(cells, tables, strict=True)]
            )
        if isinstance(found[0], Chosen):
            self.refuse_several_cells(text)
        if len(found) > 1:
            raise InputError(
                f"`{text}` names the files of {len(found)} cells, and only tables stack.",
                f"Give this phase the `for_each` of `{reference.phase}`.",
            )
        return found[0]

    def _of_candidates(self, reference: StepReference) -> Table:
        """A cell that crashed has no rows."""
        cells = self.phases[reference.phase].matching(self.variables)
        found = (
            self.yielded(reference.phase, cell.name).get(reference.step, {}).get(reference.output) for cell in cells
        )
        return stack(
            [(cell, one if isinstance(one, Table) else Table()) for cell, one in zip(cells, found, strict=True)]
        )

    def outputs(self, text: str, phase: str, step: str) -> list[tuple[str, Yield]]:
        """Those of a step, in each cell of `phase` that this one reads, or with no phase in this cell."""
        if phase and phase not in self.phases:
            raise InputError(
                f"`{text}` reads the phase `{phase}`, which is not sure to have run by then.",
                f"Check the name, and list it under `needs: [{phase}]`.",
            )
        names = [cell.name for cell in self.phases[phase].matching(self.variables)] if phase else [self.cell]
        if not names:
            raise InputError(
                f"No cell of `{phase}` has the variables of the cell `{self.cell}`.",
                "Give shared variables the same values in both phases.",
            )
        cells = [(name, self.yielded(phase or self.phase, name)) for name in names]
        for _, steps in cells:
            if step not in steps:
                known = [*steps] if phase else [*self.inputs, *self.variables, *steps, *references.BUILT_IN]
                raise InputError(
                    f"`{text}` names no input, variable or finished earlier step.",
                    f"{suggest(step, known)} Write `$$` for a literal `$`.",
                )
        return [(name, steps[step]) for name, steps in cells]

    def refuse_several_cells(self, text: str) -> None:
        """For a reference that must give one value."""
        reference = references.parse(text, self.separators)
        if isinstance(reference, StepReference) and (n := len(self.outputs(text, reference.phase, reference.step))) > 1:
            fix = f"Give this phase the `for_each` of `{reference.phase}`, or choose one with `select`."
            raise InputError(f"`{text}` has a value in each of {n} cells.", fix)


def _pick(outputs: Yield, reference: StepReference, text: str) -> Handle:
    if reference.output not in outputs:
        fix = suggest(reference.output, [*outputs])
        if isinstance(table := outputs.get("metrics"), Table) and text.partition(".")[2] in (table.columns or ()):
            fix = f"For the value of a metric, write `${{{text[1:]}}}`."
        raise InputError(f"`{text}` names no output of `{reference.step}`.", fix)
    return outputs[reference.output]


def _as_text(part: Any) -> Any:
    """A handle stays one if it stands for a path, or for a value that is not yet known."""
    if not isinstance(part, Handle):
        return references.spelt(part)
    if not isinstance(part, Column) or not part.table.ready:
        return part
    if all(one.path is None for one in part.table.parts):  # Metrics, which need no pandas.
        values = [one.constants.get(part.name) for one in part.table.parts]
    else:
        frame = part.table.written()
        values = frame[part.name].tolist() if part.name in frame else [None]
    if len(values) != 1:
        raise InputError(f"`{part.ref}` has {len(values):,} values, and a text has room for one.", "Name a metric.")
    if is_blank(values[0]):
        raise InputError(f"`{part.ref}` has no value.", "The step that it comes from says why.")
    return references.spelt(values[0])
