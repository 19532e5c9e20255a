"""Holds each built-in instrument to the outputs that were recorded for its `behaviour_version`.

    python -m tests.golden.record [INSTRUMENT ...]

records the cases that have no record yet, in records/INSTRUMENT/VERSION.json. It never changes a recorded case, and
adds nothing to a version whose recorded cases no longer hold. So changed outputs need a new version.
"""

import argparse
import json
import math
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from instruments import InstrumentError, Role
from instruments.standalone import measure
from tests.golden.cases import CASES
from tests.golden.files import AWKWARD
from tests.golden.inputs import Inputs
from tests.golden.summaries import summarise_reading, summarise_result

RECORDS = Path(__file__).parent / "records"
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
BUILT_INS = {name: resolve_name(path) for name, path in PROJECT["entry-points"]["prereg_lab.instruments"].items()}

# How far a fraction may be from its record: so much of its size, or of 1 if it is smaller. All else must be equal.
FLOAT64, FLOAT32 = 1e-9, 5e-5
MOST_SHOWN = 8


class GoldenError(Exception):
    """Its message says what to do."""


def tolerance(name):
    if name == "command":
        return 0  # It does no arithmetic.
    return FLOAT32 if "model" in BUILT_INS[name].model_fields else FLOAT64


def compute(name, inputs):
    """The outputs of each case. Every instrument reads data files, so all of them answer for the readers."""
    kind = BUILT_INS[name]
    if not CASES.get(name):
        raise GoldenError(f"`{name}` has no golden cases. Add some to tests/golden/cases.py, then {_run(name)}.")
    found = {}
    for case, options in CASES[name].items():
        try:
            step = kind(**inputs.resolve(options))
            found[case] = summarise_result(measure(step, inputs.scratch()), step.outputs())
        except (InstrumentError, ValidationError) as error:
            raise GoldenError(
                f"`{name}` refuses its case {case!r}: {error}\nIf that case is new, mend it. If it is recorded, undo "
                f"the change, or raise `behaviour_version` on {kind.__name__}, mend the case, then {_run(name)}."
            ) from error
    for option, field in kind.model_fields.items():
        if not field.is_required() and Role.SETUP not in field.metadata:
            found[f"default of {option}"] = json.dumps(field.get_default(call_default_factory=True))
    folder = inputs.resolve("$awkward").path
    return found | inputs.once(
        "readers", lambda: {f"reading {file}": summarise_reading(folder / file, inputs.scratch()) for file in AWKWARD}
    )


def check(name, inputs, records=RECORDS):
    path, recorded, new = _compare(name, inputs, records)
    if not recorded:
        raise GoldenError(f"Version {path.stem} of `{name}` has no record. To make it, {_run(name)}.")
    if new:
        raise GoldenError(f"These cases of `{name}` have no record: {'; '.join(new)}. To add them, {_run(name)}.")


def record(name, inputs, records=RECORDS):
    """Returns the cases that it added."""
    path, recorded, new = _compare(name, inputs, records)
    if new:
        digits = 2 - math.floor(math.log10(tolerance(name))) if tolerance(name) else 17
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_as_json(recorded | _rounded(new, digits)) + "\n")
    return list(new)


def _compare(name, inputs, records):
    """The version's file, its recorded cases, and the outputs of the others. Refuses if a recorded case has changed."""
    kind = BUILT_INS[name]
    source, version = f"{kind.__module__.replace('.', '/')}.py", vars(kind).get("behaviour_version")
    latest = max((int(path.stem) for path in (records / name).glob("*.json")), default=1)
    if version is None or version < latest:
        raise GoldenError(f"Set `behaviour_version = {latest}` or more on {kind.__name__} itself, in {source}.")
    path = records / name / f"{version}.json"
    recorded, found = json.loads(path.read_text()) if path.exists() else {}, compute(name, inputs)
    if changes := list(_changes(recorded, {case: found[case] for case in recorded if case in found}, tolerance(name))):
        more = [f"and {len(changes) - MOST_SHOWN} more"] if len(changes) > MOST_SHOWN else []
        raise GoldenError(
            "\n  ".join([f"`{name}` no longer computes what its version {version} did:", *changes[:MOST_SHOWN], *more])
            + "\nRegistered plans rely on that version. If the change is an accident, undo it. If it is meant, set "
            f"`behaviour_version = {version + 1}` on {kind.__name__} in {source}, then {_run(name)}. "
            "Do not edit or delete the record. If you only edited a case or its input, restore it and add a new case."
        )
    return path, recorded, {case: outputs for case, outputs in found.items() if case not in recorded}


def _changes(recorded, found, allowed, where=()):
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key in recorded | found:
            yield from _changes(recorded.get(key, "absent"), found.get(key, "absent"), allowed, (*where, key))
    elif not _close(recorded, found, allowed):
        yield f"{' / '.join(where)}: was {recorded!r:.200}, is {found!r:.200}"


def _close(recorded, found, allowed):
    if isinstance(recorded, list) and isinstance(found, list):
        return len(recorded) == len(found) and all(_close(*pair, allowed) for pair in zip(recorded, found, strict=True))
    if isinstance(recorded, float) and isinstance(found, float):
        return math.isclose(recorded, found, rel_tol=allowed, abs_tol=allowed)
    return type(recorded) is type(found) and recorded == found


def _rounded(value, digits):
    if isinstance(value, dict):
        return {key: _rounded(inner, digits) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner, digits) for inner in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def _as_json(value, indent=""):
    """A line for each metric or column."""
    if not isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    lines = [f"{indent} {json.dumps(key)}: {_as_json(inner, indent + ' ')}" for key, inner in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _run(name):
    return f"run `python -m tests.golden.record {name}` and commit what it writes"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="INSTRUMENT", help="by default, all of them")
    names, refused = parser.parse_args().names or BUILT_INS, False
    if unknown := [name for name in names if name not in BUILT_INS]:
        parser.error(f"`{unknown[0]}` is not built in. Choose from: {', '.join(BUILT_INS)}.")
    with TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder))
        for name in names:
            try:
                print(f"{name}: {len(record(name, inputs))} new cases recorded.")
            except GoldenError as error:
                print(f"Nothing was recorded. {error}", file=sys.stderr)
                refused = True
    return int(refused)


if __name__ == "__main__":
    sys.exit(main())
