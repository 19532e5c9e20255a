"""Option types that the statistics share, and the checks that need only a table's declared shape."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from instruments import Data, Table
from instruments.data import find_column, find_root
from instruments.errors import InputError, suggest

BOUNDS = ("above", "below", "at_least", "at_most")
TESTS = (*BOUNDS, "not", "exactly", "missing")
_REPEAT = re.compile(r"seed|run|rep|trial|epoch|sample|attempt|fold|rater|judge|annotator", re.IGNORECASE)

Scalar = bool | int | float | str


class Unusable(Exception):
    """These rows cannot support the statistic. Every metric of the step becomes invalid, with this as its reason."""


def as_list(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) <= sys.float_info.max)


def _valid_filter(where: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for column, condition in where.items():
        tests = condition if isinstance(condition, dict) else {"not": condition}  # Both take a value or a list.
        if not tests:
            raise ValueError(f"the condition on {column!r} is empty; give a value, a list, or one of {TESTS}")
        for test, operand in tests.items():
            if test not in TESTS:
                raise ValueError(f"{test!r} is no test of a column. {suggest(test, TESTS)}")
            if test in BOUNDS and (isinstance(operand, str | bool) or not _is_scalar(operand)):
                raise ValueError(f"`{test}` on {column!r} takes a number")
            if test == "missing" and not isinstance(operand, bool):
                raise ValueError(f"`missing` on {column!r} takes true or false")
            if not (as_list(operand) and all(map(_is_scalar, as_list(operand)))):
                raise ValueError(f"the condition on {column!r} takes a value or a list of values")
    return where


def _distinct(values: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is given twice")
    return values


def _kinds(written: object) -> Sequence[object]:
    kinds = [as_list(kind) for kind in as_list(written)]
    if not all(kind and all(isinstance(name, str) for name in kind) for kind in kinds):
        raise ValueError("expected a column or a list of them, as in [id, seed] or [[task, id], seed]")
    _distinct(tuple(str(name) for kind in kinds for name in kind))
    return [kind[0] if len(kind) == 1 else kind for kind in kinds]


Where = Annotated[dict[str, JsonValue], AfterValidator(_valid_filter)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str]), AfterValidator(_distinct)
]
# Each item is a kind of unit, and a list among them names one kind by several columns.
Clusters = Annotated[
    tuple[str | Names, ...],
    BeforeValidator(_kinds, json_schema_input_type=str | list[str | list[str]]),
]
Levels = Annotated[tuple[Scalar, ...], Field(min_length=2, max_length=2), AfterValidator(_distinct)]


def require_columns(tables: Sequence[Table], **names_by_option: Iterable[str]) -> None:
    """Refuses a name that none of the tables has, where they all declare their columns."""
    if any(table.columns is None for table in tables):
        return
    known = [column for table in tables for column in (*table.keys, *(table.columns or ()))]
    may_nest = any(table.by_program or isinstance(table, Data) for table in tables)
    for option, names in names_by_option.items():
        for name in names:
            if find_column(name, dict.fromkeys(known)) is None and not (may_nest and find_root(name, known)):
                raise no_such_column(name, " or ".join(dict.fromkeys(t.ref for t in tables)), known, option)


def require_values(tables: Sequence[Table], column: str, wanted: object, option: str) -> None:
    """Refuses a word that no cell has, where the column is a `for_each` variable."""
    known = [cell.get(column) for table in tables for cell in table.cells or [{}]]
    if not all(isinstance(one, str) for one in known):
        return
    words = [str(one).strip().lstrip("$") for one in known]
    for value in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if isinstance(value, str) and value.strip().lstrip("$") not in words:
            raise InputError(f"No cell has `{value}` as its `{column}`.", suggest(value, words), option=option)


def no_such_column(name: str, ref: str, known: Iterable[object], option: str | None = None) -> InputError:
    return InputError(
        f"There is no column `{name}` in {ref or 'the table'}.", suggest(name, map(str, known)), option=option
    )


def free_keys(keys: Iterable[str], where: Where, besides: Collection[str | None] = ()) -> tuple[str, ...]:
    """The keys that still vary once the filter has run."""
    wanted = {name: test.get("exactly", ()) if isinstance(test, dict) else test for name, test in where.items()}
    fixed = (name for name, allowed in wanted.items() if len(as_list(allowed)) == 1)
    keys = tuple(keys)
    settled = {find_column(name, keys) for name in (*fixed, *besides) if name}
    return tuple(key for key in keys if key not in settled)


def columns_in(cluster: Clusters) -> Names:
    return tuple(str(name) for kind in cluster for name in as_list(kind))


def unit_kinds(cluster: Clusters, keys: Names, where: Where) -> tuple[Names, ...]:
    """The columns that name each kind of unit, given the keys that vary. With no columns, each row is a unit."""
    if cluster:
        kinds = tuple(columns_in((kind,)) for kind in cluster)
        return tuple(kind for kind in kinds if free_keys(kind, where)) or kinds[:1]
    if "document" in keys:
        return (("document",),)
    if len(keys) > 1:
        listed = ", ".join(keys)
        raise InputError(
            f"Rows vary in {' and '.join(keys)}, so it is unclear which of them are independent.",
            f"Name the unit that was sampled, as in `cluster: {keys[-1]}`, or fix the other keys with `where`. "
            f"If each was sampled, as seeds and items are, write `cluster: [{listed}]`. "
            f"If every row is independent, write `cluster: [[{listed}]]`.",
            option="cluster",
        )
    return (keys,)


def doubts_about_units(cluster: Clusters, kinds: tuple[Names, ...], table: Table) -> list[str]:
    """The lab cannot know which column of a program's table, if any, names an item that every seed met."""
    names = columns_in(kinds)
    is_flat = len(kinds) > 1 and all(isinstance(kind, str) for kind in cluster)
    if is_flat and not any(name in table.variables or _REPEAT.search(name) for name in names):
        crossed = " and ".join(f"`{name}`" for name in names)
        return [
            f"{crossed} are taken as kinds of unit that were each sampled, as seeds and items are. "
            f"If they only name one unit together, write `cluster: [[{', '.join(names)}]]`."
        ]
    if cluster or kinds != (("seed",),) or not table.by_program:
        return []
    return ["Its interval is over seeds alone. If they all ran on the same items, write `cluster: [ITEM, seed]`."]


def in_words(cluster: Clusters, where: Where) -> str:
    """What follows a quantity's name, if its interval is over several kinds of unit."""
    kinds = unit_kinds(cluster, (), where)
    across = " and ".join(f"`{', '.join(kind)}`" for kind in kinds)
    return f" (across {across})" * (len(kinds) > 1)


def join_columns(x: Table, y: Table, named: Names, where: Where, option: str) -> tuple[str, ...]:
    """The columns that pair a row of one table with a row of another. One table needs none."""
    for table in (x, y):
        require_columns([table], **{option: named})
    if named or x == y:
        return named
    shared = tuple(key for key in x.keys if key in y.keys)
    if not shared:
        message = f"{x.ref} and {y.ref} share no key, and rows are never joined by their order."
        raise InputError(message, f"Name the columns that identify a row in both, as in `{option}: id`.", option=option)
    if extra := free_keys((*x.keys, *y.keys), where, besides=shared):
        message = f"Only one of {x.ref} and {y.ref} has the key {extra[0]!r}, so their rows do not pair one to one."
        raise InputError(message, f"Choose one value of it, as in `where: {{{extra[0]}: ...}}`.", option="where")
    return shared
