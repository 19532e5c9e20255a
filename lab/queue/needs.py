"""What the machine offers to detached runs, and what a plan is likely to take."""

import os

from lab.execution import environment, threads
from lab.execution.inputs import find_model
from lab.queue.jobs import ExecutorName, Resources
from lab.schema.errors import BadInput
from lab.schema.plan import ModelPin, Plan
from lab.store.paths import LabPaths

WORKER_GIB = 1
# Weights saved in 16 bits are computed in 32, and activations come on top.
MEMORY_PER_MODEL_BYTE = 3


def visible_gpus(paths: LabPaths) -> list[str]:
    most, listed = paths.settings().queue.gpus, os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:
        return [name for name in listed.split(",") if name not in ("", "-1")][:most]
    return [str(number) for number in range(len(environment.gpus()) if most is None else most)]


def capacity(paths: LabPaths) -> Resources:
    limits = paths.settings().queue
    return Resources(
        cores=limits.cores or threads.cores(),
        memory_gib=limits.memory_gib or round(environment.memory_mib() / 1024, 1),
        gpus=len(visible_gpus(paths)),
    )


def needs_of(paths: LabPaths, plan: Plan, executor: ExecutorName, asked: dict[str, float | None]) -> Resources:
    """An estimate is cut to the capacity, so that every run starts some time. What is asked for must fit."""
    room = capacity(paths)
    likely = _estimate(paths, plan, room) if executor == "local" else Resources(cores=0, memory_gib=WORKER_GIB, gpus=0)
    needs = {name: min(amount, getattr(room, name)) for name, amount in likely}
    for name, amount in asked.items():
        if amount is not None:
            if not 0 <= amount <= getattr(room, name):
                raise BadInput(f"The queue has {room}, so {name} {amount:g} can never be had.", "Ask for less.")
            needs[name] = amount
    return Resources(**needs)


def _estimate(paths: LabPaths, plan: Plan, room: Resources) -> Resources:
    workers, devices = paths.settings().workers, environment.devices_of(plan)
    found = (find_model(pin, paths) for pin in plan.inputs.values() if isinstance(pin, ModelPin))
    sizes = [sum((model.path / file).stat().st_size for file in model.files) for model in found if model]
    # A step that names a GPU by its number must see them all.
    gpus = room.gpus if any(":" in device for device in devices) else int(environment.wants_gpu(plan, room.gpus))
    return Resources(
        cores=room.cores if sizes and not gpus else workers,
        memory_gib=round(workers * (WORKER_GIB + MEMORY_PER_MODEL_BYTE * max(sizes, default=0) / 2**30), 1),
        gpus=gpus,
    )
