"""The running of a command's program."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from instruments import Context, InstrumentError, Interruption, MetricSpec, Outputs, Result, TableSpec
from instruments.command import checks, collect, patterns
from instruments.command.interpreter import code_of
from instruments.command.launch import launch_of
from instruments.command.metrics import read_metrics
from instruments.command.notes import Notes
from instruments.command.options import EVERY_METRIC, METRICS_FILE, CommandOptions
from instruments.command.pinned_modules import PinnedModules, is_installed
from instruments.command.workspace import Workspace, remove
from instruments.errors import Interference, TryAgain, TryAgainAfterResult
from instruments.shortage import SHORTAGE_FIX, kernel_kills
from instruments.traits import Traits

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Command(CommandOptions):
    """Runs any program, without a shell, in a fresh folder, and reads the metrics and tables that it writes."""

    behaviour_version = 2
    traits = Traits(runs_code=True)
    max_resumes = 2

    def outputs(self) -> Outputs:
        return Outputs(
            metrics={name: MetricSpec(interval=True) for name in self.metrics if name != EVERY_METRIC},
            tables={name: TableSpec(keys=table.keys) for name, table in self.tables.items()},
            files=tuple(self.files),
        )

    def check(self, protocol_folder: Path) -> None:
        checks.check_command(self, protocol_folder.absolute())

    def advice(self) -> list[str]:
        return checks.doubts(self)

    def device_used(self) -> str:
        return self.device

    def retries(self) -> tuple[int, float]:
        return (self.retry.times, self.retry.wait) if self.retry else (0, 0)

    def secret_names(self) -> Sequence[str]:
        return self.secrets

    def run(self, shard: Any, context: Context) -> Result:
        try:
            return self._attempt(context)
        except (InstrumentError, OSError) as error:
            if getattr(error, "errno", None) in _NO_ROOM or _disk_is_full(context.folder):
                raise Interruption(f"The disk is full. {error}", "Free some space, then run it again.") from None
            if isinstance(error, OSError):
                fix = "Check that the program leaves its outputs readable, at the paths that the step declares."
                raise InstrumentError(f"The step's files could not be placed or read: {error}.", fix) from None
            raise

    def _attempt(self, context: Context) -> Result:
        if self.environment:
            from instruments.command.environments.entering import enter

            command, built = enter(self, context.folder.resolve() / "installed", confined=bool(context.confine))
            confine = context.confine and partial(context.confine, software=[built.folder])
            return command._attempt(replace(context, confine=confine))
        workspace = Workspace(context.folder, self.inputs, context.provided)
        folder = workspace.folder
        arguments = [workspace.argument(value) for value in self.run_]
        environment = {name: workspace.argument(value) for name, value in self.env.items()}
        for name in (name for path in self.read_back() for name in patterns.matches(folder, path)):
            remove(folder / name)  # A folder of code may hold the results of a trial, which must not be judged.
        self._watch(arguments, environment, folder, context)
        table_files = {name: collect.table_file(folder, name, table.file) for name, table in self.tables.items()}
        return Result(
            metrics=read_metrics(collect.written_file(folder, METRICS_FILE), self.metrics) if self.metrics else {},
            tables={name: collect.read_table(table_files[name], table) for name, table in self.tables.items()},
            files={name: collect.written_path(folder, path) for name, path in self.files.items()},
            table_files=table_files,
        )

    def _watch(self, arguments: list[str], environment: dict[str, str], folder: Path, context: Context) -> None:
        """Runs the program. Whether the machine was at fault is judged by what the lab sees, not by what is printed."""
        modules = PinnedModules(path for _, path in code_of(self))
        notes, kills = Notes(context.folder, modules.names()), kernel_kills()
        if context.confine:
            # The sandbox hands these on. On its command line, any account could read them.
            secrets = {name: os.environ[name] for name in self.secrets}
            status = _execute(context.confine(arguments, notes.asked_of(environment), folder), secrets, folder)
        else:
            status = _execute(arguments, notes.asked_of(_inherited(folder) | environment), folder)
            _refuse_live_copies(notes, modules, context.folder)
        if not ((launch := launch_of(self, "")) and launch.certain):  # Otherwise the run's start has it on record.
            for interpreter in notes.interpreters():
                print(f"[lab] The step ran {interpreter}.", flush=True)
        if status and kernel_kills() > kills:
            raise Interruption("The kernel killed a process for lack of memory, and the program failed.", SHORTAGE_FIX)
        if status and notes.show_a_shortage():
            raise Interruption("The program ran out of memory, or its GPU was busy.", SHORTAGE_FIX)
        if self.retry and status in self.retry.on_exit:
            had_result = (self.metrics and self._print_metrics(folder / METRICS_FILE)) or self._has_rows(folder)
            raise (TryAgainAfterResult if had_result else TryAgain)(f"The program exited with status {status}.")
        if status > 0:
            raise InstrumentError(f"The program exited with status {status}.", "Its output is in the step's log.")
        if status < 0:
            message = f"The program was ended by signal {-status} ({signal.strsignal(-status)})."
            raise InstrumentError(message, "Its output is in the step's log.")

    def _print_metrics(self, path: Path) -> bool:
        """So that no result is dropped unseen. Whether there were any."""
        try:
            metrics = read_metrics(collect.written_file(path.parent, path.name), self.metrics)
        except InstrumentError:
            return False
        if values := {name: metric.value for name, metric in metrics.items() if metric.value is not None}:
            print(f"[lab] This attempt's metrics are dropped: {values}", flush=True)
        return bool(values)

    def _has_rows(self, folder: Path) -> bool:
        for name, table in self.tables.items():
            with suppress(InstrumentError):
                if len(collect.read_table(collect.table_file(folder, name, table.file), table)):
                    return True
        return False


def _refuse_live_copies(notes: Notes, modules: PinnedModules, own_folder: Path) -> None:
    """For a Python that could not be examined beforehand, or that has changed since."""
    for name, location in notes.modules():
        is_live = not (location.resolve().is_relative_to(own_folder.resolve()) or is_installed(location))
        if is_live and (original := modules.original_of(location)) and modules.differs(original, location):
            raise Interference(
                f"The program imported `{name}` from outside, and it is not what was pinned.",
                "Uninstall that copy, take it off PYTHONPATH, or undo the edits to it.",
            )


def _inherited(folder: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LAB_") and name != "OLDPWD"}
    # Unbuffered, a Python program that is killed still leaves its log.
    return {"PYTHONUNBUFFERED": "1", **kept, "PWD": str(folder)}


def _execute(arguments: Sequence[str], environment: dict[str, str], folder: Path) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        # In a group of its own, its `kill 0` cannot end the worker, whose death would earn it another attempt.
        return subprocess.call(arguments, cwd=folder, env=environment, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        message = f"The program {Path(arguments[0]).name!r} could not be started: {error.strerror}."
        if error.errno in (errno.ENOENT, errno.ENOMEM, errno.EAGAIN):  # Nothing ran, so no verdict is spent.
            raise Interruption(message, "Restore it, or the interpreter on its #! line, then run again.") from None
        raise InstrumentError(message, "Put its interpreter first, as in `run: [python3, $script]`.") from None


def _disk_is_full(folder: Path) -> bool:
    """Tried, since a program's word for it would buy a retry, and free space takes no account of quotas."""
    try:
        with TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(1 << 20))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        return error.errno in _NO_ROOM
    return False
