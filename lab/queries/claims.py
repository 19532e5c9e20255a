"""A claim as it reads today: figures filled in, with its bars and every failure among its kin."""

from collections.abc import Iterator

from lab.advisor import citations, figures, kinship, replicas, stages
from lab.advisor.challenges import confirmed_by
from lab.advisor.constants import constant
from lab.advisor.records import BAD, CellRecord, Review
from lab.advisor.sightings import earlier_runs
from lab.advisor.state import State
from lab.queries.findings import Finding, finding
from lab.queries.numbers import with_interval
from lab.queries.status import CellStatus, cell_status, readings_of, related_failures
from lab.schema.claim import FIGURE, Search, Statement
from lab.schema.fixes import advise
from lab.schema.value import FixText, Value

_FIRST_STEP = {"blocked": "Answer each open challenge.", "contested": "Its author narrows or retracts it."}


class StatementView(Value):
    status: str
    findings: list[Finding]  # What is confirmed, in the lab's words.
    text: str  # In the author's.
    cells: list[CellStatus]  # Those cited, and their replicas.
    reused: list[str]  # Cells that `confirmed` does not reach, since their data had been seen.
    readings: list[str]


class ClaimStatus(Value):
    id: str
    hash: str
    state: str
    title: str
    entry: int
    labels: list[str]
    note: str
    narrows: str | None
    statements: list[StatementView]
    related_failures: list[CellStatus]
    never_run: list[str]  # Kin that were registered and did not start.
    earlier_runs: list[str]  # Protocols, exploratory ones too, that had run on the cited code or rows.
    lost_arbitration: list[str]  # Kin that lost before an arbiter, which is no failure.
    other_failures: list[str]  # The rest of the lab's, since kinship rests on hashes and can be dodged.
    more_other_failures: bool
    evidence: list[CellStatus]
    prior_work: tuple[Search, ...]
    challenges: dict[str, str]
    waived: tuple[str, ...]
    reviews: tuple[Review, ...]
    next: list[FixText]

    @property
    def context(self) -> dict[str, list[str]]:
        """What else the lab has seen that a reader should know of, by heading."""
        lists = {
            "Kin that were registered and have not run": self.never_run,
            "Earlier runs on its code or rows": self.earlier_runs,
            "Kin that lost before an arbiter": self.lost_arbitration,
            f"Other failures in this lab{', the latest' * self.more_other_failures}": self.other_failures,
        }
        return {heading: paths for heading, paths in lists.items() if paths}

    @property
    def failures(self) -> list[CellStatus]:
        """Those that it cites, and those among its kin."""
        cited = (cell for statement in self.statements for cell in statement.cells if cell.failure)
        return list({cell.path: cell for cell in (*cited, *self.related_failures)}.values())


def pieces(state: State, statement: Statement) -> Iterator[tuple[str, str | None]]:
    """Its text, in which each figure is filled in, and comes with its reference."""
    for index, piece in enumerate(FIGURE.split(statement.text)):
        if index % 2 == 0:
            yield piece, None
            continue
        if citations.is_constant(state, piece):
            found = constant(state, piece)
            text, mark = found.text, found.mark
        else:
            figure = figures.figure(state, piece)
            low, high = figure.interval or (None, None)
            text, mark = with_interval(figure.value, low, high, figure.apart_from), figure.mark
        yield text, piece.strip()
        if mark and statement.status == "confirmed":
            yield f" ({mark})", None


def claim_status(state: State, name: str, most_failures: int | None = None) -> ClaimStatus:
    record = state.claim(name)
    assert record
    claim = record.claim

    statements, cited = [], dict[str, CellRecord]()
    for statement, paths in zip(claim.statements, record.cells, strict=True):
        own = [state.cell(path) for path in paths]
        alike = {(cell.protocol, cell.phase, replicas.key_of(cell)): cell for cell in own}.values()
        others = (other for c in alike for other in (*citations.replications(state, c), *replicas.replicas(state, c)))
        cells = {cell.path: cell for cell in (*own, *others)}
        cited |= cells
        views = [cell_status(state, cell) for cell in cells.values()]
        confirmed = confirmed_by(state, statement, own)
        unconfirmed = {*paths} - {cell.path for cell in confirmed}
        statements.append(
            StatementView(
                status=statement.status,
                findings=[finding(state, cell) for cell in confirmed],
                text="".join(text for text, _ in pieces(state, statement)),
                cells=views,
                reused=[view.path for view in views if view.reused and view.path in unconfirmed],
                readings=[
                    text for protocol in dict.fromkeys(c.protocol for c in own) for text in readings_of(state, protocol)
                ],
            )
        )
    protocols = dict.fromkeys(cell.protocol for cell in cited.values())
    beside = [cell for protocol in protocols for cell in state.cells(protocol) if cell.failure]
    failures = {cell.path: cell for cell in (*related_failures(state, [*cited.values()], most_failures), *beside)}
    kin = {} if most_failures else {o.path: o for cell in cited.values() for o in kinship.kin(state, cell)}
    kin |= {path: state.cell(path) for protocol in protocols for path in state.progress(protocol).contests}
    everywhere = state.listed(kinship.FAILURES)[-(most_failures or 0) :]
    self_reviewed = any(review.reviewer is None for review in record.reviews) or any(
        "self-reviewed" in cell.labels for statement in statements for cell in statement.cells
    )
    waiver = advise("Or a reviewer waives what is open: {approve}.", id=name, waive=[*record.challenges])
    return ClaimStatus(
        id=name,
        hash=record.hash,
        state=record.state,
        title=claim.title,
        entry=record.entry,
        labels=["self-reviewed"] * self_reviewed,
        note=record.note,
        narrows=claim.narrows,
        statements=statements,
        related_failures=[cell_status(state, cell) for path, cell in failures.items() if path not in cited],
        never_run=[path for path, cell in kin.items() if not cell.started],
        earlier_runs=list(
            dict.fromkeys(
                f"{other} ({state.plan(other).kind}, {stages.protocol_stage(state, other)})"
                if state.has(other)
                else other
                for cell in (() if most_failures else cited.values())
                for other in earlier_runs(state, cell)
            )
        ),
        lost_arbitration=[
            path for path, cell in kin.items() if state.stage(cell) in BAD and not cell.failure and path not in cited
        ],
        other_failures=[path for path in everywhere if path not in failures and path not in cited],
        more_other_failures=len(everywhere) < len(state.listed(kinship.FAILURES)),
        evidence=[cell_status(state, cell) for citation in claim.evidence for cell in citations.cited(state, citation)],
        prior_work=claim.prior_work,
        challenges=record.challenges,
        waived=record.waived,
        reviews=record.reviews,
        next=[_FIRST_STEP[record.state], waiver] if record.waits else [],
    )
