"""Views, cut down for a context window. Whatever is left out for its size is counted where it stood."""

import json
from collections import Counter
from itertools import islice
from typing import Any

from pydantic import BaseModel

from lab.queries.budget import QuestionView, TryView
from lab.queries.front_page import FrontPage
from lab.queries.holdouts import PartView, SealedView
from lab.queries.status import CellStatus, CheckView, MetricView, ProtocolStatus

MAX_CHARACTERS = 20_000
TEXT_CHARACTERS = 8000
CELLS_PER_PAGE = 20


def as_text(answer: Any) -> str:
    most = 256
    text = json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
    while len(text) > MAX_CHARACTERS and most:
        text = json.dumps(_shortened(answer, most), ensure_ascii=False, separators=(",", ":"))
        most //= 2
    return text.encode(errors="replace").decode()[:MAX_CHARACTERS]


def fits(answer: Any) -> bool:
    return len(json.dumps(answer, ensure_ascii=False)) <= MAX_CHARACTERS


def paged(page: dict[str, Any], stop: int, total: int) -> dict[str, Any]:
    return page | ({"next_offset": stop} if stop < total else {})


def text_page(text: str, offset: int) -> dict[str, Any]:
    part = text[offset : offset + TEXT_CHARACTERS]
    while not fits({"text": part, "next_offset": len(text)}):  # Escapes can make it six times as long.
        part = part[: len(part) // 2]
    return paged({"text": part}, offset + len(part), len(text))


def brief(view: Any) -> Any:
    """As JSON, without the fields that are empty."""
    match view:
        case CheckView():
            measured = "" if view.value is None else f" ({view.value!r})"
            bar = f"{view.comparison} {view.bar:.15g}"
            return f"{view.role} {view.metric} {bar}: {view.outcome}{measured}"
        case TryView() | SealedView() | QuestionView() | PartView():
            return view.wording
        case MetricView(low=None, reason=None):
            return view.value
        case CellStatus():
            return _filled({name: value for name, value in view if name not in ("logs", "entry")})
        case BaseModel():
            fields = type(view).model_fields
            return _filled({fields[name].alias or name: value for name, value in view})
        case dict():
            return {name: brief(value) for name, value in view.items()}
        case list() | tuple():
            return [brief(item) for item in view]
    return view


def protocol(status: ProtocolStatus, offset: int = 0) -> dict[str, Any]:
    page = status.cells[offset : offset + CELLS_PER_PAGE]
    return _filled(
        {
            **{name: value for name, value in status if name != "hypothesis"},
            "phases": {
                name: _filled({**dict(phase), "cells": Counter(cell.state for cell in phase.cells.values())})
                for name, phase in status.phases.items()
            },
            "attempts": [f"{attempt.outcome} {attempt.cause}".strip() for attempt in status.attempts],
            "spent": status.spent if status.attempts else None,
            "unreported": len(status.unreported) or None,
            "cells": page,
            "next_offset": offset + len(page) if offset + len(page) < len(status.cells) else None,
        }
    )


def front_page(page: FrontPage) -> dict[str, Any]:
    latest = {
        name: {view.id: f"{view.state}: {view.title}" for view in views}
        for name, views in (("protocols", page.protocols), ("claims", page.claims))
    }
    names = {"holdouts": [view.wording for view in page.holdouts], "reviewers": list(page.reviewers.values())}
    return _filled({**dict(page), **latest, **names})


def arguments(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's JSON Schema, which a model reads at every turn. It leaves out null, and empty defaults."""

    def plain(option: dict[str, Any]) -> dict[str, Any]:
        if option.get("anyOf", ())[1:] == [{"type": "null"}]:
            option = option["anyOf"][0] | {key: item for key, item in option.items() if key != "anyOf"}
        return {key: item for key, item in option.items() if key not in ("default", "minimum") or item}

    schema = dict(untitled(schema))
    return schema | {"properties": {name: plain(option) for name, option in schema["properties"].items()}}


def untitled(schema: Any) -> Any:
    """A JSON Schema without the titles that only repeat each key."""
    if isinstance(schema, list):
        return [untitled(item) for item in schema]
    if isinstance(schema, dict):
        return {key: untitled(item) for key, item in schema.items() if key != "title" or not isinstance(item, str)}
    return schema


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    values = {name: brief(value) for name, value in fields.items()}
    return {name: value for name, value in values.items() if value is not False and value not in (None, "", [], {})}


def _shortened(value: Any, most: int) -> Any:
    """Long lists and tables of names keep their first `most` items, and texts as many lines' worth."""
    match value:
        case str() if len(value) > 200 * most:
            return f"{value[: 200 * most]}[{len(value) - 200 * most:,} more characters]"
        case list():
            rest = [f"[{len(value) - most:,} more]"] * (len(value) > most)
            return [*(_shortened(item, most) for item in value[:most]), *rest]
        case dict():
            room = max(most, 32)  # More than any view has fields.
            kept = {name: _shortened(item, most) for name, item in islice(value.items(), room)}
            return kept | ({"[more]": len(value) - room} if len(value) > room else {})
    return value
