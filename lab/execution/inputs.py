"""A run's inputs: snapshots unpacked, models found, and all of them watched for changes."""

from contextlib import suppress
from pathlib import Path

from instruments import Handle, InputError, Interruption
from instruments.models.locate import Located, locate
from lab.advisor.state import State
from lab.registration import catalogue
from lab.registration.model_pins import hash_files
from lab.registration.pinning import files_under, handle_of
from lab.schema.plan import ModelPin, Plan, ResultPin
from lab.schema.value import digest
from lab.store.outputs import result_table, unpack
from lab.store.paths import LabPaths
from ledger import Blobs


class Inputs:
    def __init__(self, plan: Plan, paths: LabPaths, folder: Path) -> None:
        self._plan, self._blobs = plan, Blobs(paths.blobs)
        self.handles: dict[str, Handle] = {}
        self.found: dict[str, str] = {}  # What `frozen` compares with the pins.
        self._stamps: dict[Path, object] = {}
        for name, pin in plan.inputs.items():
            if isinstance(pin, ModelPin):
                self._find_model(name, pin, paths)
            elif not isinstance(pin, ResultPin):
                path = unpack(pin, self._blobs, folder / name)
                self._watch(*files_under(path) if pin.folder else [], path)
                self.handles[name] = handle_of(pin, path)
        for name in plan.instruments:
            with suppress(InputError):
                self.found[f"instrument {name}"] = catalogue.source_pin(catalogue.find(name))

    def add_results(self, state: State) -> None:
        for name, pin in self._plan.inputs.items():
            if isinstance(pin, ResultPin):
                where = (pin.protocol, pin.phase, pin.step, pin.table)
                self.handles[name] = result_table(state, self._blobs, *where, only=pin.cells)[1]

    def refuse_changes(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise Interruption(f"The input {path.name} changed during the run.", "If it is a model's, restore it.")

    def _find_model(self, name: str, pin: ModelPin, paths: LabPaths) -> None:
        if located := find_model(pin, paths):
            self._watch(*(located.path / file for file in located.files))
            self.found[f"model {name}"] = digest(hash_files(located))
            self.handles[name] = handle_of(pin, located.path)

    def _watch(self, *paths: Path) -> None:
        self._stamps.update({path: _stamp(path) for path in paths})


def find_model(pin: ModelPin, paths: LabPaths) -> Located | None:
    with suppress(InputError):
        return locate(pin.name if pin.revision else str(paths.model_link(pin.sha256)), paths.blobs, pin.revision)
    return None


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None
