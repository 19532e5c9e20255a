"""The demonstration."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lab.cli.progress import watching
from lab.cli.shell import Shell, command, new_page, print_page
from lab.render import terminal


@command("Other")
def demo(
    shell: Shell,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: a new demo-lab here.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Default: SmolLM2-135M-Instruct.")] = None,
) -> None:
    """In a new lab, take a real model from a failed gate to a claim."""
    from lab.demo.story import tell

    def narrate(text: str, style: str) -> None:
        (page := new_page()).say(text, 0 if style == "bold" else 3, style, hang=3 if style == "bold" else 2)
        print_page(page, sys.stderr if shell.as_json else sys.stdout)

    lab = tell(folder or shell.folder, model, narrate, lambda: watching(quiet=True))
    if shell.as_json:
        shell.show({"root": lab.root, **lab.status().as_json()}, lambda _page, _view: None)
    elif claims := lab.status().claims:
        print()
        shell.show(claims[-1], lambda page, view: terminal.claim(page, view, brief=True))
