"""The lab report: one HTML file that shows the whole record."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lab.advisor.state import State
from lab.queries.claims import claim_status
from lab.queries.holdouts import holdout_view
from lab.queries.log import LogEntry
from lab.queries.numbers import count, number, with_interval
from lab.queries.status import IsAlive, protocol_status
from lab.render import html
from lab.render.report import gates, lenses, overview
from lab.render.report.figure import Figure
from lab.render.report.sources import Sources
from ledger import Blobs

MOST_LISTED = 10  # Or each of n failures would list all the others. But a claim shows every failure among its kin.
MOST_UNFOLDED = 12


def report(state: State, entries: Sequence[LogEntry], blobs: Blobs, is_alive: IsAlive) -> str:
    sources = Sources(state, entries, blobs)
    protocols = [protocol_status(state, name, is_alive, MOST_LISTED) for name in state.listed("protocols")]
    claims = [claim_status(state, name) for name in reversed(state.listed("claims"))]
    measured = {view.id: lenses.Measured.of(sources, view.id) for view in protocols}
    # The page's script finds each figure by its place in this list.
    figures: list[Figure] = []

    def placed(some: Sequence[Figure]) -> list[int]:
        figures.extend(some)
        return list(range(len(figures) - len(some), len(figures)))

    places = {
        "timeline": placed(overview.timelines(protocols, claims, entries)),
        "graph": placed([overview.phase_graph(state, protocols)]),
        "across": placed(lenses.across_protocols(list(measured.values()))),
        "lenses": {name: placed(found.figures()) for name, found in measured.items()},
        "gates": {
            (view.id, name): placed(gates.forests(sources, view, name)) for view in protocols for name in view.phases
        },
    }
    return html.render(
        Path(__file__).parent,
        {"figures": [figure.as_json() for figure in figures], "entries": [entry.as_json() for entry in entries]},
        claims=sorted(claims, key=lambda claim: bool(claim.note)),
        protocols=protocols,
        holdouts=[holdout_view(state, name) for name in state.listed("holdouts")],
        entries=entries,
        tally=Counter(view.state for view in protocols),
        unfolded=len(protocols) <= MOST_UNFOLDED,
        most_listed=MOST_LISTED,
        places=places,
        sources=sources,
        number=number,
        with_interval=with_interval,
        count=count,
    )
