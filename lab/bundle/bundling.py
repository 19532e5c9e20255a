"""Writes a bundle: the whole ledger, the files that it refers to, and a signed list of them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from instruments.data.identity import hash_bytes
from lab.audit.blob_refs import BlobRef, blob_refs
from lab.audit.left_out import LeftOut, PartialBlobs
from lab.audit.verify import Evidence, verify
from lab.bundle import contents
from lab.bundle.contents import Manifest, entry_name
from lab.bundle.leaks import Leaks
from lab.bundle.packing import ZipWriter, seal
from lab.bundle.selection import BundleOptions, select
from lab.bundle.unpacking import lab_of
from lab.schema import events
from lab.schema.errors import BadInput
from lab.schema.value import Value
from lab.store.journal import events_in
from lab.store.paths import LabPaths
from ledger import Blobs, Ledger, Tampered, canonical
from ledger.files import draft, publish

# Given a copy of the lab as a stranger will have it, the pages for people, by name.
Pages = Callable[[LabPaths, Blobs], Mapping[str, str]]
EntrySearch = Callable[[bytes], list[str]]  # Gives the kinds of private thing that an entry holds.

MOST_ENTRIES_NAMED = 10


class Bundled(Value):
    path: str
    sha256: str
    bytes: int
    head: str
    entries: int
    files: int
    unsigned: bool
    left_out: dict[str, LeftOut]


def bundle(
    paths: LabPaths,
    ledger: Ledger,
    target: Path,
    options: BundleOptions,
    accepted: Collection[int],
    licence: str,
    pages: Pages,
) -> Bundled:
    """It works from a copy of the ledger, so that the bundle is of one moment whoever writes meanwhile."""
    _refuse_to_replace(target, ledger.id)
    blobs, leaks = Blobs(paths.blobs), Leaks(paths.root)
    with TemporaryDirectory(prefix="lab-bundle-") as scratch:
        copy, redacted = LabPaths(Path(scratch).resolve()), Path(scratch, "redacted")
        redacted.mkdir()
        with Ledger.from_files(copy.ledger, ledger.files()) as frozen:
            verified = verify(frozen, blobs, Evidence())
            referenced = [file for event in events_in(frozen) for file in blob_refs(event, blobs)]
            traces, searches = _traces(frozen, blobs, referenced, options)
            _refuse_leaking_entries(frozen, [leaks.in_entry, *searches], accepted)
            kept, left_out = select(referenced, _steps(frozen), traces, blobs, options, leaks, redacted)
            signed = ledger.can_sign(frozen.public_key)
            manifest = Manifest(
                lab=verified.lab, head=verified.head, entries=verified.entries, signed=signed, left_out=left_out
            )
            written = pages(copy, PartialBlobs(paths.blobs, left_out, redacted))
            with draft(target.parent, 0o644) as file:
                with ZipFile(file, "w") as archive:
                    zipped = ZipWriter(archive, frozen.head())
                    for name, text in written.items():
                        zipped.add(name, leaks.redact(text.encode())[0], "a page for people, made from the ledger")
                    _add_ledger(zipped, frozen)
                    for sha256, what in kept.items():
                        zipped.add(contents.FILES + sha256, blobs.path(sha256), what)
                    for path in sorted(redacted.iterdir()):
                        zipped.add(contents.REDACTED + path.name, path, f"{left_out[path.name].what}, redacted")
                    seal(
                        zipped, manifest, licence, lambda sums: ledger.sign(contents.NAMESPACE, sums, frozen.public_key)
                    )
                publish(file, target)
    sha256 = hash_bytes(target)
    figures = {"bytes": target.stat().st_size, "entries": verified.entries, "files": len(kept)}
    return Bundled(
        path=str(target), sha256=sha256, head=verified.head, unsigned=not signed, left_out=left_out, **figures
    )


def _refuse_to_replace(target: Path, lab_id: str) -> None:
    with suppress(BadInput, Tampered):
        if not target.exists() or lab_of(target) == lab_id:
            return
    raise BadInput(f"{target} exists, and is not a bundle of this lab.", "Give `--out` the name of a new file.")


def _steps(ledger: Ledger) -> Iterator[str]:
    plans = (event.plan for event in events_in(ledger) if isinstance(event, events.Registered))
    return (
        f"{plan.id}/{phase.name}.{step.name}" for plan in plans for phase, cell in plan.cells() for step in cell.steps
    )


def _traces(
    ledger: Ledger, blobs: Blobs, files: list[BlobRef], options: BundleOptions
) -> tuple[dict[str, str], list[EntrySearch]]:
    """The files that give withheld data away, and how to tell an entry that does."""
    yielded = dict.fromkeys(_yielded_on_holdouts(ledger, blobs, options), "it may quote the withheld holdout")
    if not (withheld := {file.sha256 for file in files if file.role == "data" and options.exclude(file)}):
        return yielded, []
    from lab.bundle.data_traces import DataTraces  # It brings in pandas.

    traces = DataTraces(ledger, blobs, withheld)
    return yielded | traces.files, [traces.in_entry]


def _yielded_on_holdouts(ledger: Ledger, blobs: Blobs, options: BundleOptions) -> Iterator[str]:
    """Where their rows are to be left out. Those may still be sealed, and so cannot be looked for."""
    for event in (one for one in events_in(ledger) if isinstance(one, events.PartOpened | events.HoldoutRevealed)):
        if options.exclude(BlobRef("", "data", f"{event.holdout}/rows", "")):
            yield from (file.sha256 for file in blob_refs(event, blobs) if file.role in ("table", "log", "output"))


def _refuse_leaking_entries(ledger: Ledger, searches: list[EntrySearch], accepted: Collection[int]) -> None:
    found = {
        stored.seq: kinds
        for stored in ledger.files()
        if stored.seq not in accepted and (kinds := [kind for search in searches for kind in search(stored.data)])
    }
    if found:
        named = "; ".join(f"entry {seq} holds {' and '.join(found[seq])}" for seq in [*found][:MOST_ENTRIES_NAMED])
        raise BadInput(
            f"The ledger holds what looks private, and an entry can be neither changed nor left out: {named}.",
            "Read them with `lab log --json`, and revoke any key or token. To publish them as they are, add "
            + " ".join(f"--publish-entry {seq}" for seq in found)
            + ".",
        )


def _add_ledger(zipped: ZipWriter, ledger: Ledger) -> None:
    for stored in ledger.files():
        zipped.add(entry_name(stored.seq), stored.data)
        zipped.add(f"{entry_name(stored.seq)}.sig", stored.signature)
    for entry in ledger.entries():
        if entry.kind == events.Registered.kind:
            plan = entry.body["plan"]
            # By entry too, since ids may differ in case alone, which some file systems ignore.
            zipped.add(f"protocols/{entry.seq}-{plan['id']}.json", canonical(plan), f"the protocol {plan['id']}")
