"""Decides which stored files go into a bundle, and says why of each that does not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from instruments.errors import suggest
from lab.audit.blob_refs import BlobRef
from lab.audit.left_out import WITHHELD, LeftOut
from lab.bundle.leaks import Leaks
from lab.schema.errors import BadInput
from ledger import Blobs

MAX_REDACTED_BYTES = 32 << 20


@dataclass(frozen=True)
class BundleOptions:
    names: Collection[str] = ()  # Each an input's name, ID/INPUT, ID/PHASE.STEP or a SHA-256.
    no_data: bool = False
    no_logs: bool = False
    no_shards: bool = False
    published: Collection[str] = ()  # Likewise: what goes in although it looks private.

    def exclude(self, file: BlobRef) -> bool:
        by_role = {"data": self.no_data, "log": self.no_logs}.get(file.role, False)
        # The log of a run that was cut short names no step, so it goes with any step of its protocol.
        stray = "/" not in file.owner and any(name.startswith(f"{file.owner}/") and "." in name for name in self.names)
        return by_role or stray or not _names_of(file).isdisjoint(self.names)


def select(
    files: Iterable[BlobRef],
    steps: Iterable[str],
    traces: Mapping[str, str],
    blobs: Blobs,
    options: BundleOptions,
    leaks: Leaks,
    redacted: Path,
) -> tuple[dict[str, str], dict[str, LeftOut]]:
    """What stays, as a description by SHA-256, and what is left out. Redacted copies are written to `redacted`.

    `steps` are all that may be named, whether or not they stored anything. `traces` are the files that give withheld
    data away, with the reason for each.
    """
    uses: dict[str, list[BlobRef]] = defaultdict(list)
    for file in files:
        uses[file.sha256].append(file)
    if asked := [*options.names, *options.published]:
        stored = (name for same in uses.values() for file in same for name in _names_of(file))
        _refuse_unknown(asked, {*steps, *stored})
    kept, left_out = {}, {}
    for sha256, same in uses.items():
        roles = {file.role for file in same}
        if "record" in roles:
            gone = None
        elif unwanted := next(filter(options.exclude, same), None):
            gone = LeftOut(what=unwanted.what, why=WITHHELD)
        elif options.no_shards and roles == {"shard"}:
            gone = LeftOut(what=same[0].what, why=WITHHELD)
        elif any(not _names_of(file).isdisjoint(options.published) for file in same):
            gone = None
        elif sha256 in traces:
            gone = LeftOut(what=same[0].what, why=traces[sha256])
        else:
            gone = _if_it_leaks(same[0].what, blobs.path(sha256), roles == {"log"}, leaks, redacted / sha256)
        if gone:
            left_out[sha256] = gone
        else:
            kept[sha256] = same[0].what
    return kept, left_out


def _names_of(file: BlobRef) -> set[str]:
    if file.role == "record":
        return set()
    return {
        file.sha256,
        file.sha256[:12],
        *[file.owner] * ("/" in file.owner),
        *[file.owner.partition("/")[2]] * (file.role in ("data", "code")),
    }


def _refuse_unknown(names: Collection[str], known: set[str]) -> None:
    """A misspelt name would publish what was meant to stay private."""
    for name in names:
        if name not in known:
            choices = sorted(one for one in known if "/" in one)
            raise BadInput(
                f"`{name}` names no stored input or output.",
                f"{suggest(name, choices) if choices else ''} Models are never in a bundle.".strip(),
            )


def _if_it_leaks(what: str, path: Path, is_log: bool, leaks: Leaks, copy: Path) -> LeftOut | None:
    kinds = [] if is_log else leaks.in_file(path)
    is_copied = False
    if is_log or (kinds and path.stat().st_size <= MAX_REDACTED_BYTES):
        text, struck = leaks.redact(path.read_bytes(), is_log=is_log)
        kinds = kinds or struck
        if is_copied := bool(struck) and (is_log or b"\0" not in text):
            copy.write_bytes(text)
    return LeftOut(what=what, why=f"it holds {' and '.join(kinds)}", redacted=is_copied) if kinds else None
