"""Finds instruments by entry point, and pins their source."""

import hashlib
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from instruments import InputError, Instrument
from instruments.errors import suggest
from lab.schema.value import digest

GROUP = "prereg_lab.instruments"


@cache
def _entry_points() -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        found.setdefault(point.name, []).append(point)
    return found


def names() -> list[str]:
    return sorted(_entry_points())


def find(name: str) -> type[Instrument]:
    """Only the named instrument is imported, so a broken one harms no other."""
    points = _entry_points().get(name, [])
    if not points:
        raise InputError(f"No instrument is called `{name}`.", suggest(name, names()), option="use")
    if len({point.value for point in points}) > 1:
        owners = " and ".join(point.value for point in points)
        raise InputError(f"Both {owners} are called `{name}`.", "Uninstall one of them.", option="use")
    try:
        with redirect_stdout(sys.stderr):  # A greeting would spoil the JSON on stdout.
            found = points[0].load()
        if not issubclass(found, Instrument):
            raise TypeError(f"{points[0].value} is not an Instrument")
    except (Exception, SystemExit) as error:
        message = f"The instrument `{name}` does not load: {error!r}."
        raise InputError(message, "Mend or reinstall its package.", option="use") from error
    return found  # type: ignore[no-any-return]


def source_pin(instrument: type[Instrument]) -> str:
    """The SHA-256 of the source, as it is on disk now, of the defining package and of `also_pinned`."""
    home = find_spec(instrument.__module__)
    assert home
    hashes = {}
    for module in (home.parent or home.name, *instrument.also_pinned):
        spec = find_spec(module)
        assert spec and spec.origin
        origin = Path(spec.origin)
        for file in origin.parent.rglob("*.py") if spec.submodule_search_locations else [origin]:
            hashes[f"{module}/{file.relative_to(origin.parent)}"] = hashlib.sha256(file.read_bytes()).hexdigest()
    return digest(hashes)
