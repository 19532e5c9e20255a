"""Pins a holdout. A draft is checked and rehearsed on its published sample."""

from pathlib import Path

from instruments import Files, Handle, InputError, Table
from instruments.errors import suggest
from lab.advisor.state import State
from lab.registration.holdout_steps import scorer_input
from lab.registration.pinning import holdout_handle
from lab.schema.fixes import advise
from lab.schema.plan import HoldoutPin, Pin
from lab.store.snapshots import unpack
from ledger import Blobs


def pin_holdout(
    state: State, blobs: Blobs, name: str, holdout: str, scratch: Path, *, enforced: bool
) -> dict[str, tuple[Pin, Handle]]:
    """By the input's name. The reviewer's scorer is pinned beside it."""
    if not (found := state.holdout(holdout)):
        names = state.listed("holdouts")
        fix = suggest(holdout, names) if names else advise("A reviewer makes one with {seal}.", name=holdout, file=None)
        raise InputError(f"There is no holdout `{holdout}`.", fix)
    seal = found.seal
    facts = {one: getattr(seal, one) for one in HoldoutPin.FACTS}
    pin = HoldoutPin(name=holdout, rows=seal.parts[0].rows, enforced=enforced, **facts)
    rows = (
        holdout_handle(pin, unpack(seal.sample, blobs, scratch / name)) if seal.sample else Table(columns=pin.columns)
    )
    pinned: dict[str, tuple[Pin, Handle]] = {name: (pin, rows)}
    if seal.scorer:
        pinned[scorer_input(name)] = seal.scorer, Files(path=unpack(seal.scorer, blobs, scratch / name / ".scorer"))
    return pinned
