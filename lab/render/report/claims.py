"""The entries behind a claim's figures."""

from collections.abc import Iterator

from lab.advisor import figures
from lab.advisor.citations import is_constant, split_figure
from lab.queries.claims import pieces
from lab.render.report.sources import Sources


def sentence(sources: Sources, claim: str, place: int) -> Iterator[tuple[str, int | None]]:
    """A statement in pieces, where each figure comes with its entry."""
    record = sources.state.claim(claim)
    assert record
    for text, reference in pieces(sources.state, record.claim.statements[place]):
        if reference is None:
            yield text, None
            continue
        if is_constant(sources.state, reference):
            yield text, sources.of_bar(reference)
            continue
        path, metric = figures.figure(sources.state, reference).cell.path, split_figure(sources.state, reference)[1]
        yield text, sources.of_bar(path) if metric.endswith(".bar") else sources.of_metric(path, metric)
