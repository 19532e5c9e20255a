"""Keeps a rehearsal away from evaluation rows: the draft's, and those of registered cells that have yet to run."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from instruments import Data, Handle, InputError, Table
from instruments.data import find_column
from instruments.errors import suggest
from lab.advisor import RULES_VERSION, stages
from lab.advisor.lineage import Tracer, cells_of
from lab.advisor.sightings import STRAY
from lab.advisor.state import State
from lab.registration.pinning import Pinner
from lab.registration.submission import Submission
from lab.schema.draft import Input
from lab.schema.errors import BadInput, Refused
from lab.schema.plan import CodePin, DataPin, HoldoutPin, Pin, Plan, ResultPin, RowSet
from lab.store.row_lists import RowLists
from ledger import Blobs

Blame = Callable[[str, str, str], BadInput]  # From a stand-in's name, a cause and a fix.


@dataclass(frozen=True)
class EvaluationRows:
    """A set of evaluation rows. `entry` registered it; the draft's own have none."""

    sha256: str
    protocol: str
    entry: int | None


@dataclass
class StandIns:
    handles: dict[str, Handle] = field(default_factory=dict)  # All that a step may be given.
    barred: dict[str, str] = field(default_factory=dict)  # Why each other input may not.
    scales: dict[str, float] = field(default_factory=dict)  # For each stand-in with rows, real rows per row of its own.
    rows: dict[str, int] = field(default_factory=dict)  # The lists of all rows in `handles`,
    row_lists: dict[str, bytes] = field(default_factory=dict)  # and their files.


def reserved_rows(state: State, draft: Plan) -> list[EvaluationRows]:
    reserved = [EvaluationRows(rows, draft.id, None) for rows in _evaluation_rows(state, draft, None)]
    for protocol in state.listed("protocols"):
        if waiting := {(phase.name, cell.name) for phase, cell in stages.open_cells(state, protocol)}:
            found = _evaluation_rows(state, state.plan(protocol), waiting)
            reserved += [EvaluationRows(rows, protocol, state.entry(protocol)) for rows in found]
    return reserved


def _evaluation_rows(state: State, plan: Plan, only: Container[tuple[str, str]] | None) -> list[str]:
    """What any step measures, and what the advisor counts as a gate's rows, which may be marked as training data."""
    tracer, rows = Tracer(state, plan), set[str]()
    for (phase, cell), record in zip(plan.cells(), cells_of(state, plan, RULES_VERSION), strict=True):
        if only is None or (phase.name, cell.name) in only:
            measured = (one for step in cell.steps for one in tracer.step(phase.name, cell, step.name).rows)
            rows.update(
                record.profile.lists_of((*measured, *(record.profile.rows if phase.gate and not phase.sealed else ())))
            )
    return sorted(rows)


def pin_stand_ins(
    draft: Submission, given: Mapping[str, Input], reserved: list[EvaluationRows], scratch: Path, blame: Blame
) -> StandIns:
    """The paths in `given` are absolute, or on the hub."""
    pinner = Pinner(
        scratch, scratch, draft.pinner.own_folders, draft.pinner.find_result, draft.pinner.recorded_formerly
    )
    stand_ins = {name: _pin(draft.plan, pinner, name, stand_in, blame) for name, stand_in in given.items()}
    pins = {**draft.plan.inputs, **{name: pin for name, (pin, _) in stand_ins.items()}}
    lists = RowLists(Blobs(draft.paths.blobs), draft.pinner.row_lists | pinner.row_lists)
    shared = dict(_sharing(pins, reserved, lists.rows))
    result = StandIns()
    for name, real in draft.plan.inputs.items():
        if name in stand_ins and name in shared:
            raise _refusal(name, *shared[name])
        if name in stand_ins:
            pin, handle = stand_ins[name]
            result.handles[name] = _in_place_of(real, draft.handles[name], handle)
            if rows := _rows(pin):
                whole = real.rows if isinstance(real, HoldoutPin) else _count(real, draft.handles[name])
                result.scales[name] = whole / max(rows.count, 1)
        elif name in shared:
            result.barred[name] = f"`{name}` holds evaluation rows of {_owner(shared[name][0])}, and has no stand-in"
        elif isinstance(real, ResultPin):
            result.barred[name] = f"`{name}` is a real result, and has no stand-in"
        elif isinstance(real, HoldoutPin) and not isinstance(draft.handles[name], Data):
            result.barred[name] = f"`{name}` is a holdout with no sample, and has no stand-in"
        else:
            result.handles[name] = draft.handles[name]
            if isinstance(real, HoldoutPin):  # Its sample.
                result.scales[name] = real.rows / _count(real, draft.handles[name])
    for name in result.handles:
        result.rows |= rows.lists if (rows := _rows(pins[name])) else {}
    files = (one for rows in result.rows for one in (rows, *lists.pieces(rows)))
    result.row_lists = {one: lists.unstored[one] for one in files}
    return result


