"""`cells: each`: every cell of a gate is one comparison, and they share one error rate (Bonferroni).

The share is written into the plan as each checked step's `confidence`, so the interval that is shown is the one judged.
"""

from instruments import InputError, Instrument
from lab.advisor.sightings import EXCLUDED, ROWS, UNITS
from lab.schema.terms import Gate


def corrected(gate: Gate | None, cells: int, step: str, instrument: Instrument) -> dict[str, float]:
    """The options that change."""
    if not gate or gate.cells != "each":
        return {}
    checks = [check for check in gate.checks if check.step == step]
    own, is_program = getattr(instrument, "confidence", None), instrument.traits.runs_code
    if not (tests := [check for check in checks if is_program or check.name not in (ROWS, UNITS, EXCLUDED)]):
        return {}
    for check in tests:
        if is_program or not isinstance(own, float) or check.end != ("low" if check.wants_more else "high"):
            raise InputError(
                f"`cells: each` corrects the intervals of the lab's statistics, which `{check.metric} {check.wording}` "
                "does not rest on.",
                "Hold a statistic's `.low` above a bar, or its `.high` below one. Move any other check to `guards`.",
            )
    assert isinstance(own, float)
    shared = round(1 - (1 - own) / cells, 15)
    limits = (getattr(mark, "le", 1) for mark in type(instrument).model_fields["confidence"].metadata)
    if shared > (most := min(limits, default=1)):
        message = f"{cells:,} comparisons need a confidence of {shared:.8g} each, and the most is {most:g}."
        raise InputError(message, "Make fewer comparisons.")
    return {"confidence": shared}
