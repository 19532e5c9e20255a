"""Finds instruments by entry point, and pins them."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from instruments import InputError, Instrument
from instruments.data.identity import hash_bytes
from instruments.errors import suggest
from lab.schema.value import digest

if TYPE_CHECKING:  # Every worker loads this module, and needs neither.
    from lab.schema.events import Pins
    from lab.schema.plan import InstrumentPin

GROUP = "prereg_lab.instruments"


@cache
def _entry_points() -> EntryPoints:
    return entry_points(group=GROUP)


def names() -> list[str]:
    return sorted(_entry_points().names)


def find(name: str) -> type[Instrument]:
    """Only the named instrument is imported, so a broken one harms no other."""
    points = [point for point in _entry_points() if point.name == name]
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
        found.model_rebuild()
        options = (field.alias or key for key, field in found.model_fields.items())
        if type(version_of(found)) not in (int, type(None)) or found.traits.variant not in (None, *options):
            raise TypeError("`behaviour_version` must be a whole number, and `traits.variant` one of its options")
    except (Exception, SystemExit) as error:
        message = f"The instrument `{name}` does not load: {error!r}."
        raise InputError(message, "Mend or reinstall its package.", option="use") from error
    return found  # type: ignore[no-any-return]


def installed(names: Iterable[str]) -> dict[str, type[Instrument]]:
    """Those of them that load."""
    found = {}
    for name in names:
        with suppress(InputError):
            found[name] = find(name)
    return found


def is_built_in(instrument: type[Instrument]) -> bool:
    return instrument.__module__.startswith("instruments.")


def version_of(instrument: type[Instrument]) -> int | None:
    """A subclass computes something else than its base, so it does not inherit a version."""
    return vars(instrument).get("behaviour_version")


def has_new_intervals(instrument: type[Instrument], pinned: InstrumentPin) -> bool:
    """Whether it has revised its intervals since that pin. A pin by source dates from before it had a version."""
    revised = vars(instrument).get("intervals_version")
    return isinstance(revised, int) and (isinstance(pinned, str) or pinned < revised)


def pin(instrument: type[Instrument]) -> InstrumentPin:
    return source_hash(instrument) if (version := version_of(instrument)) is None else version


def found_pins(names: Iterable[str]) -> Pins:
    return {f"instrument {name}": pin(instrument) for name, instrument in installed(names).items()}


def source_hashes(names: Iterable[str]) -> dict[str, str]:
    return {name: source_hash(instrument) for name, instrument in installed(names).items()}


def source_hash(instrument: type[Instrument]) -> str:
    """Of its source as it is on disk now."""
    return digest({name: hash_bytes(file) for name, file in source_files(instrument).items()})


def source_files(instrument: type[Instrument]) -> dict[str, Path]:
    """The defining package and `also_pinned`. With a version the hash binds nothing, so it takes the top package."""
    own = find_spec(instrument.__module__)
    assert own
    package = own.parent or own.name if version_of(instrument) is None else own.name.partition(".")[0]
    files: dict[str, Path] = {}
    for module in (package, *instrument.also_pinned):
        spec = find_spec(module)
        assert spec
        for folder in map(Path, spec.submodule_search_locations or ()):
            files |= {f"{module}/{file.relative_to(folder)}": file for file in folder.rglob("*.py")}
        if spec.origin and not spec.submodule_search_locations:
            files[f"{module}/{Path(spec.origin).name}"] = Path(spec.origin)
    return files
