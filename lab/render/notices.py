"""The answers of the other commands, for a terminal."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from lab.queries.numbers import count
from lab.render import terminal
from lab.render.page import Page

if TYPE_CHECKING:
    from lab.queries.activity import Activity
    from lab.queries.diff import Diff
    from lab.queries.log import LogEntry
    from lab.queries.reference import InstrumentView
    from lab.queries.registration import Checked, Shown

BAR_WIDTH = 20


def checked(page: Page, view: Checked, command: str) -> None:
    page.say(f"{view.id} can be registered. Nothing has been recorded.", style="bold green")
    _plan(page, view.replace(next=[f"`{command}`", *(view.next if view.awaiting else ())]))


def registered(page: Page, view: Checked) -> None:
    page.say(f"Registered {view.id} with the hash", style="bold green")
    page.verbatim(view.hash, 2)
    _plan(page, view)


def _plan(page: Page, view: Checked) -> None:
    for amendment in view.amendments:
        page.gap()
        diff(page, amendment)
    page.gap()
    for doubt in view.advice:
        page.say(f"Advice: {doubt}", style="yellow")
    page.gap()
    terminal.protocol_body(page, view, brief=True)


def diff(page: Page, view: Diff) -> None:
    page.say(f"From {view.old} to {view.new}: {count(len(view.changes), 'change')}", style="bold")
    for change in view.changes:
        old, new = (_brief(value) for value in (change.old, change.new))
        page.say(
            f"{change.kind:9} {change.where}: {old} -> {new}", 2, "yellow" * (change.kind in ("bar", "method")), 10
        )
    for text in view.code.values():
        page.gap()
        for line in text.splitlines():
            page.verbatim(line, 2, {"+": "green", "-": "red"}.get(line[:1], ""))


def _brief(value: Any) -> str:
    return "(none)" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def shown(page: Page, view: Shown) -> None:
    page.say(f"{view.id}, registered by {view.actor} at {view.time[:19]}Z (entry {view.entry})", style="bold")
    page.verbatim(f"hash: {view.hash}")
    page.gap()
    _tree(page, view.protocol | {"traits": None}, 0)
    for place, attempt in enumerate(view.attempts, 1):
        machine = attempt.environment
        page.heading(f"Attempt {place}: {attempt.outcome}, started {attempt.time[:19]}Z (entry {attempt.entry})")
        hardware = ", ".join((f"{machine['cores']} cores of {machine['processor']}", *machine["gpus"]))
        page.say(f"{attempt.cause} {machine['python']} on {machine['system']}; {hardware}.".strip(), 2, hang=0)
        packages = count(len(machine["packages"]), "package")
        page.say(f"{packages}, which --json lists with the instruments' source hashes.", 2)
        for used in machine.get("interpreters", ()):
            page.say(f"{used['step']} runs on {used['python']}, with {count(len(used['packages']), 'package')}.", 2)


def _reading_order(key: str) -> tuple[int, str]:
    first = ("id", "name", "use", "metric", "title", "hypothesis", "kind", "seed", "budget", "after", "inputs", "needs")
    return (first.index(key) if key in first else len(first)), key


def _tree(page: Page, value: dict[str, Any], indent: int) -> None:
    derived = ("roles", "same_as") if value.keys() >= {"use", "options", "roles", "same_as"} else ()
    for key in sorted(value, key=_reading_order):
        item = value[key]
        if item is None or item in ([], {}, "") or key in derived:
            continue
        if isinstance(item, dict):
            if any(part is not None for part in item.values()):
                page.say(f"{key}:", indent)
                _tree(page, item, indent + 2)
        elif isinstance(item, list) and all(isinstance(one, dict) for one in item):
            page.say(f"{key}:", indent)
            for one in item:
                first = len(page.lines)
                _tree(page, one, indent + 2)
                page.lines[first] = (" " * indent + "- " + page.lines[first][0].lstrip(), "")
        else:
            page.say(f"{key}: {_brief(item)}", indent)


def logs(page: Page, view: Shown) -> None:
    for name, text in view.logs.items():
        page.heading(name)
        page.verbatim(text, 2)
    if not view.logs:
        page.say(f"No step of {view.id} has printed anything.")


def log(page: Page, entries: list[LogEntry]) -> None:
    width = len(str(entries[-1].seq)) if entries else 0
    for entry in entries:
        when = entry.time[:16].replace("T", " ")
        style = "red" * (entry.kind == "refused")
        page.say(f"{entry.seq:{width}} {when} {entry.kind.replace('_', ' ')} {entry.summary}", 0, style, width + 18)


def activity(page: Page, running: list[Activity]) -> None:
    for one in running:
        bar = "#" * (BAR_WIDTH * one.cells_ended // one.cells)
        now = f"; now {one.step}" * bool(one.step) + f", {count(one.shards_done, 'shard')} done" * bool(one.shards_done)
        page.say(
            f"{one.protocol} [{bar:.<{BAR_WIDTH}}] {one.cells_ended} of {count(one.cells, 'cell')}{now}", 0, "bold"
        )
    if not running:
        page.say("Waiting for a run to start. Ctrl-C stops watching.", style="bold")


def instrument(page: Page, view: InstrumentView) -> None:
    page.say(f"{view.name}: {view.summary}", style="bold")
    for option, schema in view.options["properties"].items():
        choices = [choice for form in schema.get("anyOf", [schema]) for choice in form.get("enum", [])]
        facts = [
            "required"
            if option in view.options.get("required", [])
            else f"default {json.dumps(schema.get('default'))}",
            *[" | ".join(map(str, choices))] * bool(choices),
            f"role: {view.roles[option]}" if option in view.roles else "",
        ]
        page.say(f"{option} ({'; '.join(filter(None, facts))})", 2, "cyan")
        page.say(schema.get("description", ""), 4, hang=0)
    if view.metrics:
        page.say(f"Metrics, with default options: {', '.join(view.metrics)}", style="bold")
    for table, columns in view.tables.items():
        page.say(f"Table {table}: {', '.join(columns or ['its columns follow from the inputs'])}", style="bold")
