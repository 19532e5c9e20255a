"""Writes a page, in place of an earlier page but of nothing else."""

from pathlib import Path

from lab.schema.errors import BadInput, EnvironmentFailed
from ledger.files import draft, publish

OPENING = b"<!doctype html>\n<!-- Made by prereg-lab. -->"


def destination(name: Path) -> Path:
    path = name.expanduser().resolve()
    if path.exists() and not _is_a_page(path):
        raise BadInput(f"{name} exists, and is not a page that the lab made.", "Give `--out` the name of a new file.")
    return path


def save(page: str, path: Path) -> None:
    try:
        with draft(path.parent, 0o666) as file:
            file.write(page.encode())
            publish(file, path)
    except OSError as error:
        raise EnvironmentFailed(f"{path} cannot be written: {error.strerror}.", "Give `--out` another.") from error


def _is_a_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) in (OPENING, b"")
