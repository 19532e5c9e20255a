"""Reads what any release stored as today's events. No other module knows an earlier format."""

from copy import deepcopy
from typing import Any

from lab.schema.events import KINDS, Event, Refusal, Registered, RunStarted

Fields = dict[str, Any]

# Format 1 pinned every instrument by its source. These are the built-in ones of release 0.2.0, which compute version 1.
_VERSION_1 = {
    "056185da9f2763b0968525b96e5a105d38177a2a2ac831b21721af7743ec26d4",
    "876511ccf10869582962bb6e6b8bd7723f310fb48d67ede17c25d64c8b83c04c",
    "9e592f7b26d6b43668556756fe4d3bb2cb666c3598d567f1cc5fe7d2e2e35fd5",
    "dfec6f853559063f1e8b0f002ab35af1e956d500cf5ee6c0130ebc2b8d86c4bc",
}

# Its advisor knew these instruments by name. Stored plans rest on this table, so it does not follow their classes.
_COMPARE = "Set the finding from {step} beside another flavor's with `compare`, which tells a reversal from an erasure."
_FLAVOR = "Run another flavor than {step} on the same model."
_LENS = [
    {"name": "floors", "fix": "Run `onset` over {step}, to show that it beats the floors."},
    {
        "name": "controls",
        "fix": "Run `onset` over {step} with a `control`, which should collapse.",
        "over": ["control"],
    },
    {"name": "robustness", "fix": _COMPARE, "over": ["step", "variant"], "if_effect": True},
    {"name": "robustness", "fix": _FLAVOR, "over": ["variant"], "needs_answer": False, "if_effect": False},
]
_CONFOUNDS = "Run `confounds` over the table behind the contrast of {cell}."
_CONTRAST = {"effect": True, "raises": [{"name": "confounds", "fix": _CONFOUNDS, "over": ["data"]}]}
_TRAITS: dict[str, Fields] = {
    "command": {"runs_code": True},
    "lens": {"variant": "flavor", "raises": _LENS},
    "onset": {"answers": ["floors", "controls"]},
    "contrast": _CONTRAST,
    "mixed_model": _CONTRAST,
    "logistic": {"effect": True},
    "compare": {"answers": ["robustness"]},
    "confounds": {"answers": ["confounds"]},
}
_CLUSTERED = ("mean", "proportion", "contrast", "rank_correlation", "logistic", "confounds")


def upgraded(kind: str, stored: Fields, format: int) -> Event:
    """`stored` is left as it is, since hashes and signatures are checked over it."""
    return KINDS[kind].model_validate(_from_format_1(kind, stored) if format < 2 else stored)


def _from_format_1(kind: str, fields: Fields) -> Fields:
    match kind:
        case Registered.kind:
            pins = fields["plan"]["instruments"]
            traits = {name: _TRAITS.get(name, {}) for name in pins}
            added = {"instruments": _as_versions(pins), "traits": traits, "exact_bars": True}
            return fields | {"plan": fields["plan"] | added | {"phases": _with_single_units(fields["plan"]["phases"])}}
        case RunStarted.kind:
            found = dict(fields["found"])
            sources = {key.partition(" ")[2]: found[key] for key in found if key.startswith("instrument ")}
            return fields | {"found": _as_versions(found), "sources": sources}
        case Refusal.kind:
            return fields | {"proposal": _from_format_1(fields["proposed"], fields["proposal"])}
    return fields


def _with_single_units(phases: list[Fields]) -> list[Fields]:
    """Several columns under `cluster` named one unit together, where today they would be crossed."""
    phases = deepcopy(phases)
    for step in (step for phase in phases for cell in phase["cells"] for step in cell["steps"]):
        if step["use"] in _CLUSTERED and len(columns := step["options"].get("cluster", ())) > 1:
            step["options"]["cluster"] = [columns]
    return phases


def _as_versions(pins: Fields) -> Fields:
    return {name: 1 if pin in _VERSION_1 else pin for name, pin in dict(pins).items()}
