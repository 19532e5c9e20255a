"""What had been seen of a cell's rows, or of its seeds, before it started."""

from collections.abc import Callable, Iterable, Iterator
from math import inf

from lab.advisor import kinship
from lab.advisor.records import NO_ROWS, CellRecord, RowList, Sighting, Sightings
from lab.advisor.state import Changes, State
from lab.schema.events import Overlap, RehearsalStarted, RowsEvent
from lab.schema.fixes import advise
from lab.schema.plan import DataPin
from lab.schema.terms import DEFAULT_SEED
from lab.schema.value import Value

STRAY = 0.01  # So small a share of rows in common is a flaw of many real data sets, and decides nothing.
ROWS, UNITS, EXCLUDED = "rows", "clusters", "excluded"  # The metrics by which a statistic tells what it used.
SAMPLE_COUNTS = (ROWS, UNITS, EXCLUDED)  # Facts, which no luck carries over a bar.

Counts = Callable[[Sighting], bool]


class Reuse(Value):
    share: float  # Of the cell's rows or, where it has none, of its seeds.
    entry: int  # The first that saw any.
    rows: int | None = None  # How many that is, if it is of rows.
    look: int = 2  # One more than the protocols and rehearsals that had seen any.


def add_rows(changes: Changes, event: RowsEvent, rules: int) -> dict[str, tuple[Overlap, ...]]:
    """Takes in its lists of rows. Gives its overlaps with every list named by its hash."""
    known, sizes = (*changes.listed("row sets"), *sorted(event.overlaps)), event.row_sets()

    def spelt_out(group: Overlap) -> Overlap:
        others = (rows for start, stop in group.numbered for rows in known[start:stop])
        return Overlap(sets=(*group.sets, *others), rows=group.rows)

    overlaps = {rows: tuple(map(spelt_out, groups)) for rows, groups in event.overlaps.items()}
    for rows, groups in overlaps.items():
        if changes.record(f"rows:{rows}"):
            continue
        changes.records[f"rows:{rows}"] = RowList(count=sizes[rows], overlaps=groups)
        changes.add("row sets", rows)
        for other in dict.fromkeys(other for group in groups for other in group.sets):
            smaller = min(sizes[rows], sizes.get(other) or changes.row_list(other).count)
            is_near = rules < 3 or other == rows or _in_common(groups, {other}) > STRAY * smaller
            for name in ("overlaps", "near") if is_near else ("overlaps",):
                changes.mark(f"{name} {rows}", other)
                changes.mark(f"{name} {other}", rows)
    return overlaps


def add_sighting(changes: Changes, sighting: Sighting, of: Iterable[str]) -> None:
    for key in of:
        earlier = changes.sightings(key).items
        if not earlier or earlier[-1].replace(entry=sighting.entry) != sighting:
            changes.records[f"seen:{key}"] = Sightings.model_construct(items=(*earlier, sighting))


def of_rehearsal(event: RehearsalStarted, seq: int) -> Sighting:
    return Sighting(
        entry=seq, protocol=f"a rehearsal of {event.draft}", exploratory=True, models=event.models, seeds=()
    )


def of_unsealed(holdout: str, seq: int) -> Sighting:
    return Sighting(entry=seq, protocol=f"the unsealing of {holdout}", exploratory=True, models=(), seeds=())


def recorded_at(state: State, event: RehearsalStarted) -> int | None:
    """The entry since which the record has known all that this rehearsal would see."""
    same = (_sightings(state, [rows], lambda one: one == of_rehearsal(event, one.entry)) for rows in event.rows)
    entries = [next((one.entry for one in found), 0) for found in same]
    return max(entries) if all(entries) else None


def reuse(state: State, cell: CellRecord) -> Reuse | None:
    """What had been seen of what the cell is judged on, if that is enough to matter."""
    found = seen(state, cell)
    if not (found and found.rows and cell.rules >= 3) or found.share > STRAY:
        return found
    # A filter may keep little else than the stray rows.
    share = found.rows / _fewest_kept(cell, found.rows / found.share)
    return found.replace(share=min(share, 1)) if share > STRAY else None


def _fewest_kept(cell: CellRecord, given: float) -> float:
    """By any step that read a row for each one given, and filtered them."""
    counts = (
        [getattr(one.metrics.get(name), "value", None) for name in (ROWS, EXCLUDED)] for one in cell.steps.values()
    )
    return min((kept for kept, left in counts if kept and left and kept + left >= given * (1 - STRAY)), default=given)


