"""The command that tries a draft out."""

from pathlib import Path
from typing import Annotated

import typer

from lab.cli.progress import watching
from lab.cli.rehearsal_output import draw
from lab.cli.shell import GATE_NOT_PASSED, File, Shell, command
from lab.schema.errors import BadInput


@command("Write")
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
    """Try a draft on stand-in rows or simulated tables, for crashes, power and cost. Record nothing."""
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
