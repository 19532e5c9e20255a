"""Commands for exploring, with no protocol to write."""

from typing import Annotated

import typer

from lab.cli.progress import watching
from lab.cli.shell import GATE_NOT_PASSED, Highest, Lowest, Shell, command
from lab.render import leaderboard as draw
from lab.render.page import Page
from lab.schema.errors import BadInput

explores = command("Explore")

ROWS_SHOWN, LOG_LINES = 30, 15


@explores
def try_(
    shell: Shell,
    line: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    series: Annotated[str, typer.Option(metavar="NAME", help="The runs that it is ranked among.")],
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,C",
            help="Run once for each value, put where the command has `{KEY}`, or else added as its other options are: "
            "`KEY=A` or `--KEY A`. Repeatable.",
        ),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Data that git ignores and the command does not name. Repeatable."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable of the environment to keep off the record. Repeatable."),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Queue it, and return at once.")] = False,
) -> int:
    """Run a command in a pinned copy of this folder, on record as exploratory. It reports in metrics.json."""
    swept: dict[str, list[str]] = {}
    for text in sweep or ():
        key, _, values = text.partition("=")
        if not values or key in swept:
            raise BadInput(f"`--sweep {text}` is unclear.", "Write `--sweep KEY=A,B,C`, once for each key.")
        swept[key] = values.split(",")
    if detach:
        job = shell.lab.detach(
            shell.lab.register_try(series, line, sweep=swept, data=data or (), secrets=secret or ()).id
        )
        shell.show(job, lambda page, _: page.say(f"{job.protocol} is in the queue. See `lab leaderboard {series}`."))
        return 0
    with watching() as watcher:
        tried = shell.lab.try_(series, line, sweep=swept, data=data or (), secrets=secret or (), watcher=watcher)

    def with_log(page: Page, _: object) -> None:
        draw.tried(page, tried)
        if tried.state != "done":
            crashed = (cell for cell in shell.lab.status(tried.id).cells if cell.state == "invalid")  # type: ignore[union-attr]
            if log := next((log for cell in crashed for log in cell.logs.values()), None):
                page.say(f"The end of its output, all of which `lab show {tried.id} --logs` has:")
                lines = shell.lab.blobs.read(log).decode(errors="replace").splitlines()
                page.verbatim("\n".join(lines[-LOG_LINES:]), 2)
            added = (key for key in swept if key[0] not in "-+" and not any(f"{{{key}}}" in word for word in line))
            if (key := next(added, None)) and not any(row.metrics for row in tried.board.rows):
                page.say(f"If it takes `{key}` in another form, write that in the command, as in `--{key} {{{key}}}`.")

    shell.show(tried, with_log)
    return 0 if tried.state == "done" else GATE_NOT_PASSED


@explores
def leaderboard(
    shell: Shell, name: Annotated[str, typer.Argument(metavar="NAME")], lowest: Lowest = None, highest: Highest = None
) -> None:
    """Rank the settings of a series, each averaged over its seeds."""
    view = shell.lab.leaderboard(name, lowest=lowest, highest=highest)
    shell.show(view, lambda page, _: draw.leaderboard(page, view, ROWS_SHOWN))
