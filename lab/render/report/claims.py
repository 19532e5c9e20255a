"""What the report shows of a claim besides its status: the entries behind its figures, and its failures."""

from collections.abc import Iterator

from lab.advisor import figures
from lab.queries.claims import ClaimStatus
from lab.queries.numbers import with_interval
from lab.queries.status import CellStatus
from lab.render.report.sources import Sources
from lab.schema.claim import FIGURE


def failures_beside(claim: ClaimStatus) -> list[CellStatus]:
    """Those that it cites, and those among its kin."""
    cited = (cell for statement in claim.statements for cell in statement.cells if cell.failure)
    return list({cell.path: cell for cell in (*cited, *claim.related_failures)}.values())


def sentence(sources: Sources, claim: str, place: int) -> Iterator[tuple[str, int | None]]:
    """A statement in pieces, where each figure comes with its entry."""
    record = sources.state.claim(claim)
    assert record
    for index, piece in enumerate(FIGURE.split(record.claim.statements[place].text)):
        if index % 2 == 0:
            yield piece, None
            continue
        figure, metric = figures.figure(sources.state, piece), piece.strip().rpartition(":")[2]
        path = figure.cell.path
        entry = sources.of_bar(path) if metric.endswith(".bar") else sources.of_metric(path, metric)
        yield with_interval(figure.value, *figure.interval or (None, None)), entry
