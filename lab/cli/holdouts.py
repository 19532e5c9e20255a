"""Commands for holdouts."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lab.cli.committing import Reason
from lab.cli.reviewing import Key
from lab.cli.shell import File, Shell, command
from lab.queries.numbers import with_interval
from lab.render.page import Page

if TYPE_CHECKING:
    from lab.audit.peeking import SealedTryView
    from lab.queries.holdouts import HoldoutView

keeps = command("Holdouts")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@keeps
def seal(
    shell: Shell,
    name: Name,
    file: File,
    id: Annotated[str | None, typer.Option(metavar="COLUMN", help="It names each row. Default: `id`.")] = None,
    labels: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN[,COLUMN]", help="What programs must not see.")
    ] = None,
    no_labels: Annotated[bool, typer.Option("--no-labels", help="Programs may see every column.")] = False,
    cluster: Annotated[str | None, typer.Option(metavar="COLUMN", help="The unit, if rows share a source.")] = None,
    parts: Annotated[int, typer.Option(metavar="N", help="Each is used until its first pass or last try.")] = 2,
    tries: Annotated[int, typer.Option(metavar="N", help="For each part.")] = 5,
    sample: Annotated[int, typer.Option(metavar="N", help="Rows to publish, with their labels.")] = 20,
    scorer: Annotated[Path | None, typer.Option(metavar="FILE", help="A scorer for `score`. It is public.")] = None,
    key: Key = None,
) -> None:
    """Give the lab test data that no author will see."""
    columns = [one.strip() for given in labels or () for one in given.split(",") if one.strip()]
    view = shell.lab.seal(
        name,
        file,
        id=id,
        labels=columns if columns or no_labels else None,
        cluster=cluster,
        parts=parts,
        tries=tries,
        sample=sample,
        scorer=scorer,
        key=key,
    )

    def draw(page: Page, view: HoldoutView) -> None:
        _draw(page, [view])
        page.say(
            f"Keep {file} where no author can read it. A protocol names it as `{{holdout: {name}}}`.", style="cyan"
        )

    shell.show(view, draw)


@keeps
def holdouts(
    shell: Shell,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    sample: Annotated[Path | None, typer.Option(metavar="FILE", help="Write its published sample there.")] = None,
) -> None:
    """List each holdout's columns, sizes, level and tries left. With NAME, also show its sample."""
    views = shell.lab.holdouts(name, sample=sample)
    shell.show(views, (lambda page, _: page.say(f"Wrote the sample to {sample}.")) if sample else _draw)


@keeps
def peek(
    shell: Shell,
    name: Name,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the tries' tables and files there.")] = None,
    reason: Reason = "",
    key: Key = None,
) -> None:
    """Show a reviewer the sealed results of a holdout's tries. The look is recorded, and later claims mention it."""
    shell.show(shell.lab.peek(name, reason, out=out, key=key), _draw_tries)


@keeps
def unseal(shell: Shell, name: Name, reason: Reason = "", key: Key = None) -> None:
    """End a holdout, and put its rows on record, so that a bundle holds them."""
    shell.show(shell.lab.unseal(name, reason, key=key), lambda page, view: _draw(page, [view]))


def _draw(page: Page, views: list[HoldoutView]) -> None:
    if not views:
        page.say("This lab has no holdout. A reviewer makes one with `lab seal NAME FILE --labels COLUMN`.")
    for view in views:
        page.say(view.wording, style="bold")
        for line in view.details:
            page.say(line, 2)
        for row in view.sample:
            page.say(json.dumps(row, ensure_ascii=False), 4, "dim")


def _draw_tries(page: Page, views: list[SealedTryView]) -> None:
    page.say("Tell no author any of this." if views else "No try has finished.", style="yellow")
    for view in views:
        page.heading(f"{view.cell}: {view.state}, in {view.seconds:.1f} s")
        for ground in view.grounds:
            page.say(ground, 2, "red")
        for name, one in view.metrics.items():
            page.say(f"{name} = {one.reason if one.value is None else with_interval(one.value, one.low, one.high)}", 2)
        for step, log in view.logs.items():
            page.say(f"The log of {step}:", 2, "dim")
            page.verbatim(log)
