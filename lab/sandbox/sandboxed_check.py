"""Checks a `command` step from inside the sandbox, since its checks tell which paths and programs exist."""

import json
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import instruments
from instruments import InputError, Instrument
from lab.sandbox.bubblewrap import Sandbox
from lab.schema.errors import EnvironmentFailed


class SandboxedChecker:
    """One process answers for all the cells of a protocol. It runs none of the agent's code."""

    def __init__(self, sandbox: Sandbox, folders: list[Path]) -> None:
        sandbox.refuse_unless_working()
        packages = [Path(__file__).parents[1], Path(instruments.__path__[0])]
        line = sandbox.around(
            [sys.executable, "-P", "-m", "lab.sandbox.sandboxed_check"],
            {"PYTHONPATH": str(packages[0].parent)},
            Path("/"),
            readable=[*packages, *folders],
        )
        self._process = subprocess.Popen(line, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self) -> None:
        self._process.communicate()

    def examine(self, instrument: Instrument, protocol_folder: Path) -> list[str]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            pickle.dump((instrument, protocol_folder), self._process.stdin)
            self._process.stdin.flush()
        if not (line := self._process.stdout.readline()):
            raise EnvironmentFailed("The sandbox could not check a step.", "The server's log says why.")
        answer = json.loads(line)
        if "advice" not in answer:
            raise InputError(answer["message"], answer["fix"], option=answer["option"])
        return list(answer["advice"])


def _answer_until_closed() -> None:
    with suppress(EOFError):
        while True:
            instrument, protocol_folder = pickle.load(sys.stdin.buffer)
            try:
                instrument.check(protocol_folder)
                print(json.dumps({"advice": instrument.advice()}))
            except InputError as error:
                print(json.dumps({"message": error.message, "fix": error.fix, "option": error.option}))


if __name__ == "__main__":
    _answer_until_closed()