def seen(state: State, cell: CellRecord) -> Reuse | None:
    registered, cleared = state.entry(cell.protocol), state.progress(cell.protocol).cleared

    def counts(sighting: Sighting) -> bool:
        # A look between registration and the start would tell which of several registered variants to run.
        before = cell.started or inf if sighting.exploratory or cell.rules >= 3 else registered
        return sighting.entry < before and sighting.protocol not in (cell.protocol, *cleared)

    if cell.sealed:
        return None
    if cell.profile.reads_result is not None:
        return Reuse(share=1, entry=cell.profile.reads_result)
    if (leaked := share_trained_on(state, cell)) > 0.5:
        return Reuse(share=leaked, entry=registered)
    found = _seen_by(state, cell, counts)
    if (share := share_chosen_on(state, cell)) > max(STRAY, found.share if found else 0):
        return Reuse(share=share, entry=found.entry if found else registered)
    return found


def share_chosen_on(state: State, cell: CellRecord) -> float:
    """How much of what it is judged on also served to choose its settings, which flatters the winner."""
    profile = cell.profile
    if not profile.chosen_seeds or cell.sealed:
        return 0
    if profile.rows:
        overlaps, lists = state.registration(cell.protocol).overlaps, set(profile.chosen_rows)
        count, total = _count_rows(state, cell, profile.rows, lambda one: _in_common(overlaps[one], lists))
        if count or profile.has_sample:
            return count / total
    if not profile.seeds or None in profile.chosen_seeds:
        return 1
    return len(set(profile.seeds).intersection(profile.chosen_seeds)) / len(profile.seeds)


def is_previewed(state: State, cell: CellRecord) -> bool:
    """Whether other cells of its own protocol have run on what it would be judged on."""
    if cell.profile.reads_result is not None:
        return False
    found = _seen_by(state, cell, lambda sighting: sighting.protocol == cell.protocol)
    return bool(found and found.share > STRAY)


def _seen_by(state: State, cell: CellRecord, by: Counts) -> Reuse | None:
    profile = cell.profile

    def is_a_free_run(sighting: Sighting) -> bool:
        return cell.rules >= 3 and by(sighting) and not set(profile.files).isdisjoint(sighting.files)

    # The best of a program's settings was chosen on these rows, whatever system they were said to test.
    lists = kinship.sharing_rows(state, profile, profile.rows) if profile.models and profile.runs_code else []
    free = [*_sightings(state, lists, is_a_free_run)]
    picks_seeds = set() < set(profile.seeds) < {seed for one in free for seed in one.seeds}
    was_tuned = picks_seeds or len({setting for one in free for setting in one.settings}) > 1

    def counts(sighting: Sighting) -> bool:
        if was_tuned and is_a_free_run(sighting):
            return True
        if profile.models and sighting.models:
            return by(sighting) and not set(profile.models).isdisjoint(sighting.models)
        return by(sighting) and (profile.runs_code or not profile.models)

    found = _of_rows(state, cell, profile.rows, counts)
    if found or profile.has_sample:
        return found
    # A new table of settings must not make a seen experiment look fresh.
    return _of_rows(state, cell, profile.other_rows, counts) or _of_seeds(state, cell, counts)


def _of_rows(state: State, cell: CellRecord, sets: Iterable[str], counts: Counts) -> Reuse | None:
    overlaps, sightings = state.registration(cell.protocol).overlaps, list[Sighting]()

    def seen_in(rows: str) -> int:
        earlier = {other for group in overlaps[rows] for other in group.sets}
        later = set(state.listed(f"overlaps {rows}")) - earlier if cell.rules >= 3 else set()
        looks = {one: found for one in earlier | later if (found := [*_sightings(state, [one], counts)])}
        sightings.extend(sighting for found in looks.values() for sighting in found)
        in_later = (_in_common(state.row_list(one).overlaps, {rows}) for one in later & looks.keys())
        return _in_common(overlaps[rows], set(looks)) + sum(in_later)

    count, total = _count_rows(state, cell, sets, seen_in)
    return _reuse(count / total, sightings, count) if count else None


def _of_seeds(state: State, cell: CellRecord, counts: Counts) -> Reuse | None:
    """With no rows, a result is fixed by the code and the seed. Code is cheap to disguise, and seeds to change."""
    profile, plan = cell.profile, state.plan(cell.protocol)
    mended = (*plan.related("amendment"), *plan.related("correction"))
    code = {*profile.files, *(file for name in mended for old in state.cells(name) for file in old.profile.files)}

    def draws(seed: int | None) -> Iterator[Sighting]:
        yield from (s for s in _sightings(state, code, counts) if seed is None or not s.seeds or seed in s.seeds)
        shared = {DEFAULT_SEED} if cell.rules >= 3 else set()  # Unrelated programs all draw that one.
        for other in _sightings(state, [NO_ROWS], counts) if profile.runs_code else ():
            # A program that is given no seed may have the best of those explored typed into it.
            if (theirs := set(other.seeds) - shared) and (other.exploratory if seed is None else seed in theirs):
                yield other

    seeds = profile.seeds or (None,)
    drawn = [found for seed in seeds if (found := [*draws(seed)])]
    return _reuse(len(drawn) / len(seeds), [one for found in drawn for one in found], None) if drawn else None


