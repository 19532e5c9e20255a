"""Carries out one step, whether for a run, a rehearsal or a reproduction."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

from lab.execution.retries import Attempts
from lab.execution.tasks import Finish, Packed, PlanShards, RunShard, Task

T = TypeVar("T")
CarryOut = Callable[[Mapping[int, Task], Callable[[float], None]], Iterator[tuple[int, Any]]]  # See `Pool.carry_out`.


class Store(Protocol[T]):
    def store(self, packed: Packed) -> T: ...
    def packed(self, output: T) -> Packed: ...


def run_step(
    use: str,
    options: dict[str, Any],
    carry_out: CarryOut,
    outputs: Store[T],
    progress: Callable[[float], None] = lambda _share: None,
    *,
    level: float | None = None,
    attempts: Attempts | None = None,
    finished: Mapping[int, T] = {},
    on_plan: Callable[[str, int], None] = lambda _device, _shards_left: None,
    on_shard: Callable[[int, T], None] = lambda _number, _output: None,
) -> T:
    """`finished` are the shards of an earlier attempt. Any callback may raise, to stop the step."""
    parts, shards = dict(finished), list[Any]()

    def show(done: float) -> None:
        progress(min(done / (len(shards) or 1), 0.999))

    def attempt(provided: dict[str, Path], look: Callable[[], None]) -> T:
        def answers(tasks: Mapping[int, Task]) -> Iterator[tuple[int, Any]]:
            before = len(parts) if shards else 0

            def tick(done: float) -> None:
                look()
                show(before + done)

            return carry_out(tasks, tick)

        progress(0)
        [(_, (shards[:], device))] = answers({0: PlanShards(use, options)})
        on_plan(device, len(shards) - len(parts))
        given: dict[str, Any] = {"level": level, "provided": provided}
        if len(shards) == 1:
            last: Task = RunShard(use, options, shards[0], is_whole=True, **given)
        else:
            due = ((n, shard) for n, shard in enumerate(shards) if n not in parts)
            for number, packed in answers({n: RunShard(use, options, one, is_whole=False, **given) for n, one in due}):
                parts[number] = outputs.store(packed)
                on_shard(number, parts[number])
            last = Finish(use, options, [outputs.packed(parts[n]) for n in range(len(shards))], **given)
        [whole] = [outputs.store(packed) for _, packed in answers({0: last})]
        return whole

    whole = attempts.carry_out(attempt, lambda: show(len(parts))) if attempts else attempt({}, lambda: None)
    progress(1)
    return whole
