"""What differs between two plans, and whether it matters to the rules."""

import difflib
from collections.abc import Callable, Iterator
from typing import Any

from lab.schema.plan import CodePin, DataPin, HoldoutPin, ModelPin, Plan, ResultPin, SubjectPin
from lab.schema.references import as_written
from lab.schema.value import Value

MAX_FILE_BYTES = 1 << 20
_CHANGE_OF_ROLE = {role: role for role in ("rows", "seed", "size", "setup")}
_CHANGE_OF_ROLE |= {"calibration": "rows", "attempts": "setup"}

Fact = tuple[str, str, Any]  # Where, of what kind, and its value.


class Change(Value):
    where: str
    kind: str  # prose, method, bar, rows, model, seed, size, setup or structure
    old: Any
    new: Any


class Diff(Value):
    old: str
    new: str
    changes: list[Change]
    code: dict[str, str]  # A unified diff for each file that changed.


def diff(old: Plan, new: Plan, read: Callable[[str], bytes | None]) -> Diff:
    """`read` gives a stored file by its hash, or None if it is too large to show."""
    before, after = ({where: (kind, value) for where, kind, value in _facts(plan)} for plan in (old, new))
    changes = [
        Change(where=where, kind=kind, old=was, new=now)
        for where, (kind, _) in (before | after).items()
        if (was := before.get(where, (kind, None))[1]) != (now := after.get(where, (kind, None))[1])
    ]
    if not changes:  # Plans that hash apart never read as the same.
        changes = list(_stored_changes("", old.as_json() | {"id": new.id}, new.as_json()))
    old_files, new_files = _code_files(old), _code_files(new)
    code = {
        name: _file_diff(name, *(read(files[name]) if name in files else b"" for files in (old_files, new_files)))
        for name in old_files | new_files
        if old_files.get(name) != new_files.get(name)
    }
    return Diff(old=old.id, new=new.id, changes=changes, code=code)


def _stored_changes(where: str, old: Any, new: Any) -> Iterator[Change]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _stored_changes(f"{where}.{key}".removeprefix("."), old.get(key), new.get(key))
    elif old != new:
        yield Change(where=where, kind="structure", old=old, new=new)


def _code_files(plan: Plan) -> dict[str, str]:
    pins = ((name, pin) for name, pin in plan.inputs.items() if isinstance(pin, CodePin))
    return {
        f"{name}/{file}" if pin.folder else name: sha256 for name, pin in pins for file, sha256 in pin.files.items()
    }


def _file_diff(name: str, old: bytes | None, new: bytes | None) -> str:
    if old is None or new is None or b"\0" in old + new:
        return f"{name} changed, and is too large or not text."
    before, after = (text.decode(errors="replace").splitlines() for text in (old, new))
    lines = difflib.unified_diff(before, after, name, name, lineterm="")
    return "\n".join(lines) or f"{name} changed in its line endings."


def _facts(plan: Plan) -> Iterator[Fact]:
    yield from (("title", "prose", plan.title), ("hypothesis", "prose", plan.hypothesis))
    yield from (("kind", "structure", plan.kind), ("seed", "seed", plan.seed))
    yield "question", "structure", plan.question
    yield from ((f"budget.{name}", "setup", value) for name, value in plan.budget)
    yield from ((f"after.{after.protocol}", "structure", after.relation) for after in plan.after)
    yield from ((f"instruments.{name}", "setup", str(pin)[:12]) for name, pin in plan.instruments.items())
    for name, pin in plan.inputs.items():
        if isinstance(pin, CodePin | DataPin):
            yield f"inputs.{name}.executable", "setup", sorted(pin.executable) or None
        match pin:
            case ModelPin():
                yield f"inputs.{name}", "model", f"{pin.name} ({pin.sha256[:12]})"
            case CodePin():
                yield f"inputs.{name}.commit", "setup", pin.commit
            case SubjectPin():
                yield f"inputs.{name}", "model", pin.name
            case DataPin():
                rows = f"{pin.rows.count} {'training ' * pin.training}rows from {pin.first_row}"
                yield f"inputs.{name}", "rows", f"{pin.name}, {rows} ({pin.rows.sha256[:12]})"
                yield f"inputs.{name}.hide", "method", [*pin.hidden] or None
            case HoldoutPin():
                yield f"inputs.{name}", "rows", f"the holdout {pin.name}"
            case ResultPin():
                yield f"inputs.{name}", "rows", f"{pin.protocol}/{pin.phase}/{pin.step}.{pin.table}"
    yield from ((f"inputs.{file}", "method", sha256[:12]) for file, sha256 in _code_files(plan).items())
    for phase in plan.phases:
        yield f"{phase.name}.cells", "structure", [*phase.cell]
        for name in ("needs", "needs_any", "on_failure_of", "planned"):
            yield f"{phase.name}.{name}", "structure", getattr(phase, name) or None
        gate = phase.gate
        yield from ((f"{phase.name}.gate.{name}", "bar", getattr(gate, name, None)) for name in ("cells", "correction"))
        groups = {"checks": gate.checks, "guards": gate.guards} if gate else {}
        for group, checks in (groups | {"surprises": phase.surprises}).items():
            for metric in dict.fromkeys(check.metric for check in checks):
                bars = ", ".join(check.wording for check in checks if check.metric == metric)
                yield f"{phase.name}.{group}: {metric}", "bar", bars
        values: dict[tuple[str, str], list[Any]] = {}
        for step in (step for cell in phase.cells for step in cell.steps):
            for option, value in {"use": step.use, **as_written(step.options)}.items():
                kind = _CHANGE_OF_ROLE.get(step.roles.get(option, ""), "method")
                if value not in (seen := values.setdefault((f"{phase.name}.{step.name}.{option}", kind), [])):
                    seen.append(value)
        yield from ((where, kind, seen[0] if len(seen) == 1 else seen) for (where, kind), seen in values.items())
