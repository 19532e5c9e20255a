"""The advisor's state: records by key, loaded as they are needed."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TypeVar

from lab.advisor.records import (
    CellRecord,
    ClaimRecord,
    Holdout,
    Names,
    Progress,
    Question,
    Record,
    Registration,
    Reviewers,
    RowList,
    Sightings,
    Stage,
    Stages,
    Try,
)
from lab.schema.plan import Plan
from lab.schema.terms import FIRST_QUESTION

R = TypeVar("R", bound=Record)

CELLS_A_PAGE = 100
_TYPES: dict[str, type[Record]] = {
    "plan": Registration,
    "rows": RowList,
    "question": Question,
    "try": Try,
    "holdout": Holdout,
    "progress": Progress,
    "stages": Stages,
    "cell": CellRecord,
    "seen": Sightings,
    "claim": ClaimRecord,
    "reviewers": Reviewers,
    "list": Names,
}


class State:
    """Read-only to the rules. `stored` gives a record's text, and `loaded` may be shared with later states."""

    def __init__(self, stored: Callable[[str], str | None] = lambda _: None) -> None:
        self.stored = stored
        self.loaded: dict[str, Record | None] = {}

    def record(self, key: str) -> Record | None:
        if key not in self.loaded:
            text, (kind, _, name) = self.stored(key), key.partition(":")
            found = None if text is None else _TYPES[kind].model_validate_json(text)
            if isinstance(found, Progress):
                pages = (self._known(f"stages:{name} {page}", Stages) for page in range(found.pages))
                found = found.replace(cells=_by_phase(item for page in pages for item in page.items))
            self.loaded[key] = found
        return self.loaded[key]

    def apply(self, changes: Mapping[str, Record]) -> None:
        self.loaded.update(changes)

    def _typed(self, key: str, kind: type[R]) -> R | None:
        found = self.record(key)
        assert found is None or isinstance(found, kind)
        return found

    def _known(self, key: str, kind: type[R]) -> R:
        found = self._typed(key, kind)
        if found is None:
            raise KeyError(key)
        return found

    def has(self, protocol: str) -> bool:
        return self.record(f"progress:{protocol}") is not None

    def registration(self, protocol: str) -> Registration:
        return self._known(f"plan:{protocol}", Registration)

    def entry(self, protocol: str) -> int:
        """The one that registered it."""
        return self.registration(protocol).entry

    def plan(self, protocol: str) -> Plan:
        return self.registration(protocol).plan

    def ancestors(self, protocol: str, relations: Container[str]) -> list[str]:
        """What it follows by these relations, and what those follow in turn."""
        found = [protocol]
        for name in found:
            found += (a.protocol for a in self.plan(name).after if a.relation in relations and a.protocol not in found)
        return found[1:]

    def progress(self, protocol: str) -> Progress:
        return self._known(f"progress:{protocol}", Progress)

    def cell(self, path: str) -> CellRecord:
        return self._known(f"cell:{path}", CellRecord)

    def cells(self, protocol: str) -> list[CellRecord]:
        phases = self.progress(protocol).cells.items()
        return [self.cell(f"{protocol}/{phase}/{name}") for phase, names in phases for name in names]

    def cells_in(self, protocol: str, phase: str) -> list[CellRecord]:
        return [self.cell(f"{protocol}/{phase}/{name}") for name in self.progress(protocol).cells[phase]]

    def stage(self, cell: CellRecord) -> Stage:
        return self.progress(cell.protocol).cells[cell.phase][cell.name]

    def row_list(self, sha256: str) -> RowList:
        return self._known(f"rows:{sha256}", RowList)

    def questions(self) -> tuple[str, ...]:
        return FIRST_QUESTION, *self.listed("questions")

    def question(self, name: str) -> Question:
        return self._typed(f"question:{name}", Question) or Question()

    def try_of(self, gate: str) -> Try | None:
        """Of ID/phase. Only a confirmatory gate has one."""
        return self._typed(f"try:{gate}", Try)

    def holdout(self, name: str) -> Holdout | None:
        return self._typed(f"holdout:{name}", Holdout)

    def known_holdout(self, name: str) -> Holdout:
        return self._known(f"holdout:{name}", Holdout)

    def claim(self, name: str) -> ClaimRecord | None:
        return self._typed(f"claim:{name}", ClaimRecord)

    def reviewers(self) -> dict[str, str]:
        found = self._typed("reviewers", Reviewers)
        return found.names if found else {}

    def sightings(self, sha256: str) -> Sightings:
        return self._typed(f"seen:{sha256}", Sightings) or Sightings()

    def listed(self, name: str) -> tuple[str, ...]:
        found = self._typed(f"list:{name}", Names)
        return found.items if found else ()


def _by_phase(items: Iterable[tuple[str, str, Stage]]) -> dict[str, dict[str, Stage]]:
    cells: dict[str, dict[str, Stage]] = {}
    for phase, name, stage in items:
        cells.setdefault(phase, {})[name] = stage
    return cells


class Changes(State):
    """A state with edits on top, which leave the state beneath as it is."""

    def __init__(self, base: State) -> None:
        super().__init__()
        self.base = base
        self.records: dict[str, Record] = {}
        self.cancelled: list[str] = []  # Phases, as ID/phase, in which cells were cancelled.
        self.ended: list[str] = []  # Cells, in order.

    def record(self, key: str) -> Record | None:
        return self.records.get(key) or self.base.record(key)

    def put_new(self, protocol: str, cells: Sequence[CellRecord]) -> None:
        items: list[tuple[str, str, Stage]] = [(cell.phase, cell.name, "registered") for cell in cells]
        starts = range(0, len(items), CELLS_A_PAGE)
        self.records[f"progress:{protocol}"] = Progress(pages=len(starts), cells=_by_phase(items))
        for page, start in enumerate(starts):
            self.records[f"stages:{protocol} {page}"] = Stages(items=tuple(items[start : start + CELLS_A_PAGE]))
        for cell in cells:
            self.put_cell(cell)

    def put_cell(self, cell: CellRecord) -> None:
        self.records[f"cell:{cell.path}"] = cell

    def put_holdout(self, holdout: Holdout) -> None:
        self.records[f"holdout:{holdout.seal.holdout}"] = holdout

    def put_claim(self, claim: ClaimRecord) -> None:
        self.records[f"claim:{claim.claim.id}"] = claim

    def update(self, protocol: str, **fields: object) -> None:
        self.records[f"progress:{protocol}"] = self.progress(protocol).replace(**fields)

    def set_stage(self, cell: CellRecord, stage: Stage) -> None:
        cells = self.progress(cell.protocol).cells
        self.update(cell.protocol, cells={**cells, cell.phase: {**cells[cell.phase], cell.name: stage}})
        page, at = divmod(cell.number, CELLS_A_PAGE)
        items = list(self._known(key := f"stages:{cell.protocol} {page}", Stages).items)
        items[at] = cell.phase, cell.name, stage
        self.records[key] = Stages.model_construct(items=tuple(items))

    def add(self, name: str, *items: str) -> None:
        """Appends items that the caller knows to be new."""
        self.records[f"list:{name}"] = Names.model_construct(items=(*self.listed(name), *items))

    def mark(self, name: str, item: str, present: bool = True) -> None:
        items = self.listed(name)
        if present and item not in items:
            self.add(name, item)
        elif not present and item in items:
            at = items.index(item)
            self.records[f"list:{name}"] = Names.model_construct(items=items[:at] + items[at + 1 :])
