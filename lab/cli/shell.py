"""What every command shares: `--lab`, `--json`, printing, and errors as exit statuses."""

from __future__ import annotations

import inspect
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Annotated, Any, TextIO, TypeVar

import typer

import lab as package  # Its `Lab` is loaded at first use.
from lab.render.page import Page
from lab.schema.errors import BadInput, EnvironmentFailed, LabError, Refused

V = TypeVar("V")

GATE_NOT_PASSED = 4
MAX_WIDTH = 110

LabOption = Annotated[
    Path | None, typer.Option("--lab", metavar="DIR", help="The lab. Default: LAB_DIR, or the nearest.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Id = Annotated[str, typer.Argument(metavar="ID")]
Lowest = Annotated[str | None, typer.Option(metavar="METRIC", help="Lower is better. Default: told from the names.")]
Highest = Annotated[str | None, typer.Option(metavar="METRIC", help="Higher is better.")]
File = Annotated[Path, typer.Argument(metavar="FILE")]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")


@dataclass
class Shell:
    folder: Path | None = None
    as_json: bool = False

    @cached_property
    def lab(self) -> package.Lab:
        return package.Lab(self.folder)

    def lab_or_bundle(self, bundle: Path | None, **evidence: Any) -> AbstractContextManager[package.Lab]:
        return package.Lab.from_bundle(bundle, **evidence) if bundle else self.lab

    def show(self, view: V, draw: Callable[[Page, V], None]) -> None:
        if self.as_json:
            print(json.dumps(view, indent=2, default=_plain))
        else:
            draw(page := new_page(), view)
            print_page(page, sys.stdout)


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.as_json()


def new_page() -> Page:
    return Page(max(40, min(shutil.get_terminal_size().columns, MAX_WIDTH)))


def print_page(page: Page, stream: TextIO) -> None:
    if stream.isatty():
        from rich.console import Console
        from rich.text import Text

        Console(file=stream).print(Text("\n").join(Text(*line) for line in page.lines), soft_wrap=True)
    else:
        stream.write("".join(f"{text}\n" for text, _ in page.lines))
        stream.flush()


@app.callback(invoke_without_command=True)
def _before(
    context: typer.Context,
    lab: LabOption = None,
    as_json: JsonOption = False,
    version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False,
) -> None:
    """A referee for research done by AI agents: register a protocol, let the lab run it, and check the record.

    Exit status: 0 done or passed, 1 the environment failed, 2 bad input, 3 refused by a rule, 4 a gate failed or the
    protocol halted, 5 verification failed.
    """
    context.obj = Shell(lab, as_json)
    if version:
        from importlib import metadata

        context.obj.show({"version": metadata.version("prereg-lab")}, lambda page, view: page.say(view["version"]))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def command(panel: str) -> Callable[[Callable[..., int | None]], None]:
    """Adds a command whose first parameter is the `Shell`, and which may return an exit status."""

    def add(function: Callable[..., int | None]) -> None:
        @wraps(function)
        def invoke(context: typer.Context, lab: Path | None, as_json: bool, **options: Any) -> int | None:
            return function(Shell(lab or context.obj.folder, as_json or context.obj.as_json), **options)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = list(inspect.signature(function, eval_str=True).parameters.values())[1:]
        parameters = [
            inspect.Parameter("context", keyword, annotation=typer.Context),
            *(parameter.replace(kind=keyword) for parameter in own),
            inspect.Parameter("lab", keyword, annotation=LabOption, default=None),
            inspect.Parameter("as_json", keyword, annotation=JsonOption, default=False),
        ]
        invoke.__dict__["__signature__"] = inspect.Signature(parameters)
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__.rstrip("_"), rich_help_panel=panel)(invoke)

    return add


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    command_line = typer.main.get_command(app)
    try:
        with command_line.make_context("lab", list(arguments)) as context:
            status: int | None = command_line.invoke(context)
        sys.stdout.flush()
        return status or 0
    except typer.Exit as leaving:
        return leaving.exit_code
    except BrokenPipeError:  # As in `lab log | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except typer.TyperException as usage:
        where = getattr(getattr(usage, "ctx", None), "command_path", "lab")
        fix = f"See `{where} --help`."
        if where == "lab try" and "--" not in arguments:
            fix = f"Put `--` before the command, as in `lab try --series NAME -- python train.py --lr 0.1`. {fix}"
        error: LabError = BadInput(usage.format_message(), fix)
    except KeyboardInterrupt:
        error = EnvironmentFailed("Stopped by a signal.", "Nothing recorded is lost. `lab status` shows what is next.")
    except LabError as raised:
        error = raised
    except Exception as fault:
        if os.environ.get("LAB_TRACEBACK"):
            raise
        error = EnvironmentFailed(f"Unexpected {fault!r}.", "Please report it; LAB_TRACEBACK=1 shows where it arose.")
    if "--json" in arguments:
        print(json.dumps({"error": error.as_json()}, indent=2))
    else:
        draw_error(page := new_page(), error)
        print_page(page, sys.stderr)
    return error.exit_status


def draw_error(page: Page, error: LabError) -> None:
    label = "Error"
    if isinstance(error, Refused):
        label = f"Refused by `{error.code}`" + (f", on entry {error.entry}" if error.entry is not None else "")
    for line in error.message.splitlines():
        page.say(f"{label}: {line}", style="red")
    if error.fix:
        page.say(f"Fix: {error.fix}")
