"""A bundle's description: for programs as RO-Crate 1.1, and for people."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from lab.audit.left_out import UNSIGNED
from lab.bundle import contents
from lab.bundle.contents import Manifest
from lab.export.documents import Table, markdown

METADATA = "ro-crate-metadata.json"
_STANDARD = "https://w3id.org/ro/crate/1.1"
_SHA256 = "https://w3id.org/ro/terms/workflow-run#sha256"
_FORMATS = {"html": "text/html", "json": "application/json", "md": "text/markdown", "sh": "application/x-sh"}


class ListedFile(NamedTuple):
    name: str
    what: str
    sha256: str
    size: int


def describe(manifest: Manifest, parts: Iterable[ListedFile], time: str, licence: str) -> dict[str, Any]:
    held: list[dict[str, Any]] = [
        {"@id": contents.ENTRIES, "@type": "Dataset", "name": f"all {manifest.entries} entries, with their signatures"},
        {"@id": contents.SUMS, "@type": "File", "name": "the SHA-256 of every file outside the ledger"},
        *[{"@id": contents.SIGNATURE, "@type": "File", "name": "the lab's signature of those sums"}] * manifest.signed,
        *map(_file, parts),
    ]
    absent = [
        {"@id": f"#left-out-{sha256}", "@type": "CreativeWork", "name": gone.what, "sha256": sha256}
        | {"description": f"Left out: {gone.why}."}
        for sha256, gone in manifest.left_out.items()
    ]
    terms = {"@id": licence if "://" in licence else "#licence", "@type": "CreativeWork", "name": licence}
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": f"The record of the lab {manifest.lab[:12]}",
        "description": f"Every protocol, run, verdict and refusal of a prereg-lab lab, up to the head {manifest.head}.",
        "identifier": manifest.head,
        "datePublished": time[:10],
        "license": {"@id": terms["@id"]},
        "hasPart": [{"@id": entity["@id"]} for entity in held],
        **({"mentions": [{"@id": entity["@id"]} for entity in absent]} if absent else {}),
    }
    about = {"@id": METADATA, "@type": "CreativeWork", "conformsTo": {"@id": _STANDARD}, "about": {"@id": "./"}}
    return {"@context": [f"{_STANDARD}/context", {"sha256": _SHA256}], "@graph": [about, root, terms, *held, *absent]}


def readme(guide: str, manifest: Manifest) -> str:
    rows = [(sha, gone.what, gone.why, "yes" if gone.redacted else "no") for sha, gone in manifest.left_out.items()]
    table = markdown([Table(("SHA-256", "file", "why", "redacted copy"), rows)]) if rows else "Nothing.\n"
    notice = "" if manifest.signed else f"\n\n{UNSIGNED}"
    return guide.format(lab=manifest.lab, head=manifest.head, entries=manifest.entries, notice=notice) + table


def _file(part: ListedFile) -> dict[str, Any]:
    return {
        "@id": part.name,
        "@type": "File",
        "name": part.what,
        "encodingFormat": _FORMATS.get(part.name.rpartition(".")[2], "application/octet-stream"),
        "contentSize": str(part.size),
        "sha256": part.sha256,
    }