def _reuse(share: float, sightings: list[Sighting], rows: int | None) -> Reuse:
    lookers = {sighting.protocol for sighting in sightings}
    return Reuse(share=share, entry=min(sighting.entry for sighting in sightings), rows=rows, look=len(lookers) + 1)


def _sightings(state: State, keys: Iterable[str], counts: Counts) -> Iterator[Sighting]:
    return (sighting for key in keys for sighting in state.sightings(key).items if counts(sighting))


def _in_common(groups: Iterable[Overlap], others: set[str]) -> int:
    return sum(group.rows for group in groups if not others.isdisjoint(group.sets))


def _count_rows(state: State, cell: CellRecord, sets: Iterable[str], found_in: Callable[[str], int]) -> tuple[int, int]:
    """How many rows are found, by whichever of their hashes finds most, and how many there are."""
    sizes = {rows: state.row_list(rows).count for rows in sets}
    found = (min(size, max(map(found_in, cell.profile.lists_of([rows])))) for rows, size in sizes.items())
    return sum(found), sum(sizes.values())


def distinct_rows(state: State, cell: CellRecord) -> int:
    """Of its evaluation rows. One that is in several inputs counts once."""
    sets, overlaps = cell.profile.rows, state.registration(cell.protocol).overlaps
    repeated = (_in_common(overlaps.get(rows, ()), {*sets[:place]}) for place, rows in enumerate(sets))
    return sum(state.row_list(rows).count for rows in sets) - sum(repeated)


def share_trained_on(state: State, cell: CellRecord) -> float:
    """How many of its evaluation rows are also among its training rows."""
    profile, registration = cell.profile, state.registration(cell.protocol)
    pins = (pin for pin in registration.plan.inputs.values() if isinstance(pin, DataPin) and pin.training)
    training = set(profile.lists_of({pin.rows.sha256 for pin in pins}.intersection(profile.other_rows)))
    if not training or profile.reads_result is not None or cell.sealed:
        return 0
    count, total = _count_rows(state, cell, profile.rows, lambda one: _in_common(registration.overlaps[one], training))
    return count / total


def way_to_prospective(state: State, cell: CellRecord) -> str:
    plan = state.plan(cell.protocol)
    held_out = any(isinstance(pin, DataPin) and not pin.training for pin in plan.inputs.values())
    if cell.profile.reads_result is None and share_chosen_on(state, cell) > STRAY:
        way = f"Its settings are chosen on the same {'rows' if cell.profile.rows else 'seeds'}. Judge it on others."
    elif not cell.profile.rows:
        way = "To confirm it, give the program a `$seed` that no run has drawn."
    elif held_out or cell.profile.reads_result is not None:
        way = "To confirm it, evaluate on rows that no run has seen or trained on."
        if cell.profile.runs_code and not cell.profile.models:
            way += " To test new systems on one benchmark, name each in an input `{subject: NAME}`."
    else:
        way = "It has only training rows, which then count as its data. To confirm it, add held-out rows as an input."
    if plan.related("amendment"):
        way += advise(" If the crash gave nothing away, a reviewer may say so: {approve:clear_rows}.", id=cell.protocol)
    return way


def earlier_runs(state: State, cell: CellRecord) -> list[str]:
    """The other protocols and the rehearsals that had run on its code or rows when it started."""
    profile = cell.profile
    keys = (*profile.files, *kinship.near_any_rows(state, profile))
    found = _sightings(state, keys, lambda one: one.entry < (cell.started or 0) and one.protocol != cell.protocol)
    return list(dict.fromkeys(sighting.protocol for sighting in sorted(found, key=lambda one: one.entry)))


def other_systems(state: State, cell: CellRecord) -> int:
    """How many other models and subjects had been run on its rows."""
    lists = kinship.sharing_rows(state, cell.profile, cell.profile.rows) if cell.profile.models else []
    found = _sightings(state, lists, lambda one: one.entry < (cell.started or inf))
    return len({model for sighting in found for model in sighting.models} - set(cell.profile.models))
