"""The process of a detached run."""

import os
import signal
import time
from pathlib import Path

from lab.execution.runner import run
from lab.execution.updates import Update
from lab.queue.job_queue import JobQueue
from lab.queue.jobs import Job, turn_of
from lab.queue.needs import capacity, visible_gpus
from lab.schema.errors import EnvironmentFailed, LabError
from lab.store.errors import public
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from ledger import Ledger


def wait_and_run(root: str, protocol: str) -> None:
    queue = JobQueue(LabPaths(Path(root)))
    with queue.alone():  # Whoever started this process has written its job by then.
        job = queue.job(protocol)
    if job is None or job.pid != os.getpid():
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(queue, _wait(queue, job))
    except KeyboardInterrupt:
        queue.discard(protocol)
    except LabError as error:
        queue.write(job.failed(error))
    except Exception as fault:
        unexpected = EnvironmentFailed(f"Unexpected {fault!r}.", "Please report it, with its log in runs/queue.")
        queue.write(job.failed(unexpected))
        raise
    else:
        queue.discard(protocol)


def _wait(queue: JobQueue, job: Job) -> Job:
    room = capacity(queue.paths)
    while True:
        with queue.alone():
            jobs = queue.jobs()
            if (gpus := turn_of(job, jobs, room)) is not None:
                queue.write(job := job.replace(state="running", gpus=gpus))
                return job
        # Those far back look less often, so a long queue costs little.
        time.sleep(0.1 * (1 + sum(other.state == "waiting" and other.place < job.place for other in jobs)))


@public
def _run(queue: JobQueue, job: Job) -> None:
    written = 0.0

    def watcher(update: Update) -> None:
        nonlocal written
        if time.monotonic() - written > 1:
            written = time.monotonic()
            where = f"{update.phase}/{update.cell} {update.step} (cell {update.cells_ended + 1} of {update.cells})"
            queue.write(job.replace(progress=f"{where}: {update.share:.0%}"))

    os.environ["OMP_NUM_THREADS"] = str(max(1, job.needs.cores // queue.paths.settings().workers))
    if job.gpus:
        visible = visible_gpus(queue.paths)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[gpu] for gpu in job.gpus)
    with Ledger(queue.paths.ledger) as ledger:
        run(queue.paths, Journal(ledger, job.actor), job.protocol, watcher, job.executor)
