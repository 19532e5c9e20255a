"""Finds a cell's twins and kin, through lists kept by key, so that the search does not grow with the ledger."""

from collections.abc import Iterable, Iterator

from lab.advisor.records import CellRecord, Profile
from lab.advisor.state import State

KIN, FAILURES = "kin", "failures"


def keys_of(profile: Profile) -> list[str]:
    """Where a cell is listed among its kin."""
    lists = profile.lists_of(profile.rows)
    return [*profile.kin_keys, *(f"{scope} {rows}" for scope in profile.row_scopes for rows in lists)]


def twin_keys_of(profile: Profile, lists: Iterable[str]) -> list[str]:
    return [f"twins {profile.method} {' '.join(profile.models)} {one}" for one in lists or [""]]


def sharing_rows(state: State, profile: Profile, rows: Iterable[str]) -> list[str]:
    """The lists on record that have more than a stray row in common with any of these, themselves included."""
    return list(dict.fromkeys(other for one in profile.lists_of(rows) for other in state.listed(f"near {one}")))


def near_any_rows(state: State, profile: Profile) -> list[str]:
    """Rows that another cell was judged on count, whatever this one calls them."""
    return sharing_rows(state, profile, (*profile.rows, *profile.other_rows))


def twins(state: State, cell: CellRecord) -> Iterator[CellRecord]:
    return _others(state, cell, twin_keys_of(cell.profile, sharing_rows(state, cell.profile, cell.profile.rows)))


def kin(state: State, cell: CellRecord, among: str = KIN) -> Iterator[CellRecord]:
    """Its kin in other protocols: all, or those that are `FAILURES`."""
    others = _others(state, cell, (f"{among} {key}" for key in _reach(state, cell.profile)))
    return (other for other in others if not _of_other_systems(cell, other))


def are_kin(state: State, one: CellRecord, other: CellRecord) -> bool:
    return bool(_shared_keys(state, one, other)) and not _of_other_systems(one, other)


def what_is_shared(state: State, cell: CellRecord, other: CellRecord) -> str:
    key = _shared_keys(state, cell, other)[0]
    first, _, rest = key.partition(" ")
    if first == "file":
        pins = (pin for pin in state.plan(cell.protocol).inputs.values() if pin.kind == "code")
        name = next((name for pin in pins for name, sha256 in pin.files.items() if sha256 == rest), None)
        return f"both run {name or 'the same program'}"
    if key in cell.profile.kin_keys:
        return f"both gate `{first}` {'on the same model' if rest.startswith('on ') else 'by the same method'}"
    return "they share rows" if first == "program" else f"both gate `{first}`, and they share rows"


def _shared_keys(state: State, one: CellRecord, other: CellRecord) -> list[str]:
    keys = set(keys_of(other.profile))
    return [key for key in _reach(state, one.profile) if key in keys]


def _of_other_systems(cell: CellRecord, other: CellRecord) -> bool:
    own, theirs = set(cell.profile.models), other.profile.models
    return cell.rules >= 3 and bool(own and theirs) and own.isdisjoint(theirs)


def _reach(state: State, profile: Profile) -> list[str]:
    near = near_any_rows(state, profile)
    return [*profile.kin_keys, *(f"{scope} {rows}" for scope in profile.row_scopes for rows in near)]


def _others(state: State, cell: CellRecord, lists: Iterable[str]) -> Iterator[CellRecord]:
    paths = dict.fromkeys(path for name in lists for path in state.listed(name))
    return (state.cell(path) for path in paths if not path.startswith(f"{cell.protocol}/"))