def _pin(plan: Plan, pinner: Pinner, name: str, stand_in: Input, blame: Blame) -> tuple[Pin, Handle]:
    with_rows = [other for other, pin in plan.inputs.items() if _rows(pin) or isinstance(pin, ResultPin | HoldoutPin)]
    if name not in with_rows:
        raise blame(name, f"the draft has no input `{name}` with rows.", suggest(name, with_rows))
    kind = "code" if isinstance(plan.inputs[name], CodePin) else "data"
    if not getattr(stand_in, kind):
        raise blame(name, f"what stands in for `{name}` must be {kind}.", f"Write `{{{kind}: PATH}}`.")
    try:
        return pinner.pin(name, stand_in)
    except InputError as error:
        raise blame(name, error.message, error.fix.replace("the protocol's file", "where they are written")) from None


def _rows(pin: Pin) -> RowSet | None:
    return pin.rows if isinstance(pin, DataPin | CodePin) else None


def _count(pin: Pin, handle: Handle) -> int:
    return rows.count if (rows := _rows(pin)) else len(handle.frame()) if isinstance(handle, Table) else 0


def _in_place_of(pin: Pin, real: Handle, stand_in: Handle) -> Handle:
    if isinstance(real, Table) and isinstance(stand_in, Data):
        names = pin.labels if isinstance(pin, HoldoutPin) else pin.hidden if isinstance(pin, DataPin) else ()
        hidden = tuple(filter(None, (find_column(name, stand_in.columns or ()) for name in names)))
        return replace(stand_in, keys=real.keys, training=isinstance(real, Data) and real.training, hidden=hidden)
    return stand_in


def _sharing(
    pins: Mapping[str, Pin], reserved: list[EvaluationRows], read: Callable[[str], Iterator[int]]
) -> Iterator[tuple[str, tuple[EvaluationRows, int]]]:
    """Each input that shares rows with a reserved set, with the first such set and how many rows."""
    waiting = {
        name: [(set(read(one)), 0 if one == rows.sha256 else STRAY * rows.count) for one in rows.lists]
        for name, pin in pins.items()
        if (rows := _rows(pin))
    }
    for one in reserved:
        hashes = list(read(one.sha256)) if waiting else []
        for name, lists in [*waiting.items()]:
            # A looser hash may match by chance, now and then.
            if counts := [count for own, stray in lists if (count := len(own.intersection(hashes))) > stray]:
                del waiting[name]
                yield name, (one, max(counts))


def _owner(reserved: EvaluationRows) -> str:
    registered = f"{reserved.protocol}, which is registered and has yet to run on them"
    return "the draft" if reserved.entry is None else registered


def _refusal(name: str, reserved: EvaluationRows, count: int) -> Refused:
    return Refused(
        "register-first",
        f"The stand-in for `{name}` shares {count:,} of its rows with the evaluation rows of {_owner(reserved)}.",
        "Name rows that no gate will be judged on. To look at these on record, register an exploratory protocol.",
        reserved.entry,
    )
