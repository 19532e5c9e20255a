"""Commands that open the lab to agents, and look after their runs."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from lab.cli.shell import Id, Shell, command
from lab.cli.writing import draw_launch
from lab.render import terminal
from lab.render.page import Page
from lab.scaffold.launch import launch
from lab.schema.errors import BadInput, EnvironmentFailed

serves = command("Agents")


@serves
def mcp(
    shell: Shell,
    fallback: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a variable unless the client did. Repeatable.")
    ] = None,
    show_command: Annotated[
        bool, typer.Option("--show-command", help="Only print the command for a client, with this shell's variables.")
    ] = False,
) -> None:
    """Give an agent on this account the lab's tools, over MCP on stdin and stdout."""
    if show_command:
        found = launch(shell.lab.root)
        shell.show({"mcp": found.command, "withheld": found.withheld}, lambda page, _: draw_launch(page, found))
        return
    for text in fallback or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise BadInput(f"`--fallback {text}` is unclear.", "Write `--fallback NAME=VALUE`.")
        os.environ.setdefault(name, value)

    from lab.server.service import serve_stdio  # Only now, since libraries read variables as they are imported.
    from lab.server.workspace import AgentWorkspace

    serve_stdio(AgentWorkspace(shell.lab.paths, shell.lab.journal.actor))


@serves
def serve(
    shell: Shell,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a certificate.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8470,
    certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="For TLS: key and certificate.")] = None,
) -> None:
    """Give agents on other accounts the lab's tools, over MCP on HTTP. Each needs a token."""
    from lab.sandbox.bubblewrap import Sandbox
    from lab.server.http import serve_http

    if (sandbox := Sandbox.of(shell.lab.paths)) is None:
        raise BadInput("No agent has a token.", "Make one for each with `lab token NAME`.")
    notes = [] if shell.lab.status().reviewers else ["No reviewer is enrolled. `lab enrol NAME PUBLIC_KEY` adds one."]
    try:
        sandbox.refuse_unless_working()
    except EnvironmentFailed as error:
        notes.append(str(error))

    def draw(page: Page, view: Mapping[str, object]) -> None:
        page.say(f"Serving at {view['url']}")
        for note in notes:
            page.say(note, style="yellow")

    def announce(url: str) -> None:
        shell.show({"url": url, "notes": notes}, draw)
        sys.stdout.flush()

    serve_http(shell.lab.paths, host, port, certificate, announce)


@serves
def token(
    shell: Shell,
    agent: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="End its access at once. Its work stays.")] = False,
) -> None:
    """Make an agent's token for `lab serve`. Without NAME, list who has one."""
    from lab.server.tokens import Tokens
    from lab.store.errors import public

    tokens = Tokens(shell.lab.paths)
    if agent is None:
        if revoke:
            raise BadInput("Whose token?", "Write `lab token NAME --revoke`.")
        shell.show(tokens.agents(), lambda page, agents: page.verbatim("\n".join(agents) or "No agent has a token."))
    elif revoke:
        public(tokens.revoke)(agent)
        shell.show({"revoked": agent}, lambda page, _: page.say(f"Revoked the token of {agent}."))
    elif agent == shell.lab.journal.actor:
        raise BadInput(f"{agent} is your own name, so the agent would pass for you.", "Choose another.")
    else:
        shell.show({"agent": agent, "token": public(tokens.issue)(agent)}, _draw_token)


def _draw_token(page: Page, view: dict[str, str]) -> None:
    page.verbatim(view["token"])
    page.say(f"It is shown only now. {view['agent']} sends it as `Authorization: Bearer TOKEN`.", style="dim")


@serves
def queue(shell: Shell) -> None:
    """List the detached runs that are waiting, under way, or ended by an error."""
    jobs = shell.lab.queue()

    def draw(page: Page, _: object) -> None:
        for line in [f"{one.protocol} ({one.actor}): {one.summary}" for one in jobs] or ["The queue is empty."]:
            page.say(line)

    shell.show(jobs, draw)


@serves
def stop(shell: Shell, protocol: Id) -> None:
    """Take a detached run out of the queue, or interrupt it. `lab run` resumes it."""
    shell.show(shell.lab.stop(protocol), terminal.protocol)
