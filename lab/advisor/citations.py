"""The cells that a claim refers to."""

from lab.advisor.records import BAD, CellRecord
from lab.advisor.state import State
from lab.schema.claim import FIGURE, Statement


def cited(state: State, citation: str) -> list[CellRecord]:
    """The cells of `ID/phase`, or the one of `ID/phase/cell`."""
    protocol, phase, name = parts_of(citation)
    names = state.progress(protocol).cells.get(phase, {}) if state.has(protocol) else {}
    return [state.cell(f"{protocol}/{phase}/{one}") for one in names if name in ("", one)]


def parts_of(citation: str) -> list[str]:
    return [*citation.split("/", 2), "", ""][:3]


def split_figure(state: State, reference: str) -> tuple[str, str]:
    """Its citation and its metric, either of which may hold a colon."""
    text = reference.strip()
    splits = [(text[:at], text[at + 1 :]) for at in reversed(range(len(text))) if text[at] == ":"]
    return next((split for split in splits if cited(state, split[0])), splits[0] if splits else ("", text))


def is_constant(state: State, reference: str) -> bool:
    """Whether it names a constant of the design, where a figure names a result."""
    citation, name = split_figure(state, reference)
    return bool(citation) and (name in ("seeds", "cells", "rows") or name.startswith("$"))


def of_statement(state: State, statement: Statement) -> list[CellRecord]:
    """The cells that it cites or, if it cites none, those that its figures come from."""
    figures = (figure for figure in FIGURE.findall(statement.text) if not is_constant(state, figure))
    named = statement.cites or [split_figure(state, figure)[0] for figure in figures]
    return list({cell.path: cell for citation in named for cell in cited(state, citation)}.values())


def replications(state: State, cell: CellRecord) -> list[CellRecord]:
    """The other cells that have started in its family of originals and replications. Citing one cites all."""
    family, pending = {cell.protocol: None}, [cell.protocol]
    while pending:
        protocol = pending.pop()
        followers = state.listed(f"followers {protocol}")
        copies = (other for other in followers if protocol in state.plan(other).related("replication"))
        for other in (*state.plan(protocol).related("replication"), *copies, *_other_arbiters(state, protocol)):
            if other not in family:
                family[other] = None
                pending.append(other)
    others = (other for protocol in family if protocol != cell.protocol for other in state.cells(protocol))
    return [other for other in others if other.tried and other.binding and _same_test(other, cell)]


def _same_test(one: CellRecord, other: CellRecord) -> bool:
    return (one.profile.method, one.profile.models) == (other.profile.method, other.profile.models)


def _other_arbiters(state: State, protocol: str) -> list[str]:
    """Hearing a case twice is a replication, and since a loser is no failure nothing else would show it."""
    cases = state.plan(protocol).related("arbiter")
    return [other for case in cases for other in state.listed(f"followers {case}") if state.progress(other).contests]


def unreported(state: State, protocol: str) -> list[CellRecord]:
    """Verdicts that no standing claim cites."""
    reported = set(state.progress(protocol).reported)
    judged = (c for c in state.cells(protocol) if c.failure or (c.binding and state.stage(c) in ("passed", *BAD)))
    return [cell for cell in judged if cell.path not in reported]
