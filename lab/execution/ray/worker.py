"""A Ray actor. It keeps one ordinary worker, and with it a loaded model, and copies of the files that it was sent."""

import os
import threading
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from instruments import InstrumentError, Interruption
from instruments.command.workspace import remove
from lab.execution import environment, logs
from lab.execution.pool import Pool
from lab.execution.ray.transfer import Batch, batches, deliver, dumps, loads
from lab.registration import catalogue
from lab.store.secret_files import SHORTEST


class RayWorker:
    def __init__(self, secrets: list[str]) -> None:
        self._folder = Path(mkdtemp(prefix="lab-ray-")).resolve()
        self._given, self._log = self._folder / "given", self._folder / "log"
        self._pool = Pool(1, self._folder, secrets=secrets)
        self._secrets = secrets
        self._origins: dict[Path, str] = {}  # Of each copy, its path on the supervisor's machine.
        self._job: Iterator[tuple[int, Any]] = iter(())
        self._outputs: Iterator[Batch] = iter(())
        self._share = 0.0
        self._working, self._closing = threading.Lock(), False

    def describe(self, instruments: list[str]) -> tuple[dict[str, str], list[str], dict[str, Any]]:
        """The source hash here of each instrument, the secrets that are not set here, and this machine."""
        unset = [name for name in self._secrets if len(os.environ.get(name, "").strip()) < SHORTEST]
        return catalogue.source_hashes(instruments), unset, environment.describe({})

    def receive(self, batch: Batch, label: str, origin: str) -> None:
        deliver(batch, self._given)
        self._origins[self._given / label] = origin

    def carry_out(self, task: bytes) -> bytes | tuple[type[InstrumentError], str, str]:
        """The answer, whose files `send` then gives. Or else the kind of error, the cause and the fix."""
        made: dict[str, Path] = {}

        def label(path: Path) -> str:
            if copy := next((one for one in (path, *path.parents) if one in self._origins), None):
                return str(self._origins[copy] / path.relative_to(copy))
            made[name := f"{len(made)}/{path.name}"] = path
            return name

        with self._working:
            next(self._job, None)  # Lets go of the last job's files.
            self._share = 0
            self._job = self._pool.carry_out({0: loads(task, self._given)}, self._log, self._tick)
            try:
                answer = dumps(next(self._job)[1], label)
            except InstrumentError as error:
                return type(error), error.message.replace(f"{self._folder}/", "./"), error.fix
            self._outputs = chain.from_iterable(batches(name, path) for name, path in made.items())
            return answer

    def send(self) -> Batch | None:
        return next(self._outputs, None)

    def poll(self) -> tuple[float, bytes]:
        """How far the task is, and more of what it has printed."""
        return self._share, logs.take(self._log)

    def close(self) -> None:
        self._closing = True
        with self._working:
            self._pool.close()
            remove(self._folder)

    def _tick(self, share: float) -> None:
        self._share = share
        if self._closing:
            raise Interruption("The run has ended.")
