"""The labels of a cell. The lab computes them; nobody declares them."""

from collections.abc import Callable, Iterable
from math import inf

from lab.advisor import kinship
from lab.advisor.records import NO_ROWS, CellRecord, Sighting
from lab.advisor.state import State
from lab.schema.fixes import advise
from lab.schema.plan import DataPin
from lab.schema.value import Value


class Reuse(Value):
    share: float  # Of the cell's rows or, where it has none, of its seeds.
    entry: int  # The first that saw any.


def labels(state: State, cell: CellRecord) -> list[str]:
    plan, progress = state.plan(cell.protocol), state.progress(cell.protocol)
    applies: dict[str, bool] = {
        "exploratory": plan.kind == "exploratory",
        "reused-data" if reuse(state, cell) else "prospective": bool(plan.phase[cell.phase].gate),
        "unwitnessed": not is_witnessed(state, cell.protocol),
        "outdated": cell.outdated,
        "resumed": bool(cell.interruptions),
        "self-reviewed": is_self_reviewed(state, cell.protocol),
        **{str(after.relation): True for after in plan.after},
        "softer-bar": cell.path in progress.softer_bars,
    }
    return [label for label, applying in applies.items() if applying]


def witnessed_to(state: State) -> int:
    """The last entry that any witness has seen."""
    return int((state.listed("witnessed") or ["-1"])[-1])


def is_witnessed(state: State, protocol: str) -> bool:
    progress = state.progress(protocol)
    return progress.witnessed if progress.attempts else witnessed_to(state) >= state.entry(protocol)


def is_self_reviewed(state: State, protocol: str) -> bool:
    progress = state.progress(protocol)
    return progress.leans_on_self_review or any(review.reviewer is None for review in progress.reviews)


def share_trained_on(state: State, cell: CellRecord) -> float:
    """How many of its evaluation rows are also among its training rows."""
    registration = state.registration(cell.protocol)
    pins = (pin for pin in registration.plan.inputs.values() if isinstance(pin, DataPin) and pin.training)
    training = {pin.rows.sha256 for pin in pins}.intersection(cell.profile.other_rows)
    if not training or cell.profile.reads_result is not None:
        return 0
    groups = [group for rows in cell.profile.rows for group in registration.overlaps[rows]]
    return sum(group.rows for group in groups if training.intersection(group.sets)) / sum(g.rows for g in groups)


def way_to_prospective(state: State, cell: CellRecord) -> str:
    plan = state.plan(cell.protocol)
    held_out = any(isinstance(pin, DataPin) and not pin.training for pin in plan.inputs.values())
    if not cell.profile.rows:
        way = "To confirm it, give the program a `$seed` that no run has drawn."
    elif held_out or cell.profile.reads_result is not None:
        way = "To confirm it, evaluate on rows that no run has seen or trained on."
    else:
        way = "It has only training rows, which then count as its data. To confirm it, add held-out rows as an input."
    if plan.related("amendment"):
        way += advise(" If the crash gave nothing away, a reviewer may say so: {approve:clear_rows}.", id=cell.protocol)
    return way


def earlier_runs(state: State, cell: CellRecord) -> list[str]:
    """The other protocols that had run on any of its code or rows when it started."""
    keys = (*cell.profile.files, *kinship.sharing_a_row(state, (*cell.profile.rows, *cell.profile.other_rows)))
    sightings = (s for key in keys for s in state.sightings(key).items if s.entry < (cell.started or 0))
    return list(
        dict.fromkeys(s.protocol for s in sorted(sightings, key=lambda s: s.entry) if s.protocol != cell.protocol)
    )


def reuse(state: State, cell: CellRecord) -> Reuse | None:
    """How much of what the cell is judged on had been seen, if any."""
    profile, registration = cell.profile, state.registration(cell.protocol)
    amended = registration.plan.related("amendment")
    cleared = amended if state.progress(cell.protocol).decided("clear_rows") else []

    def counts(sighting: Sighting) -> bool:
        # Exploring between registration and the start would tell which of several registered variants to run.
        before = cell.started or inf if sighting.exploratory else registration.entry
        if sighting.entry >= before or sighting.protocol in (cell.protocol, *cleared):
            return False
        if profile.models and sighting.models:
            return not set(profile.models).isdisjoint(sighting.models)
        return profile.runs_code or not profile.models

    def first(keys: Iterable[str], also: Callable[[Sighting], bool] = lambda _: True) -> float:
        found = (next((s.entry for s in state.sightings(key).items if counts(s) and also(s)), inf) for key in keys)
        return min(found, default=inf)

    def first_draw(seed: int | None) -> float:
        """With no rows, a result is fixed by the code and the seed. Code is cheap to disguise, and seeds to change."""
        earlier_code = (file for protocol in amended for old in state.cells(protocol) for file in old.profile.files)
        same_code = first({*profile.files, *earlier_code}, lambda s: seed is None or not s.seeds or seed in s.seeds)
        any_code = first([NO_ROWS], lambda s: s.exploratory and bool(s.seeds) if seed is None else seed in s.seeds)
        return min(same_code, any_code) if profile.runs_code else same_code

    if profile.reads_result is not None:
        return Reuse(share=1, entry=profile.reads_result)
    if (leaked := share_trained_on(state, cell)) > 0.5:  # A few rows in both is a flaw of many real data sets.
        return Reuse(share=leaked, entry=registration.entry)

    def of_rows(sets: Iterable[str]) -> Reuse | None:
        return _reuse([(group.rows, first(group.sets)) for rows in sets for group in registration.overlaps[rows]])

    if (found := of_rows(profile.rows)) or profile.has_sample:
        return found
    # A new table of settings must not make a seen experiment look fresh.
    return of_rows(profile.other_rows) or _reuse([(1, first_draw(seed)) for seed in profile.seeds or [None]])


def _reuse(groups: list[tuple[int, float]]) -> Reuse | None:
    """Each group is a count, with the first entry that saw it."""
    seen = [(count, int(entry)) for count, entry in groups if entry < inf]
    if not seen:
        return None
    return Reuse(share=sum(n for n, _ in seen) / sum(n for n, _ in groups), entry=min(entry for _, entry in seen))
