"""Numbers the protocols of a series, and remembers how each was written."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from instruments import Data, Files
from instruments.data import is_tabular
from instruments.data.identity import hash_bytes
from lab.advisor import RULES_VERSION
from lab.advisor.state import State
from lab.execution.secrets import Redactor, secrets_in
from lab.queries.leaderboard import STEP, is_in, next_id
from lab.registration.git_code import Ignored
from lab.registration.pinning import files_under
from lab.registration.source import MAX_BYTES, Source
from lab.registration.submission import Submission
from lab.registration.upload_policy import stays_inside
from lab.scaffold.command_line import CODE, Drafter, Project, split_variables
from lab.scaffold.confirmation import Confirmation, Recipe, order_for, unseen_seeds
from lab.scaffold.starters import refuse_existing
from lab.scaffold.tried_files import TriedFiles
from lab.schema.errors import BadInput
from lab.schema.fixes import advise
from lab.schema.plan import CodePin, DataPin
from lab.schema.terms import Scalar
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from ledger import Blobs, locks

_HELD_OUT = re.compile(r"(?!(?:.*/)?tests/)(?:.*[/_.-])?(?:test|hold_?out|held_?out)(?:[/_.-].*)?", re.IGNORECASE)
_ABSOLUTE = re.compile(r"(?<![^=])/(?!dev/)[^/\s]+/")


class _Unwritten(Source):
    """Its errors name no line, since its author has seen none."""

    def _prefix(self, line: int, key: str) -> str:
        return "In the protocol made from the command:"


@contextmanager
def drafted(
    paths: LabPaths,
    journal: Journal,
    series: str,
    folder: Path,
    command: Sequence[str],
    sweep: Mapping[str, Sequence[Scalar]],
    data: Sequence[str],
    secrets: Sequence[str],
) -> Iterator[Source]:
    """The next protocol of the series. No other takes its id until it has been registered."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,59}", series):
        raise BadInput(f"{series[:80]!r} cannot name a series.", "Use up to 60 letters, digits, `.`, `-` and `_`.")
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.", "Name the project's folder.")
    uploads = paths.uploads.resolve()
    within = "/".join(folder.relative_to(uploads).parts[1:]) if uploads in folder.parents else None
    if within is None:
        project = Project(folder, Ignored(folder), lambda _: True)
    else:  # An agent learns nothing of what lies outside its uploads.
        project = Project(folder, lambda _: False, lambda text: stays_inside(text, within or "."))
    typed = " ".join((*command, *(str(value) for values in sweep.values() for value in values)))
    if len(typed) > MAX_BYTES // 2:
        raise BadInput(f"The command is over {MAX_BYTES // 2:,} characters.", "Move bulky values to a file.")
    if within is None and Redactor(secrets_in({**os.environ, **split_variables(command)[0]})).holds_a_key(typed):
        fix = "Export it, and have the program read it from its environment, which it inherits."
        raise BadInput("The command holds a secret from the environment, and would be on record for ever.", fix)
    draft = Drafter(project).draft(command, sweep, data, secrets)
    with locks.holding(paths.runs / "locks" / f"series {series}"):
        draft = {"id": journal.read(lambda state: next_id(state, series)), **draft}
        yield _Unwritten(folder / "protocol.json", json.dumps(draft).encode())
        recipe = Recipe(project=folder, draft=draft)
        file = _recipe_file(paths, recipe.id)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({**dict(recipe), "project": str(folder)}))


def last_data(state: State, series: str) -> list[DataPin]:
    """That of the series' latest run, unless an earlier release pinned it."""
    latest = next((name for name in reversed(state.listed("protocols")) if is_in(state, name, series)), None)
    if not latest or state.registration(latest).rules != RULES_VERSION:
        return []
    return [pin for pin in state.plan(latest).inputs.values() if isinstance(pin, DataPin)]


def refuse_held_out_tables(draft: Submission) -> None:
    """A program can read all of a folder that it is given, so its tables count as seen, for ever."""
    pins = draft.plan.inputs
    named = {one for pin in pins.values() if isinstance(pin, DataPin) for one in pin.files.values()}
    for name, pin in pins.items():
        if isinstance(pin, CodePin | DataPin) and pin.folder and pin.rows:
            handle = draft.handles[name]
            assert isinstance(handle, Files | Data) and handle.path
            for path in filter(is_tabular, files_under(handle.path)):
                inner = path.relative_to(handle.path).as_posix()
                if _HELD_OUT.fullmatch(inner) and hash_bytes(path) not in named:
                    place = inner if name == CODE else f"{pin.name}/{inner}"
                    raise BadInput(
                        f"The program could read {place}, whose rows would count as seen and then confirm nothing.",
                        f"Move it out{', or have git ignore it' * (name == CODE)}. To run on it, name it: "
                        + advise("{try}.", data=place),
                    )


def on_absolute_paths(draft: Submission) -> list[str]:
    """Those of data and of interpreters have become inputs, and are not on record."""
    steps = (cell.step(STEP).options for _, cell in draft.plan.cells())
    words = (word for options in steps for word in (*options["run"], *options.get("env", {}).values()))
    if not any(isinstance(word, str) and _ABSOLUTE.search(word) for word in words):
        return []
    return [
        "The command has an absolute path, which stays on record as it was typed and is published with a bundle. "
        "What the program writes there is not kept. Give a relative path next time."
    ]


def confirmation(
    paths: LabPaths, journal: Journal, ids: list[str], folder: Path, lowest: str | None, highest: str | None
) -> dict[Path, bytes]:
    """The file that tests the first of `ids`, against the second if there is one. Writes the copies that it names."""
    recipes = [_recipe_of(paths, protocol) for protocol in ids]
    order, seeds = journal.read(
        lambda state: (order_for(state, recipes, lowest, highest), unseen_seeds(state, recipes))
    )
    name = f"confirm-{ids[0]}"
    plans = journal.read(lambda state: {protocol: state.plan(protocol) for protocol in ids})
    file, files = folder / f"{name}.yaml", TriedFiles(Blobs(paths.blobs), folder)
    text = Confirmation(name, files, plans, order, seeds).text(*recipes)
    refuse_existing([file])
    files.write()
    return {file: text.encode()}


def _recipe_of(paths: LabPaths, protocol: str) -> Recipe:
    if not (file := _recipe_file(paths, protocol)).is_file():
        raise BadInput(
            f"{protocol} was not made from a command line in this lab.",
            advise("Copy its file, and add a gate. For a claim, use {new}.", template="claim", id=protocol),
        )
    stored = json.loads(file.read_bytes())
    return Recipe(project=stored["project"], draft=stored["draft"])


def _recipe_file(paths: LabPaths, protocol: str) -> Path:
    return paths.runs / "series" / f"{protocol}.json"
