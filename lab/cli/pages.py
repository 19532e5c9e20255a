"""Commands that make pages for people."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from lab.cli.shell import Shell, command


@command("Audit")
def report(
    shell: Shell,
    bundle: Annotated[Path | None, typer.Argument(metavar="[BUNDLE]", help="In place of a lab.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Only an earlier page is replaced.")] = Path("report.html"),
) -> None:
    """Write the whole record as one HTML file: claims, failures, gates and figures."""
    from lab.render.html.saving import destination

    path = destination(out)
    with shell.lab_or_bundle(bundle) as lab:
        _write(shell, lab.report(), path)


@command("Other")
def explore(
    shell: Shell,
    prompt: Annotated[str | None, typer.Argument(metavar="[PROMPT]")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A hub name or a folder. Default: the teaching model.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save a page that needs no server.")] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows with a `text` column, for the mean lens and for donors.")
    ] = None,
    translators: Annotated[str | None, typer.Option(metavar="DIR", help="A tuned lens: a folder or `hf://`.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, where there is a desktop.")] = True,
) -> None:
    """Read a prompt at every layer of a model, in your browser. It needs no lab, and records nothing."""
    from lab.explorer.explorer import Explorer, check_text
    from lab.explorer.pages import saved_page
    from lab.explorer.server import Server
    from lab.render.html.saving import destination

    path = destination(out) if out else None
    if prompt is not None:
        check_text(prompt)
    with Explorer(model, calibration=calibration, translators=translators) as explorer:
        if path:
            _write(shell, saved_page(explorer, prompt), path)
            return
        with Server(explorer, prompt, port) as server, suppress(KeyboardInterrupt):
            url = server.url
            shell.show({"url": url}, lambda page, _: page.verbatim(f"Open {url} in a browser. Ctrl-C stops it."))
            sys.stdout.flush()
            # With no desktop, Python would start a text browser in this terminal.
            desktop = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
            if browser and desktop and sys.stdout.isatty():
                Thread(target=webbrowser.open, args=[url], daemon=True).start()
            server.serve_forever()


def _write(shell: Shell, html: str, path: Path) -> None:
    from lab.render.html.saving import save

    save(html, path)
    shell.show({"path": path}, lambda page, _: page.verbatim(f"Wrote {path}"))
