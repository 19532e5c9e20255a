"""What an author may write: the schemas, and each instrument's options."""

import inspect
from typing import Any

from instruments import Column, InputError, Instrument, Outputs, Role, Table, Traits
from lab.registration import catalogue
from lab.registration.compiler import roles_of
from lab.schema.claim import Claim
from lab.schema.draft import Draft
from lab.schema.value import Value
from lab.store.errors import public


class InstrumentView(Value):
    name: str
    summary: str
    behaviour_version: int | None
    traits: Traits
    roles: dict[str, str]
    options: dict[str, Any]  # JSON Schema.
    metrics: list[str]  # With default options. One with an interval has `.low` and `.high` too.
    tables: dict[str, tuple[str, ...] | None]


def schema_of(document: str) -> dict[str, Any]:
    return (Claim if document == "claim" else Draft).model_json_schema()


def summaries() -> dict[str, str]:
    found = {}
    for name in catalogue.names():
        try:
            found[name] = _summary(catalogue.find(name))
        except InputError as error:
            found[name] = error.message
    return found


def _summary(kind: type) -> str:
    return " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())


@public
def instrument(name: str) -> InstrumentView:
    kind = catalogue.find(name)
    yields = _default_outputs(kind)
    return InstrumentView(
        name=name,
        summary=_summary(kind),
        behaviour_version=catalogue.version_of(kind),
        traits=kind.traits,
        roles=roles_of(kind),
        options=kind.model_json_schema(),
        metrics=[metric + " (.low, .high)" * spec.interval for metric, spec in yields.metrics.items()],
        tables={table: spec.columns for table, spec in yields.tables.items()},
    )


def _default_outputs(kind: type[Instrument]) -> Outputs:
    """What it yields when given blank inputs. An instrument that needs more than that to tell declares nothing here."""
    blank = Table(keys=("KEY",), columns=())
    blanks: dict[Any, Any] = {Table: blank, Table | None: blank, Column: Column(table=blank, name="COLUMN")}
    rows = next((name for name, field in kind.model_fields.items() if Role.ROWS in field.metadata), None)
    given = {
        name: blanks.get(field.annotation, ())
        for name, field in kind.model_fields.items()
        if field.is_required() or name == rows
    }
    try:
        return kind.model_construct(**given).outputs()
    except Exception:
        return Outputs()
