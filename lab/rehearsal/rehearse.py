"""A whole rehearsal. All that can be refused is refused before anything runs."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from instruments.errors import suggest
from lab.advisor import sightings, tries
from lab.execution.executors import local_pool
from lab.execution.programs import interpreters
from lab.execution.turns import turn
from lab.execution.updates import Watcher
from lab.registration.source import Source
from lab.registration.submission import Submission
from lab.rehearsal import advice, stand_ins
from lab.rehearsal.dataflow import StepNode, StepPath, dataflow
from lab.rehearsal.dry_run import DryRun
from lab.rehearsal.estimate import estimate
from lab.rehearsal.report import GatePower, Rehearsed
from lab.rehearsal.script import Script
from lab.rehearsal.timed_pool import TimedPool
from lab.schema import events
from lab.schema.draft import Input
from lab.schema.errors import BadInput
from lab.schema.plan import CodePin, Plan
from lab.store.granted import require_fit
from lab.store.journal import Journal
from lab.store.temporary import temporary
from ledger import Blobs


def source_of(protocol: Path, rehearsal: str | os.PathLike[str] | Mapping[str, Any] | None) -> Source:
    if isinstance(rehearsal, Mapping | None):
        text = json.dumps(dict(rehearsal or {}), indent=1, default=str)
        return Source(protocol.parent / "(rehearsal).json", text.encode())
    return Source.read(Path(rehearsal))


def rehearse(
    draft: Submission, journal: Journal, source: Source, script: Script, named: Mapping[str, str], watcher: Watcher
) -> Rehearsed:
    """`named` are stand-ins given beside the script, by paths that are relative to the working folder."""
    plan, nodes, settings = draft.plan, dataflow(draft), draft.paths.settings()

    def blame(name: str, message: str, fix: str) -> BadInput:
        if name in named:
            return BadInput(f"The stand-in `{name}`: {message}", fix)
        return source.error(("stand_ins", name), message, fix)

    given = {name: _anchored(stand_in, source.folder) for name, stand_in in script.stand_ins.items()}
    for name, path in named.items():
        kind = "code" if isinstance(plan.inputs.get(name), CodePin) else "data"
        given[name] = _anchored(Input.model_validate({kind: path or "."}), Path.cwd())
    require_fit(draft.paths, [*plan.steps()] if script.run else [])
    with temporary(draft.paths) as folder:
        (folder / "inputs").mkdir()
        reserved = journal.read(lambda state: stand_ins.reserved_rows(state, plan))
        pinned = stand_ins.pin_stand_ins(draft, given, reserved, folder / "inputs", blame)
        allowances = journal.read(lambda state: tries.foreseen(state, plan))
        with turn(draft.paths, journal.actor), closing(local_pool(draft.paths, plan, folder)) as pool:
            if script.run:  # Before the clock starts, and before any rows count as seen.
                inputs = draft.handles | pinned.handles
                interpreters(plan, [*plan.cells()], inputs, pool, folder / "log", watcher, only_built=True)
            workers = TimedPool(pool, folder, watcher, script.minutes)
            gates = _simulate(plan, nodes, source, script, workers, allowances) if script.simulate else []
            pool.close()  # The run is timed from cold workers, as the real one will be.
            run = DryRun(plan, nodes, pinned, workers, allowances)
            entry = _record(draft, journal, pinned) if script.run and pinned.rows and run.has_work() else None
            cells = run.cells() if script.run else []
    if not script.simulate and not run.timings:
        why = cells[0].why_skipped if cells else "`run` is false."
        raise BadInput("Nothing can be rehearsed. " + why, "Or simulate a gate: " + advice.SIMULATE + ".")
    cost = estimate(plan, cells, run.timings, settings.prices) if any(run.timings.values()) else None
    doubts = [*advice.on_gates(plan, script, gates), *(advice.on_estimate(cost) if cost else ())]
    return Rehearsed(id=plan.id, cells=cells, estimate=cost, gates=gates, advice=doubts, entry=entry)


def _record(draft: Submission, journal: Journal, pinned: stand_ins.StandIns) -> int:
    """Puts the sighting on record before anything runs, unless it is there already. Gives its entry."""
    models = tuple(sorted(draft.plan.systems()))
    event = events.RehearsalStarted(draft=draft.plan.id, rows=pinned.rows, models=models, overlaps={})
    if entry := journal.read(lambda state: sightings.recorded_at(state, event)):
        return entry
    Blobs(draft.paths.blobs).put_all(pinned.row_lists.values())
    return journal.commit(lambda state: event.replace(overlaps=draft.overlaps_of(state, [*pinned.rows], {}))).seq


def _anchored(given: Input, base: Path) -> Input:
    paths = {kind: path for kind in ("data", "code") if (path := getattr(given, kind)) and not path.startswith("hf://")}
    return given.replace(**{kind: str(base / Path(path).expanduser()) for kind, path in paths.items()})


def _simulate(
    plan: Plan,
    nodes: Mapping[StepPath, StepNode],
    source: Source,
    script: Script,
    workers: TimedPool,
    allowances: Mapping[str, tries.Allowance],
) -> list[GatePower]:
    from lab.rehearsal.layout import Planner
    from lab.rehearsal.power import simulate

    gated, layouts = {phase.name: phase for phase in plan.phases if phase.gate}, {}
    for name, simulation in script.simulate.items():
        if name not in gated:
            raise source.error(("simulate", name), f"the draft has no gated phase `{name}`.", suggest(name, gated))
        layouts[name] = [*map(Planner(source, plan, nodes, gated[name], simulation).layout, gated[name].cells)]
    return [
        gate
        for name in layouts
        if (gate := simulate(plan, gated[name], layouts[name], script, workers, allowances.get(name)))
    ]
