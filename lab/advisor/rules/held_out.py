"""`held-out`: a gate is not judged on rows that were trained on."""

from lab.advisor.sightings import STRAY, share_trained_on
from lab.advisor.state import State
from lab.schema.errors import Refused

RULE = "held-out"


def apart_from_training(state: State, protocol: str) -> None:
    for cell in state.cells(protocol):
        if cell.binding and (share := share_trained_on(state, cell)) > STRAY:
            message = f"{share:.1%} of the rows that `{cell.phase}` is judged on are also among its training rows."
            fix = f"Take them out of one of the two, as with `rows` that do not overlap. Up to {STRAY:.0%} may stay."
            raise Refused(RULE, message, fix)
