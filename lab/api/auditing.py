"""Checking the record, and handing it to others."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

from instruments.errors import suggest
from lab.advisor.state import State
from lab.api.base import PathLike, known, valid_reason
from lab.api.queries import Queries
from lab.execution.updates import Watcher
from lab.export import documents, forms
from lab.export.supplement import supplement
from lab.queries.log import LogEntry, log_entry
from lab.schema.errors import BadInput
from lab.schema.events import Witnessed
from lab.store.errors import public
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.witness.record import remote_of, witnessing
from ledger import Blobs, Ledger, sshsig
from ledger.chain import Checkpoint

if TYPE_CHECKING:
    from lab.audit.reproduction import Reproduced
    from lab.audit.verify import Verified
    from lab.bundle.bundling import Bundled

EXPORTS = ("supplement", "latex", "osf", "aspredicted")
NO_LICENCE = "No licence is given: ask the authors."
TOLERANCE = 1e-6


class Auditing(Queries):
    _bundle: Verified | None = None  # What checking it found, if this lab came out of a bundle.

    @classmethod
    @contextmanager
    def from_bundle(
        cls,
        path: PathLike,
        head: str | None = None,
        *,
        witness: str | None = None,
        certificate: PathLike | None = None,
    ) -> Iterator[Self]:
        """A read-only lab in a temporary folder, once the whole bundle has verified. Nothing in it is run."""
        from lab.bundle.unpacking import unpack

        with TemporaryDirectory(prefix="lab-bundle-") as folder:
            paths = LabPaths(Path(folder).resolve())
            with cls._as_stranger(paths, public(unpack)(Path(path).expanduser(), paths)) as lab:
                lab._bundle = lab.verify(head, witness=witness, certificate=certificate)
                yield lab

    @classmethod
    @public
    def _as_stranger(cls, paths: LabPaths, blobs: Blobs) -> Self:
        paths.create_layout()
        lab = cls(paths.root, actor="reader")
        lab.blobs, lab.journal = blobs, Journal(Ledger(paths.ledger, as_stranger=True), "reader")
        return lab

    @public
    def verify(
        self, head: str | None = None, *, witness: str | None = None, certificate: PathLike | None = None
    ) -> Verified:
        """Raises `VerificationFailed` at the first thing that is wrong.

        `head` is a hash that the ledger must hold, `witness` a git repository to compare it with (by default the one in
        lab.toml), and `certificate` a root that every timestamp must lead to.
        """
        from lab.audit.verify import Evidence, verify

        if self._bundle and (head, witness, certificate) == (None, None, None):
            return self._bundle
        trusted = None
        if certificate is not None:
            from lab.witness.timestamps import read_certificates

            trusted = read_certificates(Path(certificate).expanduser())
        remote, base = (witness, Path.cwd()) if witness else (self.paths.settings().witness.git, self.root)
        evidence = Evidence(head, trusted, remote, base, remote_is_asked_for=bool(witness))
        verified = verify(self.journal.ledger, self.blobs, evidence)
        if self.journal.read(lambda state: state.listed("holdouts")):
            from lab.audit.peeking import check_vaults

            self.journal.read(lambda state: check_vaults(self.paths, self.journal.ledger, state))
        return verified

    @public
    def witness(self) -> list[Witnessed]:
        """Shows the ledger to each witness in lab.toml."""
        witnesses = self.paths.settings().witness
        if not witnesses.git and not witnesses.timestamp:
            raise BadInput(
                "This lab has no witness.",
                'Under [witness] in lab.toml, set `git = "ADDRESS"`, or `timestamp = "URL"` and `certificate = "PEM"`.',
            )
        with witnessing(self.paths, self.journal, witnesses) as seen:
            return seen

    @public
    def recover(self, reason: str) -> LogEntry:
        """Carries on from an older copy of the lab, by recording for good which head was lost."""

        def witnessed_head() -> Checkpoint | None:
            address = self.paths.settings().witness.git
            return remote_of(address, self.root, self.journal).lost_head() if address else None

        return log_entry(self.journal.ledger.recover(self.journal.actor, valid_reason(reason), witnessed_head))

    @public
    def key(self) -> dict[str, str]:
        """The public half of the key that signs the next entry."""
        public_key = self.journal.ledger.public_key
        return {"public_key": public_key, "fingerprint": sshsig.fingerprint(public_key)}

    @public
    def rotate_key(self) -> dict[str, str]:
        self.journal.ledger.rotate_key(self.journal.actor)
        return self.key()

    @public
    def export_key(self, file: PathLike) -> dict[str, str]:
        """Writes the private keys, unencrypted, and the head."""
        if Path(file).expanduser().resolve().is_relative_to(self.root):
            raise BadInput("The key would go wherever the lab's folder goes.", f"Name a file outside {self.root}.")
        self.journal.ledger.export_key(file)
        return self.key()

    @public
    def import_key(self, file: PathLike) -> dict[str, str]:
        self.journal.ledger.import_key(file)
        return self.key()

    @public
    def bundle(
        self,
        out: PathLike = "bundle.zip",
        *,
        leave_out: Collection[str] = (),
        no_data: bool = False,
        no_logs: bool = False,
        no_shards: bool = False,
        publish: Collection[str] = (),
        publish_entries: Collection[int] = (),
        license: str = NO_LICENCE,
    ) -> Bundled:
        """Writes the whole record as one zip. `leave_out` names inputs (NAME or ID/NAME) and steps (ID/PHASE.STEP)."""
        from lab.bundle.bundling import bundle
        from lab.bundle.selection import BundleOptions

        def pages(paths: LabPaths, blobs: Blobs) -> dict[str, str]:
            with self._as_stranger(paths, blobs) as lab:
                return {"report.html": lab.report(), "supplement.md": lab.export()}

        options = BundleOptions(leave_out, no_data, no_logs, no_shards, publish)
        target = Path(out).expanduser().resolve()
        return bundle(self.paths, self.journal.ledger, target, options, publish_entries, license, pages)

    @public
    def reproduce(
        self,
        protocol: str,
        *,
        full: bool = False,
        run_code: bool = False,
        tolerance: float = TOLERANCE,
        models: Sequence[PathLike] = (),
        watcher: Watcher = lambda _: None,
    ) -> Reproduced:
        """Recomputes its statistics from the stored tables or, with `full`, every step. It records nothing."""
        from lab.audit.reproduction import Scope, reproduce

        if not (math.isfinite(tolerance) and 0 <= tolerance < 1):
            raise BadInput(f"{tolerance} cannot be a relative tolerance.", "Give a number from 0 to below 1.")
        self.journal.read(lambda state: known(state, protocol))
        scope = Scope(full, run_code or not self._bundle, tolerance, [Path(one).expanduser() for one in models])
        return reproduce(self.paths, self.journal, self.blobs, protocol, scope, watcher)

    @public
    def reproducible(self) -> list[str]:
        """The protocols that have a result, and so can be given to `reproduce`."""
        from lab.audit.reproduction import with_results

        return self.journal.read(with_results)

    @public
    def export(self, protocol: str | None = None, format: str = "supplement") -> str:
        """The `supplement` or its `latex`, of the lab or a protocol; or a protocol's `osf` or `aspredicted` form."""
        if format not in EXPORTS:
            raise BadInput(f"There is no export called `{format}`.", suggest(format, EXPORTS))
        form, ledger = {"osf": forms.osf, "aspredicted": forms.aspredicted}.get(format), self.journal.ledger

        def query(state: State) -> list[documents.Block]:
            name = None if protocol is None else known(state, protocol)
            assert self.journal.head
            if not form:
                return supplement(state, ledger, self.journal.head, name, self._is_alive)
            if not name:
                raise BadInput("A form describes one protocol.", f"Name it: `lab export ID --format {format}`.")
            return form(state, state.plan(name), ledger.entry(state.entry(name)))

        return (documents.latex if format == "latex" else documents.markdown)(self.journal.read(query))
