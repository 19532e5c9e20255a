"""A plan's pinned inputs as handles: snapshots unpacked, models found, and their files watched for changes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import mkdtemp

from instruments import Handle, InputError, Model
from instruments.errors import Interference
from instruments.models.locate import Located, link_files, snapshot_with
from lab.registration import catalogue
from lab.registration.binding import Subject
from lab.registration.model_pins import hash_files
from lab.registration.pinning import files_under, handle_of, holdout_handle
from lab.registration.program_paths import path_of
from lab.schema.errors import BadInput
from lab.schema.events import Pins
from lab.schema.fixes import advise
from lab.schema.plan import HoldoutPin, ModelPin, Plan, ProgramPin, ResultPin, Snapshot, SubjectPin
from lab.store.journal import Journal
from lab.store.outputs import result_table
from lab.store.paths import LabPaths
from lab.store.snapshots import unpack
from ledger import Blobs


class Inputs(dict[str, Handle]):
    """Each is resolved when it is first read. `models` are further folders to look for a model in."""

    def __init__(
        self, plan: Plan, paths: LabPaths, journal: Journal, blobs: Blobs, folder: Path, models: Sequence[Path] = ()
    ) -> None:
        self._plan, self._paths, self._journal, self._blobs = plan, paths, journal, blobs
        self._folder, self._models = folder, models
        self._stamps: dict[Path, object] = {}

    def __missing__(self, name: str) -> Handle:
        pin = self._plan.inputs[name]
        if isinstance(pin, ResultPin):
            where = (pin.protocol, pin.phase, pin.step, pin.table, pin.cells)
            self[name] = self._journal.read(lambda state: result_table(state, self._blobs, *where)[1])
        elif isinstance(pin, HoldoutPin):
            self[name] = self._revealed(pin)
        elif isinstance(pin, SubjectPin):
            self[name] = Subject(name=pin.name)
        elif isinstance(pin, ProgramPin):
            self[name] = Subject(name=path_of(pin, self._paths))
        elif isinstance(pin, ModelPin):
            self[name] = handle_of(pin, self._model(pin))
        else:
            path = unpack(pin, self._blobs, self._folder / name)
            self._watch(*files_under(path) if pin.folder else [], path)
            self[name] = handle_of(pin, path)
        return self[name]

    def resolve_all(self) -> Pins:
        """Gives what `frozen` compares with the pins. From now on the instruments' source is watched too."""
        for instrument in catalogue.installed(self._plan.instruments).values():
            self._watch(*catalogue.source_files(instrument).values())
        found = catalogue.found_pins(self._plan.instruments)
        for name, pin in (one for one in self._plan.inputs.items() if one[1].kind != "holdout"):
            with suppress(InputError) if isinstance(pin, ModelPin) else nullcontext():
                if isinstance(handle := self[name], Model):
                    found[f"model {name}"] = handle.sha256
        return found

    @contextmanager
    def with_holdout(self, part: Handle) -> Iterator[None]:
        [name] = (name for name, pin in self._plan.inputs.items() if isinstance(pin, HoldoutPin))
        self[name] = part
        try:
            yield
        finally:
            del self[name]

    def _revealed(self, pin: HoldoutPin) -> Handle:
        holdout, cells = self._journal.read(lambda state: (state.known_holdout(pin.name), state.cells(self._plan.id)))
        if not holdout.files:
            raise BadInput(f"The rows of {pin.name} are sealed.", advise("A reviewer may {unseal}.", name=pin.name))
        part = next(cell.sealed.part for cell in cells if cell.sealed)
        rows = Snapshot(name=holdout.seal.file, folder=False, files={holdout.seal.file: holdout.files[part - 1]})
        return holdout_handle(pin, unpack(rows, self._blobs, self._folder / ".holdout"))

    def refuse_changes(self) -> None:
        """So that neither an edit nor an upgrade during a run passes for a result, or for a crash."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise Interference(f"The file {path.name} changed during the run.", "If it is a model's, restore it.")

    def _model(self, pin: ModelPin) -> Path:
        """A view of the pinned files, so that what has been put beside them since is never seen."""
        for folder in (*self._models, None):
            located = _held_by(folder, pin) if folder else find_model(pin, self._paths)
            if located:
                self._watch(*(located.path / file for file in located.files))
                if hash_files(located) == pin.files:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    return link_files(located.path, pin.files, Path(mkdtemp(dir=self._folder), located.path.name))
        raise InputError(
            f"The model {pin.name} is not here with the files that were pinned.", "Name its folder with `--model DIR`."
        )

    def _watch(self, *files: Path) -> None:
        self._stamps.update({path: _stamp(path) for path in files})


def find_model(pin: ModelPin, paths: LabPaths) -> Located | None:
    with suppress(InputError):
        folder = snapshot_with(pin.name, pin.revision, pin.files) if pin.revision else paths.model_link(pin.sha256)
        return _held_by(folder, pin)
    return None


def _held_by(folder: Path, pin: ModelPin) -> Located | None:
    # A stranger's pin could name a file outside, where a link would then be made.
    inside = not any(Path(file).is_absolute() or ".." in Path(file).parts for file in pin.files)
    if inside and all((folder / file).is_file() for file in pin.files):
        return Located(folder.resolve(), pin.name, pin.revision, tuple(pin.files))
    return None


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None
