"""An agent's place in the lab: its files, and the work that is its own."""

import re
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from instruments.errors import suggest
from lab import Lab
from lab.registration.pinning import files_under
from lab.registration.upload_policy import stays_inside
from lab.schema.errors import BadInput, EnvironmentFailed, Refused, VerificationFailed
from lab.schema.fixes import Fix
from lab.server.calls import SlowCalls
from lab.store.paths import LabPaths

MAX_FILES = 5000
MAX_PATH_BYTES = 240
MAX_DEPTH = 12

ErrorFields = dict[str, Any]

_ABSOLUTE_PATH = re.compile(r"(?<![\w/])/[^\s'\"`,:;]*[^\s'\"`,:;.]")


@dataclass
class AgentWorkspace:
    """Of an agent on the lab's own account, which may name any file."""

    paths: LabPaths
    actor: str | None
    # Held while files are written or submitted, so that what was looked at is what is recorded.
    lock: threading.Lock = field(default_factory=threading.Lock)
    rehearsal: Future[Any] | None = None  # The latest.
    slow_calls: SlowCalls = field(default_factory=SlowCalls)

    @property
    def folder(self) -> Path:
        """Paths are relative to it."""
        return self.paths.root

    @property
    def _writable(self) -> Path:
        return self.paths.protocols

    def open(self) -> Lab:
        return Lab(self.paths.root, actor=self.actor)

    def file(self, path: str) -> Path:
        return self.folder / _printable(path)

    def target(self, path: str) -> Path:
        """Where to write."""
        parts = Path(_printable(path)).parts
        if not parts or not stays_inside(path) or any(part.startswith((".", "~")) for part in parts):
            fix = "Give a relative path, such as protocols/my-test/score.py, no part of which begins with a dot."
            raise BadInput(f"`{path}` is outside your uploads, or hidden.", fix)
        target = self.folder / path
        if not target.resolve().is_relative_to(self._writable.resolve()):
            raise BadInput(f"`{path}` is outside protocols/.", f"Write it as protocols/{path}.")
        if blocking := next((parent for parent in target.parents if parent.is_file()), None):
            raise BadInput(f"`{self.name_of(blocking)}` is a file, not a folder.", "Choose another path.")
        return target

    def remove(self, path: Path) -> None:
        """With the folders that this empties, which no quota counts."""
        path.unlink()
        with suppress(OSError):
            for folder in takewhile(lambda parent: parent != self._writable, path.parents):
                folder.rmdir()

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def sizes(self) -> dict[str, int]:
        return {self.name_of(path): path.stat().st_size for path in files_under(self._writable) if path.is_file()}

    def require_room(self, more_bytes: int) -> None:
        pass

    def require_a_turn(self, lab: Lab) -> None:
        pass

    def require_own(self, lab: Lab, subject: str, action: str) -> None:
        pass

    def without_paths(self, text: str) -> str:
        return text

    def shown_error(self, error: ErrorFields) -> ErrorFields:
        return error


class ServedWorkspace(AgentWorkspace):
    """Of an agent with a token, which may name only what it uploaded."""

    @property
    def folder(self) -> Path:
        return self.paths.uploads.resolve() / str(self.actor)

    @property
    def _writable(self) -> Path:
        return self.folder

    def file(self, path: str) -> Path:
        if not (found := self.target(path)).exists():
            raise BadInput(f"You have uploaded no `{path}`.", f"Send it with `upload`. {suggest(path, self.sizes())}")
        return found

    def require_room(self, more_bytes: int) -> None:
        sizes, most = self.sizes(), self.paths.settings().serve.upload_mib
        if len(sizes) >= MAX_FILES or sum(sizes.values()) + more_bytes > most << 20:
            raise BadInput(
                f"That would take your uploads past {most:,} MiB or {MAX_FILES:,} files.",
                "Make room with `remove`. What is registered has its own copies.",
            )

    def require_a_turn(self, lab: Lab) -> None:
        most = self.paths.settings().serve.runs
        if sum(job.actor == self.actor and job.is_live for job in lab.queue()) >= most:
            raise EnvironmentFailed(f"You have {most} runs waiting or under way.", "Try again when one has ended.")

    def require_own(self, lab: Lab, subject: str, action: str) -> None:
        """What is not on record is left for the advisor to refuse."""
        numbers = lab.journal.read(lambda state: state.listed(f"entries {subject}"))
        entries = (lab.journal.ledger.entry(int(number)) for number in numbers)
        first = next((entry for entry in entries if entry.kind in ("registered", "claimed")), None)
        if first and first.actor != self.actor:
            message = f"{subject} is the work of {first.actor}, so you cannot {action} it."
            raise Refused("owner", message, f"Ask {first.actor}, or the lab's keeper.", first.seq)

    def without_paths(self, text: str) -> str:
        return text.replace(f"{self.folder}/", "").replace(str(self.folder), ".").replace(str(self.paths.root), "LAB")

    def shown_error(self, error: ErrorFields) -> ErrorFields:
        """Faults of the machine name its files, the key among them."""
        if error["code"] not in (EnvironmentFailed.code, VerificationFailed.code):
            return error
        hide = partial(_ABSOLUTE_PATH.sub, "[a server's file]")
        fix = Fix(*(hide(part) if isinstance(part, str) else part for part in error["fix"].parts))
        return error | {"message": hide(error["message"]), "fix": fix}


def _printable(path: str) -> str:
    if not path.isprintable() or len(path.encode()) > MAX_PATH_BYTES or path.count("/") > MAX_DEPTH:
        fix = f"Use up to {MAX_PATH_BYTES} bytes of printable text, and up to {MAX_DEPTH} folders."
        raise BadInput(f"{path[:60]!r} cannot be a path.", fix)
    return path
