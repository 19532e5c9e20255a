"""Where jobs are kept. Each has a lock that its process holds, so a dead one takes no room."""

import hashlib
import os
import signal
import subprocess
import sys
import time
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.queue.jobs import ExecutorName, Job, Resources
from lab.schema.errors import EnvironmentFailed
from lab.schema.fixes import advise
from lab.store.paths import LabPaths
from ledger import locks

STOP_SECONDS = 40


@dataclass(frozen=True)
class JobQueue:
    paths: LabPaths

    def jobs(self) -> list[Job]:
        return sorted(filter(None, map(self._read, self.paths.queue.glob("*.json"))), key=lambda job: job.place)

    def job(self, protocol: str) -> Job | None:
        return self._read(self._path(protocol))

    def write(self, job: Job) -> None:
        draft = self._path(job.protocol).with_suffix(".new")
        draft.write_text(job.model_dump_json())
        draft.replace(self._path(job.protocol))

    def discard(self, protocol: str) -> None:
        self._path(protocol).unlink(missing_ok=True)

    def clear_error(self, protocol: str) -> None:
        if self.job(protocol):
            with self.alone():
                if (job := self.job(protocol)) and not job.is_live:
                    self.discard(protocol)

    def alone(self) -> AbstractContextManager[object]:
        return locks.holding(self.paths.queue / "lock")

    def join(self, protocol: str, actor: str, executor: ExecutorName, needs: Resources) -> Job:
        """Starts its process, unless it has one."""
        path = self._path(protocol)
        with self.alone(), ExitStack() as stack, path.with_suffix(".log").open("ab") as log:
            if (job := self.job(protocol)) and job.is_live:
                return job
            # The process inherits it, so the job is never without a holder.
            lock = stack.enter_context(locks.holding(path.with_suffix(".lock")))
            assert lock is not None
            started = subprocess.run(
                [sys.executable, "-P", "-m", "lab.queue.detach", str(self.paths.root), protocol],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lock],
                start_new_session=True,
            )
            if started.returncode:
                raise EnvironmentFailed("The detached run did not start.", f"See {log.name}.")
            place = max((other.place for other in self.jobs()), default=0) + 1
            pid = int(started.stdout)
            self.write(job := Job(protocol=protocol, actor=actor, executor=executor, needs=needs, place=place, pid=pid))
            return job

    def stop(self, protocol: str) -> bool:
        """Whether it had a process. Returns once that has recorded the interruption and gone."""
        if not ((job := self.job(protocol)) and job.is_live):
            return False
        with suppress(ProcessLookupError):
            os.kill(job.pid, signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        while (now := self.job(protocol)) and now.is_live and now.pid == job.pid:
            if time.monotonic() > deadline:
                raise EnvironmentFailed(f"The run of {protocol} has not stopped yet.", "Try again in a moment.")
            time.sleep(0.05)
        self.clear_error(protocol)
        return True

    def _path(self, protocol: str) -> Path:
        return self.paths.queue / f"{hashlib.sha256(ascii(protocol).encode()).hexdigest()[:16]}.json"

    def _read(self, path: Path) -> Job | None:
        # The lock is tried on both sides of the reading, since a run may begin or end meanwhile.
        was_held = locks.is_held(path.with_suffix(".lock"))
        try:
            job = Job.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):  # A power cut may leave it empty.
            return None
        if job.is_live and not was_held and not locks.is_held(path.with_suffix(".lock")):
            died = EnvironmentFailed("Its process died.", advise("{run} starts or resumes it.", id=job.protocol))
            return job.failed(died)
        return job
