"""Starting, queueing and giving up runs."""

from lab.api.base import LabBase, valid_name, valid_reason
from lab.execution.updates import Watcher
from lab.queries.status import ProtocolStatus
from lab.queue.job_queue import JobQueue
from lab.queue.jobs import ExecutorName, Job
from lab.schema import events
from lab.schema.errors import BadInput
from lab.store.errors import public


class Running(LabBase):
    @public
    def run(
        self, protocol: str, watcher: Watcher = lambda _: None, *, executor: ExecutorName = "local"
    ) -> ProtocolStatus:
        """Runs or resumes it. A gate that fails is a result, not an exception."""
        from lab.execution.runner import run

        JobQueue(self.paths).clear_error(valid_name(protocol))
        run(self.paths, self.journal, protocol, watcher, executor)
        return self._protocol(protocol)

    @public
    def detach(
        self,
        protocol: str,
        *,
        executor: ExecutorName = "local",
        cores: int | None = None,
        memory_gib: float | None = None,
        gpus: int | None = None,
    ) -> Job:
        """Queues its run in a process that outlives this one. Asked again meanwhile, it gives the same job."""
        from lab.execution.runner import admitted
        from lab.queue.needs import needs_of

        if (job := self.job(protocol)) and job.is_live:
            return job
        with admitted(self.paths, self.journal, protocol, executor):
            plan = self.journal.read(lambda state: state.plan(protocol))
        needs = needs_of(self.paths, plan, executor, {"cores": cores, "memory_gib": memory_gib, "gpus": gpus})
        return JobQueue(self.paths).join(protocol, self.journal.actor, executor, needs)

    @public
    def queue(self) -> list[Job]:
        """The detached runs that are waiting, under way, or ended by an error, in the order that they came."""
        return JobQueue(self.paths).jobs()

    @public
    def job(self, protocol: str) -> Job | None:
        return JobQueue(self.paths).job(valid_name(protocol))

    @public
    def stop(self, protocol: str) -> ProtocolStatus:
        """Takes a detached run out of the queue, or interrupts it."""
        if not JobQueue(self.paths).stop(valid_name(protocol)):
            raise BadInput(f"{protocol} has no detached run.", "`lab queue` lists them. Ctrl-C stops any other.")
        return self._protocol(protocol)

    @public
    def withdraw(self, protocol: str, reason: str = "", *, stopping: bool = False) -> ProtocolStatus:
        """Free for cells that have not started. One that has counts as a failure.

        It is refused during a run, unless that is detached and `stopping` is given.
        """
        from lab.execution.attempts import in_charge
        from lab.registration.catalogue import found_pins

        withdrawal = events.Withdrawn(protocol=valid_name(protocol), reason=valid_reason(reason) or "no reason given")
        queue = JobQueue(self.paths)
        if (job := queue.job(protocol)) and (stopping or job.state == "waiting"):
            queue.stop(protocol)
        with in_charge(self.paths, self.journal, withdrawal):
            plan = self.journal.read(lambda state: state.plan(protocol))
            self.journal.commit(withdrawal.replace(found=found_pins(plan.instruments)))
        queue.clear_error(protocol)
        self._open_what_is_due()
        return self._protocol(protocol)
