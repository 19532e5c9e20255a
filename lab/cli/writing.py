"""Commands for writing a protocol."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from lab.cli.progress import watching
from lab.cli.shell import GATE_NOT_PASSED, File, Highest, Lowest, Shell, command
from lab.render import notices
from lab.render.page import Page
from lab.scaffold.launch import Launch, launch
from lab.schema.errors import BadInput

writes = command("Write")


@writes
def init(shell: Shell, folder: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None) -> None:
    """Make a lab, here or in DIR."""
    from lab import Lab
    from lab.scaffold.guide import write_guide
    from lab.store.errors import public

    lab = Lab.init(folder or shell.folder or ".")
    guide, *schemas = public(write_guide)(lab.paths)
    key = lab.journal.ledger.key_file
    connect = launch(lab.root)

    def draw(page: Page, _: object) -> None:
        page.say(f"Made a lab in {lab.root}.")
        page.say("Nothing can be added to it without its signing key, which is kept outside that folder:")
        page.verbatim(str(key), 2)
        page.say("Back the key up now, with `lab key export FILE`.")
        page.say(f"{guide.relative_to(lab.root)} is a guide for agents. An MCP client connects with this command:")
        draw_launch(page, connect)
        page.say("Next: there, write a protocol (`lab new` has templates), then `lab register FILE`.", style="cyan")

    shell.show(
        {
            "root": lab.root,
            "id": lab.journal.ledger.id,
            "key": key,
            "guide": guide,
            "schemas": schemas,
            "mcp": connect.command,
        },
        draw,
    )


def draw_launch(page: Page, connect: Launch) -> None:
    page.verbatim(shlex.join(connect.command), 2)
    if connect.withheld:
        page.say(f"It leaves out {', '.join(connect.withheld)}, which may hold a secret. Have the client pass that on.")


@writes
def new(
    shell: Shell,
    template: Annotated[str | None, typer.Argument(metavar="[TEMPLATE]")] = None,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="ID", help="What a confirmation or a claim is about."),
    ] = None,
    against: Annotated[str | None, typer.Option(metavar="ID", help="The run of `lab try` that it must beat.")] = None,
    lowest: Lowest = None,
    highest: Highest = None,
) -> None:
    """Write a protocol or a claim to start from, or list the templates. `--from` alone confirms a `lab try`."""
    from lab.scaffold.starters import TEMPLATES

    if not (template or source):
        shell.show(TEMPLATES, _draw_pairs)
        return
    files = shell.lab.new(
        template or "confirmation", folder, source=source, against=against, lowest=lowest, highest=highest
    )

    def draw(page: Page, _: object) -> None:
        page.verbatim("\n".join(f"Wrote {file}" for file in files))
        verb = "claim --check" if template == "claim" else "check"
        page.say(f"Next: make it your own, then `lab {verb} {files[0]}`.", style="cyan")

    shell.show({"files": files}, draw)


def _draw_pairs(page: Page, pairs: dict[str, str]) -> None:
    width = max(map(len, pairs)) + 2
    for name, text in pairs.items():
        page.say(f"{name:{width}}{text}", hang=width)


@writes
def schema(_shell: Shell, of: Annotated[Literal["protocol", "claim"], typer.Argument()] = "protocol") -> None:
    """Print the JSON Schema of a protocol or a claim."""
    from lab.queries.reference import schema_of

    print(json.dumps(schema_of(of), indent=2))


@writes
def instruments(shell: Shell, name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the instruments, or the options of one."""
    from lab.queries import reference

    if name is None:
        shell.show(reference.summaries(), _draw_pairs)
    else:
        shell.show(reference.instrument(name), notices.instrument)


@writes
def check(shell: Shell, file: File) -> None:
    """Give the answer that `register` would give, with advice. Record nothing."""
    shell.show(shell.lab.check(file), lambda page, view: notices.checked(page, view, f"lab register {file}"))


@writes
def rehearse(
    shell: Shell,
    file: File,
    rehearsal: Annotated[
        Path | None, typer.Option("--with", metavar="FILE", help="A rehearsal file: stand-ins, and tables to simulate.")
    ] = None,
    stand_in: Annotated[
        list[str] | None, typer.Option(metavar="INPUT=PATH", help="Rows to use in place of an input. Repeatable.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="Simulated trials at the effect, and again at none. Default: 200.")
    ] = None,
) -> int:
    """Try a draft on stand-in rows or simulated tables, for crashes, power and cost. The rows then count as seen."""
    from lab.cli.rehearsal_output import draw

    stand_ins = {}
    for text in stand_in or ():
        name, _, path = text.partition("=")
        if not path or name in stand_ins:
            raise BadInput(f"`--stand-in {text}` is unclear.", "Write `--stand-in INPUT=PATH`, once for each input.")
        stand_ins[name] = path
    with watching() as watcher:
        rehearsed = shell.lab.rehearse(file, rehearsal, stand_ins=stand_ins, trials=trials, watcher=watcher)
    shell.show(rehearsed, draw)
    return GATE_NOT_PASSED if rehearsed.crashed else 0
