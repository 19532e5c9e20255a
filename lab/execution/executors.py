"""Chooses what carries out a run's tasks."""

from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from lab.execution.pool import Pool
from lab.execution.tasks import Task
from lab.sandbox.bubblewrap import Sandbox
from lab.schema.errors import BadInput, EnvironmentFailed
from lab.schema.plan import Plan
from lab.store.granted import names_in, require_allowed
from lab.store.paths import LabPaths


class Executor(Protocol):
    """See `Pool`."""

    def carry_out(
        self, tasks: Mapping[int, Task], log: Path, tick: Callable[[float], None]
    ) -> Iterator[tuple[int, Any]]: ...

    def devices(self, tasks: int) -> int: ...

    def close(self) -> None: ...


def local_pool(paths: LabPaths, plan: Plan, scratch: Path, *, is_a_repeat: bool = False) -> Pool:
    """Whatever runs a protocol's steps gets its workers here, so that a served lab's are always confined.

    So are those of a protocol on a holdout, unless they only repeat it: its rows are unsealed by then.
    """
    sandbox = Sandbox.required(paths) if plan.holdout and not is_a_repeat else Sandbox.of(paths)
    steps = (step for _, cell in plan.cells() for step in cell.steps)
    if sandbox and any(plan.traits[step.use].runs_code_with(step.options) for step in steps):
        sandbox.refuse_unless_working()
    require_allowed(paths, secrets := names_in(plan.steps()))
    return Pool(paths.settings().workers, scratch, sandbox, secrets)


def require_usable(paths: LabPaths, executor: str) -> None:
    if executor == "local":
        return
    if executor != "ray":
        raise BadInput(f"There is no executor `{executor}`.", "Choose `local` or `ray`.")
    if paths.served.exists():
        raise BadInput("This lab is served, and Ray's workers have no sandbox.", "Leave out `--executor`.")
    if not paths.settings().ray.address:
        raise BadInput("lab.toml names no Ray cluster.", 'Add a section [ray], with `address = "HOST:PORT"`.')
    if not find_spec("ray"):
        raise EnvironmentFailed("Ray is not installed.", "In a clone of prereg-lab: `pip install '.[ray]'`.")


def workers_for(paths: LabPaths, plan: Plan, scratch: Path, executor: str) -> tuple[Executor, dict[str, Any]]:
    """With what a run should record about them."""
    if executor == "local":
        return local_pool(paths, plan, scratch), {}
    from lab.execution.ray.pool import RayPool

    pool = RayPool(paths.settings().ray, plan, scratch)
    return pool, {"ray_worker": pool.machine}
