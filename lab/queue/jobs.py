"""Jobs, and the rule that says whose turn it is. Pure."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from lab.schema.errors import LabError
from lab.schema.fixes import Action
from lab.schema.value import Value

ExecutorName = Literal["local", "ray"]


class Resources(Value):
    cores: int
    memory_gib: float
    gpus: int

    def __str__(self) -> str:
        return ", ".join(f"{name} {amount:g}" for name, amount in self)


class Job(Value):
    protocol: str
    actor: str
    executor: ExecutorName
    needs: Resources
    place: int  # Later jobs have greater ones.
    pid: int
    state: Literal["waiting", "running", "failed"] = "waiting"
    gpus: tuple[int, ...] = ()  # Those that it was given.
    progress: str = ""
    error: dict[str, Any] = {}
    fix: tuple[str | Action, ...] = ()  # The error's, in parts.

    def failed(self, error: LabError) -> Self:
        return self.replace(state="failed", error=error.as_json(), fix=error.fix.parts)

    @property
    def is_live(self) -> bool:
        return self.state != "failed"

    @property
    def summary(self) -> str:
        if self.state == "failed":
            return f"{self.error['message']} {self.error['fix']}"
        return f"waiting for {self.needs}" if self.state == "waiting" else f"running {self.progress}".strip()


def turn_of(job: Job, jobs: Sequence[Job], capacity: Resources) -> tuple[int, ...] | None:
    """Its GPUs if it may start now, else None.

    Room is kept for every earlier job, so a small run passes a large one only where that cannot delay it.
    """
    others = [other for other in jobs if other.is_live and other.protocol != job.protocol]
    ahead = [other for other in others if other.state == "running" or other.place < job.place]
    for name, most in capacity:
        taken = sum(getattr(other.needs, name) for other in ahead)
        if (wanted := getattr(job.needs, name)) and taken and taken + wanted > most:
            return None
    in_use = {gpu for other in others for gpu in other.gpus}
    return tuple(gpu for gpu in range(capacity.gpus) if gpu not in in_use)[: job.needs.gpus]
