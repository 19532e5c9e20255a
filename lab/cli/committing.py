"""Commands that put work on record."""

from typing import Annotated, Literal

import typer

from lab.cli.progress import watching
from lab.cli.shell import GATE_NOT_PASSED, File, Id, Shell, command
from lab.render import notices, terminal
from lab.schema.errors import BadInput, Refused

commits = command("Commit")

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It stays on record.")]
_BOOKING = "What a detached run waits for. Default: an estimate."


@commits
def register(shell: Shell, file: File) -> None:
    """Pin a protocol's inputs, and freeze it in the ledger."""
    shell.show(shell.lab.register(file), notices.registered)


@commits
def run(
    shell: Shell,
    protocol: Id,
    executor: Annotated[Literal["local", "ray"], typer.Option(help="`ray` uses the cluster in lab.toml.")] = "local",
    detach: Annotated[bool, typer.Option("--detach", help="Queue it, and return at once.")] = False,
    cores: Annotated[int | None, typer.Option(min=1, metavar="N", help=_BOOKING)] = None,
    memory: Annotated[float | None, typer.Option(min=0, metavar="GIB", help=_BOOKING)] = None,
    gpus: Annotated[int | None, typer.Option(min=0, metavar="N", help=_BOOKING)] = None,
) -> int:
    """Run a registered protocol, or resume it."""
    if detach:
        job = shell.lab.detach(protocol, executor=executor, cores=cores, memory_gib=memory, gpus=gpus)
        follow = f"Follow it with `lab queue` and `lab status {protocol}`, or stop it with `lab stop {protocol}`."
        shell.show(job, lambda page, _: page.say(f"{protocol} is in the queue, for {job.needs}. {follow}"))
        return 0
    if (cores, memory, gpus) != (None, None, None):
        raise BadInput("`--cores`, `--memory` and `--gpus` are for the queue.", "Add `--detach`, or leave them out.")
    with watching() as watcher:
        status = shell.lab.run(protocol, watcher, executor=executor)
    shell.show(status, lambda page, view: terminal.protocol(page, view, brief=True))
    if status.state == "registered":  # The rest waits for another protocol.
        return Refused.exit_status
    return 0 if status.state in ("passed", "done") else GATE_NOT_PASSED


@commits
def withdraw(shell: Shell, protocol: Id, reason: Reason = "") -> None:
    """Give up a protocol. That is free, except for a cell that has started, which counts as a failure."""
    shell.show(shell.lab.withdraw(protocol, reason), terminal.protocol)


@commits
def claim(
    shell: Shell, file: File, check: Annotated[bool, typer.Option("--check", help="Record nothing.")] = False
) -> int:
    """State what the results show. The exit status is 3 while a challenge blocks the claim."""
    status = shell.lab.claim(file, check_only=check)
    shell.show(status, terminal.draft_claim if check else terminal.claim)
    return Refused.exit_status if status.state == "blocked" else 0


@commits
def retract(shell: Shell, claim: Id, reason: Reason = "") -> None:
    """Take back a claim. It stays on view, marked as retracted."""
    shell.show(shell.lab.retract(claim, reason), terminal.claim)
