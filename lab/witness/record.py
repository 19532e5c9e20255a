"""Shows the ledger to witnesses, and records that they saw it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from lab.schema import events
from lab.schema.errors import EnvironmentFailed
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.store.settings import Witnesses
from lab.witness.addresses import public_address
from lab.witness.remote import Remote
from ledger import Blobs, Tampered


@contextmanager
def witnessed_start(paths: LabPaths, journal: Journal, witnesses: Witnesses) -> Iterator[None]:
    """A git witness sees the start too, so that a run which goes badly cannot be cut off and tried again."""
    try:
        with witnessing(paths, journal, witnesses):
            yield
    except EnvironmentFailed as error:
        raise EnvironmentFailed(f"No cell was started. {error.message}", error.fix) from error


def pass_on_results(paths: LabPaths, journal: Journal, witnesses: Witnesses) -> None:
    """A git witness that is out of reach now gets them before the next run."""
    if witnesses.git:
        with suppress(EnvironmentFailed):
            remote_of(witnesses.git, paths.root, journal).push()


def remote_of(address: str, base: Path, journal: Journal) -> Remote:
    recoveries = journal.read(lambda state: state.listed("recoveries"))
    return Remote(address, base, journal.ledger, journal.ledger.entry(int(recoveries[-1])) if recoveries else None)


@contextmanager
def witnessing(paths: LabPaths, journal: Journal, witnesses: Witnesses) -> Iterator[list[events.Witnessed]]:
    """Afterwards a git witness is given the entries that were added meanwhile, its own among them."""
    remote = remote_of(witnesses.git, paths.root, journal) if witnesses.git else None
    seen = []
    if remote:
        head = remote.push()
        seen.append(events.Witnessed(seq=head.seq, hash=head.hash, method="git", witness=remote.name))
        journal.commit(seen[-1])
    if witnesses.timestamp and witnesses.certificate:
        seen.append(
            _stamped(paths, journal, witnesses.timestamp, paths.root / Path(witnesses.certificate).expanduser())
        )
        journal.commit(seen[-1])
    yield seen
    if remote:
        remote.push()


def _stamped(paths: LabPaths, journal: Journal, address: str, certificate: Path) -> events.Witnessed:
    from lab.witness import timestamps
    from lab.witness.replies import UnusableReply

    name, trusted, head = (
        public_address(address),
        timestamps.read_certificates(certificate),
        journal.ledger.checkpoint(),
    )
    proof = timestamps.ask(address, next(journal.ledger.files(head.seq)).data)
    try:
        time, _ = timestamps.check(proof, head.hash, trusted)
    except Tampered as error:
        fix = f"Check that {certificate} is its root certificate."
        if isinstance(error.__cause__, UnusableReply):
            fix = "Check `timestamp` under [witness] in lab.toml, or name another authority there."
        raise EnvironmentFailed(f"The authority {name} answered, but {error.message}", fix) from None
    if abs(time - datetime.now(UTC)) > timestamps.CLOCK_SLACK / 2:
        raise EnvironmentFailed(
            f"The authority {name} gives the time as {time:%Y-%m-%d %H:%M} UTC, which is not what this machine says.",
            "Set this machine's clock.",
        )
    blobs = Blobs(paths.blobs)
    stored = {"proof": blobs.put_bytes(proof), "certificate": blobs.put_bytes(trusted)}
    return events.Witnessed(seq=head.seq, hash=head.hash, method="rfc3161", witness=name, **stored)
