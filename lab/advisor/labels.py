"""The labels of a cell. The lab computes them; nobody declares them."""

from lab.advisor.records import CellRecord
from lab.advisor.sightings import reuse
from lab.advisor.state import State


def labels(state: State, cell: CellRecord) -> list[str]:
    plan, progress = state.plan(cell.protocol), state.progress(cell.protocol)
    applies: dict[str, bool] = {
        "exploratory": plan.kind == "exploratory",
        "sealed" if cell.sealed else "reused-data" if reuse(state, cell) else "prospective": bool(
            plan.phase[cell.phase].gate
        ),
        "unwitnessed": not is_witnessed(state, cell.protocol),
        "outdated": cell.outdated,
        "resumed": bool(cell.interruptions),
        "retried": bool(cell.retries),
        "carried-over": bool(cell.carried),
        "self-reviewed": is_self_reviewed(state, cell.protocol),
        **{"corrected" if after.relation == "correction" else after.relation: True for after in plan.after},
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
