"""An open lab, and what every part of the API needs of it."""

import getpass
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from instruments.errors import suggest
from lab.advisor.holdouts import TO_OPEN, TO_REVEAL
from lab.advisor.state import State
from lab.queries.diff import MAX_FILE_BYTES
from lab.queries.status import ProtocolStatus, protocol_status
from lab.schema.errors import BadInput
from lab.schema.fixes import advise
from lab.store.errors import public
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from ledger import Blobs, Ledger, locks

PathLike = str | os.PathLike[str]

MAX_REASON = 20_000


class LabBase:
    @public
    def __init__(self, folder: PathLike | None = None, *, actor: str | None = None) -> None:
        """Opens `folder`, else LAB_DIR, else the nearest lab above. `actor` is named in each entry that it writes."""
        self.paths = LabPaths.find(folder)
        self.blobs = Blobs(self.paths.blobs)
        self.journal = Journal(Ledger(self.paths.ledger), _actor(actor))

    @classmethod
    @public
    def init(cls, folder: PathLike = ".", *, actor: str | None = None) -> Self:
        paths = LabPaths(Path(folder).expanduser().resolve())
        paths.refuse_if_taken()
        paths.root.mkdir(parents=True, exist_ok=True)
        Ledger.create(paths.ledger, _actor(actor)).close()
        paths.create_layout()
        return cls(paths.root, actor=actor)

    @property
    def root(self) -> Path:
        return self.paths.root

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.journal.ledger.close()

    def _protocol(self, protocol: str) -> ProtocolStatus:
        return self.journal.read(lambda state: protocol_status(state, known(state, protocol), self._is_alive))

    def _open_what_is_due(self, *, insisting: bool = False) -> None:
        """Of holdouts. Whatever may end a try calls this, so that the next call does what a kill left undone."""
        if self.journal.read(lambda state: state.listed(TO_OPEN) or state.listed(TO_REVEAL)):
            from lab.execution.opening import open_what_is_due

            open_what_is_due(self.paths, self.journal, insisting=insisting)

    def _is_alive(self, plan_hash: str) -> bool:
        return locks.is_held(self.paths.run_lock(plan_hash))

    def _read_small(self, unstored: Mapping[str, Path]) -> Callable[[str], bytes | None]:
        def read(sha256: str) -> bytes | None:
            path = unstored.get(sha256) or self.blobs.check(sha256)
            return path.read_bytes() if path.stat().st_size <= MAX_FILE_BYTES else None

        return read


def _actor(given: str | None) -> str:
    try:
        return valid_name(given or os.environ.get("LAB_ACTOR") or getpass.getuser())
    except (KeyError, OSError):  # As in a container that is started with a bare user id.
        raise BadInput("This account has no name to put on entries.", "Set LAB_ACTOR to one.") from None


def valid_name(text: str) -> str:
    if not (0 < len(text) <= 200 and text.isprintable()):
        raise BadInput(f"{text[:40]!r} cannot be a name.", "Use 1 to 200 printable characters.")
    return text


def valid_reason(text: str) -> str:
    if len(text) > MAX_REASON:
        raise BadInput(f"The reason is over {MAX_REASON:,} characters.", "Shorten it.")
    return text.strip()


def known(state: State, protocol: str) -> str:
    if not state.has(valid_name(protocol)):
        names = [*state.listed("protocols"), *state.listed("claims")]
        fix = (
            advise("It is a claim: {status} shows it.", id=protocol) if protocol in names else suggest(protocol, names)
        )
        raise BadInput(
            f"No protocol `{protocol}` is registered.",
            fix if names else advise("Register one with {register}.", file=None),
        )
    return protocol
