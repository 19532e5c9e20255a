"""Commands for looking at the work, and for reviewers."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from lab.cli.committing import Reason
from lab.cli.shell import Id, Shell, command
from lab.render import notices, terminal
from lab.schema.errors import BadInput

reviews = command("Review")

OptionalId = Annotated[str | None, typer.Argument(metavar="[ID]")]
Key = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An enrolled reviewer's SSH key, or its .pub file if ssh-agent holds it."),
]


@reviews
def status(
    shell: Shell,
    subject: OptionalId = None,
    everything: Annotated[bool, typer.Option("--all", help="Every protocol and claim, not only the latest.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Follow a run, or wait for one, until it ends.")] = False,
) -> None:
    """Show what needs a person, then each gate beside what was measured."""
    if watch:
        from lab.cli.watch import follow

        follow(shell.lab, subject)
    shell.show(shell.lab.status(subject, everything=everything), terminal.status)


@reviews
def show(
    shell: Shell, protocol: Id, logs: Annotated[bool, typer.Option("--logs", help="What its steps printed.")] = False
) -> None:
    """Show a protocol as it was hashed, and each attempt to run it."""
    shell.show(shell.lab.show(protocol, logs=logs), notices.logs if logs else notices.shown)


@reviews
def log(
    shell: Shell,
    subject: OptionalId = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=1, metavar="N", help="Only the last N.")] = None,
) -> None:
    """List the ledger's entries, or those about one protocol or claim."""
    shell.show(shell.lab.log(subject, last=last), notices.log)


@reviews
def diff(shell: Shell, old: Id, new: Annotated[str, typer.Argument(metavar="ID|FILE")]) -> None:
    """Show what differs between two protocols: method, bars, rows and code."""
    shell.show(shell.lab.diff(old, new), notices.diff)


Format = Literal["table", "csv", "json", "parquet"]


@reviews
def results(
    shell: Shell,
    protocol: Id,
    table: Annotated[str, typer.Argument(metavar="PHASE.STEP.TABLE")] = "",
    cell: Annotated[str | None, typer.Option(metavar="NAME", help="One cell. By default all are stacked.")] = None,
    form: Annotated[Format, typer.Option("--format", help="`table` shows the two ends of a long one.")] = "table",
) -> None:
    """Print a step's table. Every step with metrics has the table `metrics`."""
    from instruments.data.frames import write_parquet
    from lab.render import tables

    if form == "parquet" and (shell.as_json or sys.stdout.isatty()):
        raise BadInput("Parquet is neither JSON nor text.", "Send it to a file: `--format parquet > FILE`.")
    frame = shell.lab.results(protocol, table, cell=cell, as_written=form in ("table", "csv") and not shell.as_json)
    if shell.as_json or form == "json":
        print(json.dumps(tables.records(frame)))
    elif form == "csv":
        tables.print_csv(frame, sys.stdout)
    elif form == "parquet":
        write_parquet(frame, saved := io.BytesIO())
        sys.stdout.buffer.write(saved.getvalue())
    else:
        shell.show(frame, tables.draw)


@reviews
def approve(
    shell: Shell,
    subject: Id,
    reason: Reason = "",
    key: Key = None,
    follow_up: Annotated[bool, typer.Option("--follow-up", help="Authorise one follow-up of a surprise.")] = False,
    clear_rows: Annotated[
        bool, typer.Option("--clear-rows", help="For an amendment: the crash gave nothing of its rows away.")
    ] = False,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="CHALLENGE", help="Of a claim or, in advance, of a protocol that waits.")
    ] = None,
) -> None:
    """Admit a protocol that waits for a reviewer, or release one that a surprise halted."""
    view = shell.lab.approve(subject, reason, key=key, follow_up=follow_up, clear_rows=clear_rows, waive=waive or ())
    shell.show(view, terminal.status)


@reviews
def reject(shell: Shell, subject: Id, reason: Reason = "", key: Key = None) -> None:
    """End a protocol that waits or is halted, or a claim that is blocked or contested."""
    shell.show(shell.lab.reject(subject, reason, key=key), terminal.status)


@reviews
def question(
    shell: Shell,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    reason: Reason = "",
    key: Key = None,
) -> None:
    """Open a question, with an error budget of its own. Without NAME, list the questions and their next tries."""
    if name is None:
        shell.show(shell.lab.questions(), terminal.questions)
    else:
        shell.show(shell.lab.question(name, reason, key=key), lambda page, view: terminal.questions(page, [view]))


@reviews
def enrol(
    shell: Shell,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    public_key: Annotated[Path, typer.Argument(metavar="PUBLIC_KEY")],
    key: Key = None,
) -> None:
    """Make a reviewer, by their SSH public key. After the first, a reviewer must sign with `--key`."""
    enrolled = shell.lab.enrol(name, public_key, key=key)
    shell.show(enrolled, lambda page, view: page.say(f"Enrolled {view['name']}, {view['fingerprint']}."))
