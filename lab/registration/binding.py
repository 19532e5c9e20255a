"""Turns a step's references into handles: at registration from what earlier steps declare, in a run from what
they yielded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from instruments import Column, Files, Handle, InputError, Table
from instruments.data import find_column
from instruments.errors import suggest
from lab.schema import references
from lab.schema.plan import Cell, Phase, Plan
from lab.schema.references import InputReference, StepReference
from lab.schema.terms import Scalar
from lab.store.outputs import stack

Yield = Mapping[str, Table | Files]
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

    @classmethod
    def of(cls, plan: Plan, phase: Phase, cell: Cell, inputs: Mapping[str, Handle], yielded: Yielded) -> Self:
        return cls(
            inputs, plan.separators, plan.phase, yielded, phase.name, cell.name, cell.variables, plan.seed_of(cell)
        )

    def bind(self, options: Mapping[str, Any]) -> dict[str, Any]:
        bound = {}
        for name, value in options.items():
            try:
                bound[name] = references.map_leaves(value, str, self._resolve)
            except InputError as error:
                raise InputError(error.message, error.fix, option=name) from None
        return bound

    def _resolve(self, text: str) -> Any:
        if not references.is_reference(text):
            return references.unescape(text)
        if text == references.SEED:
            return self.seed
        reference = references.parse(text, self.separators)
        handle = self.inputs[reference.name] if isinstance(reference, InputReference) else self._output(reference, text)
        if reference.member:
            if not isinstance(handle, Files):
                raise InputError(f"`{text}` looks inside what is not a folder of code or files.", "Pass it whole.")
            return replace(handle, ref=text, member=reference.member)
        if not reference.column:
            return handle.name if isinstance(handle, Subject) else replace(handle, ref=text)
        whole = text.removesuffix(f".{reference.column}")
        if not isinstance(handle, Table):
            raise InputError(f"`{whole}` is not a table, so it has no columns.", f"Write `{whole}`.")
        name = reference.column if handle.columns is None else find_column(reference.column, handle.columns)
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
        if not reference.phase:
            return self._pick(self.yielded(self.phase, self.cell), reference, text)
        if reference.phase not in self.phases:
            raise InputError(
                f"`{text}` reads the phase `{reference.phase}`, which is not sure to have run by then.",
                f"Check the name, and list it under `needs: [{reference.phase}]`.",
            )
        cells = self.phases[reference.phase].matching(self.variables)
        if not cells:
            raise InputError(
                f"No cell of `{reference.phase}` has the variables of the cell `{self.cell}`.",
                "Give shared variables the same values in both phases.",
            )
        found = [self._pick(self.yielded(reference.phase, cell.name), reference, text) for cell in cells]
        tables = [handle for handle in found if isinstance(handle, Table)]
        if tables:
            return stack(list(zip(cells, tables, strict=True)))
        if len(found) > 1:
            raise InputError(
                f"`{text}` names the files of {len(found)} cells, and only tables stack.",
                f"Give this phase the `for_each` of `{reference.phase}`.",
            )
        return found[0]

    def _pick(self, steps: Mapping[str, Yield], reference: StepReference, text: str) -> Handle:
        if reference.step not in steps:
            known = [*steps] if reference.phase else [*self.inputs, *self.variables, *steps, "seed"]
            raise InputError(
                f"`{text}` names no input, variable or finished earlier step.",
                f"{suggest(reference.step, known)} Write `$$` for a literal `$`.",
            )
        outputs = steps[reference.step]
        if reference.output not in outputs:
            raise InputError(f"`{text}` names no output of `{reference.step}`.", suggest(reference.output, [*outputs]))
        return outputs[reference.output]
