"""Hands tasks to Ray actors, as `Pool` does to local workers."""

import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

from instruments import Interruption
from instruments.command.workspace import remove
from lab.execution import logs
from lab.execution.environment import wants_gpu
from lab.execution.pool import TICK_SECONDS
from lab.execution.ray.transfer import batches, deliver, dumps, loads
from lab.execution.ray.worker import RayWorker
from lab.execution.tasks import Task
from lab.registration import catalogue
from lab.schema.errors import EnvironmentFailed
from lab.schema.plan import Plan
from lab.store.granted import names_in
from lab.store.settings import RaySettings

CLOSE_SECONDS = 5


@dataclass(eq=False)
class _Remote:
    actor: Any
    description: Any  # Pending until the cluster has found it a place.
    machine: dict[str, Any] | None = None
    labels: dict[Path, str] = field(default_factory=dict)  # Of what it has been sent.
    share: float = 0


class RayPool:
    def __init__(self, settings: RaySettings, plan: Plan, scratch: Path) -> None:
        """Returns once a first worker is ready, so that a cluster which is not spends none of a step's attempts."""
        self._settings, self._sources, self._scratch = settings, catalogue.source_hashes(plan.instruments), scratch
        self._secrets = names_in(plan.steps())
        self._remotes: list[_Remote] = []
        self._connection = ExitStack()
        try:
            if not ray.is_initialized():
                # Ray reports a lost worker on stdout, where it would spoil the JSON.
                self._connection.enter_context(redirect_stdout(sys.stderr))
                _connect(str(settings.address))
                self._connection.callback(ray.shutdown)
            self._gpus = int(wants_gpu(plan, int(ray.cluster_resources().get("GPU", 0))))
            self.machine = self._first_machine()
        except BaseException:
            self.close()
            raise

    def devices(self, tasks: int) -> int:
        return max(1, min(tasks, self._settings.workers))

    def close(self) -> None:
        """Touches Ray only once, since any call after `shutdown` would start a cluster of its own."""
        remotes, self._remotes = self._remotes, []
        with self._connection, suppress(RayError):
            if closing := [remote.actor.close.remote() for remote in remotes if remote.machine]:
                ray.wait(closing, num_returns=len(closing), timeout=CLOSE_SECONDS)
            for remote in remotes:
                ray.kill(remote.actor)

    def carry_out(
        self, tasks: Mapping[int, Task], log: Path, tick: Callable[[float], None]
    ) -> Iterator[tuple[int, Any]]:
        waiting, finished = list(tasks)[::-1], 0
        busy: dict[Any, tuple[int, _Remote]] = {}

        def report() -> None:
            tick(finished + sum(remote.share for _, remote in busy.values()))

        with _losses_as_interruptions():
            while len(self._remotes) < min(len(tasks), self._settings.workers):
                self._start_actor()
            while waiting or busy:
                working = {remote for _, remote in busy.values()}
                for remote in self._remotes:
                    if waiting and remote not in working and self._is_ready(remote):
                        task = self._send(remote, tasks[number := waiting.pop()], report)
                        busy[remote.actor.carry_out.remote(task)] = number, remote
                ready, _ = ray.wait(list(busy), timeout=TICK_SECONDS)
                for answer in ready:
                    number, remote = busy.pop(answer)
                    while _poll(remote, log, report):
                        pass
                    folder = Path(mkdtemp(dir=self._scratch))
                    finished += 1
                    yield number, _fetch(remote, ray.get(answer), folder, report)
                    remove(folder)
                for _, remote in busy.values():
                    _poll(remote, log, report)
                if waiting or busy:
                    report()

    def _start_actor(self) -> _Remote:
        # Ray must retry nothing itself: every attempt passes through the ledger.
        kind: Any = ray.remote(RayWorker)
        actor = kind.options(
            num_cpus=self._settings.cores,
            num_gpus=self._gpus,
            max_restarts=0,
            max_task_retries=0,
            max_concurrency=2,
            scheduling_strategy="SPREAD",
        ).remote(self._secrets)
        self._remotes.append(_Remote(actor, actor.describe.remote(list(self._sources))))
        return self._remotes[-1]

    def _first_machine(self) -> dict[str, Any] | None:
        deadline = time.monotonic() + self._settings.wait_seconds
        with _losses_as_interruptions():
            first = self._start_actor()
            while not self._is_ready(first, TICK_SECONDS):
                if time.monotonic() > deadline:
                    wanted = f"{self._settings.cores} CPU and {self._gpus} GPU"
                    message = f"In {self._settings.wait_seconds:g} s the Ray cluster had no room for {wanted}."
                    raise EnvironmentFailed(message, "Nothing ran. Add a node, or wait for other work to end.")
        return first.machine

    def _is_ready(self, remote: _Remote, timeout: float = 0) -> bool:
        if remote.machine is None and ray.wait([remote.description], timeout=timeout)[0]:
            found, unset, remote.machine = ray.get(remote.description)
            if unset:
                raise Interruption(f"A Ray node lacks the secret {unset[0]}.", "Set it where `ray start` runs.")
            if changed := [name for name, sha256 in self._sources.items() if found.get(name) != sha256]:
                raise Interruption(
                    f"A Ray node does not have this machine's source of `{changed[0]}`.",
                    "Install the same releases on every node.",
                )
        return remote.machine is not None

    def _send(self, remote: _Remote, task: Task, tick: Callable[[], None]) -> bytes:
        """No file changes during a run, so each goes to a worker once."""

        def label(path: Path) -> str:
            if path not in remote.labels:
                name = remote.labels[path] = f"{len(remote.labels)}/{path.name}"
                for batch in batches(name, path):
                    _get(remote.actor.receive.remote(batch, name, str(path)), tick)
                    tick()
            return remote.labels[path]

        remote.share = 0
        return dumps(task, label)


def _poll(remote: _Remote, log: Path, tick: Callable[[], None]) -> bool:
    remote.share, printed = _get(remote.actor.poll.remote(), tick)
    logs.append(log, printed)
    return bool(printed)


def _fetch(remote: _Remote, answer: bytes | tuple[Any, str, str], folder: Path, tick: Callable[[], None]) -> Any:
    if isinstance(answer, tuple):
        raise answer[0](*answer[1:])
    while (batch := _get(remote.actor.send.remote(), tick)) is not None:
        deliver(batch, folder)
    return loads(answer, folder)


def _get(pending: Any, tick: Callable[[], None]) -> Any:
    """The budget holds even while a node is silent."""
    while True:
        with suppress(GetTimeoutError):
            return ray.get(pending, timeout=TICK_SECONDS)
        tick()


@contextmanager
def _losses_as_interruptions() -> Iterator[None]:
    try:
        yield
    except RayError as error:  # Its text names hosts and paths, which do not belong in the ledger.
        fix = "Ray's logs say why. Each node needs this release of prereg-lab."
        raise Interruption(f"A Ray worker was lost ({type(error).__name__}).", fix) from error


def _connect(address: str) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()  # Ray would try for minutes.
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        fix = "Under [ray] in lab.toml, give the head's `address` as HOST:PORT, and run this on one of its nodes."
        raise EnvironmentFailed(f"Cannot join a Ray cluster at {address}: {error}.", fix) from None
    finally:
        if threading.current_thread() is threading.main_thread():  # Ray's own handler would leave no cause on record.
            signal.signal(signal.SIGTERM, handler)
