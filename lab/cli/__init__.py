"""The `lab` command: a thin shell over `lab.Lab`."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from lab.cli.shell import run

# In the order of `--help`.
_GROUPS = ("exploring", "writing", "committing", "reviewing", "holdouts", "auditing", "pages", "serving", "demo")


def load_commands() -> None:
    for group in _GROUPS:
        import_module(f"lab.cli.{group}")


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # At 700, a tenth of a short command goes on searching what it has just imported.
    atexit.register(gc.freeze)  # Nor need it be searched on the way out.
    load_commands()
    for stop in (signal.SIGTERM, signal.SIGHUP):  # So that a run which is told to stop records that.
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    return run(sys.argv[1:] if arguments is None else list(arguments))
