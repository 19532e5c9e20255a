"""Drafts the protocol that confirms what `lab try` found."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lab.advisor.records import NO_ROWS, OPEN
from lab.advisor.state import State
from lab.queries.leaderboard import PHASE, STEP, Order, best_setting, order_of, reported
from lab.scaffold.tried_files import TriedFiles
from lab.schema import references
from lab.schema.errors import BadInput
from lab.schema.fixes import advise
from lab.schema.plan import CodePin, DataPin, Plan
from lab.schema.value import Value

SEEDS = 5
_PLAIN = re.compile(r"(?:--|[A-Za-z$./])[\w$./=@ -]*", re.ASCII)
_SEEN = "Its rows have been seen. Put unseen ones here."
_AS_TRIED = "A copy of what was tried. Later edits to the project are not in it."


class Recipe(Value):
    """What `lab try` registered, before it was pinned. It holds paths of this machine, so it is not in the ledger."""

    project: Path
    draft: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.draft["id"])

    @property
    def step(self) -> dict[str, Any]:
        return dict(self.draft["phases"][PHASE]["steps"][STEP])

    @property
    def swept(self) -> list[str]:
        return [name for name in self.draft["phases"][PHASE]["for_each"] if name != "seed"]

    @property
    def takes_seed(self) -> bool:
        words = (*self.step["run"], *self.step.get("env", {}).values())
        return any("${seed}" in word.replace("$${", "") for word in words)


def order_for(state: State, recipes: list[Recipe], lowest: str | None, highest: str | None) -> Order:
    for recipe in recipes:
        cells = state.cells(recipe.id)
        if any(state.stage(cell) in OPEN for cell in cells) or not reported(cells):
            raise BadInput(f"{recipe.id} has no result to build on.", advise("{status} shows why.", id=recipe.id))
    shared = set.intersection(*({*reported(state.cells(recipe.id))} for recipe in recipes))
    if not (order := order_of(shared, lowest, highest)):
        fix = advise("Name it, as in {new}.", id=recipes[0].id, highest=min(shared, default=None))
        raise BadInput("It is unclear which metric to confirm, and which end of it is good.", fix)
    best = [best_setting(state, recipe.id, order) for recipe in recipes]
    if len(recipes) > 1 and best[0] and best[0] == best[1]:
        raise BadInput(
            f"{' and '.join(map(_subject, recipes))} ran the same code, data and arguments, so neither can win.",
            "Name a baseline from another row of the leaderboard, or none.",
        )
    return order


def unseen_seeds(state: State, recipes: list[Recipe]) -> list[int]:
    keys = {NO_ROWS, *(key for recipe in recipes for cell in state.cells(recipe.id) for key in cell.profile.touches)}
    first = 1 + max((seed for key in keys for one in state.sightings(key).items for seed in one.seeds), default=0)
    return list(range(first, first + SEEDS))


@dataclass
class Confirmation:
    name: str
    files: TriedFiles
    plans: dict[str, Plan]  # Of the tries.
    order: Order
    seeds: list[int]
    _inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    _choices: dict[str, Any] = field(default_factory=dict)

    def text(self, winner: Recipe, baseline: Recipe | None = None) -> str:
        arms = {"winner": winner, **({"baseline": baseline} if baseline else {})}
        if baseline and (lacking := [recipe.id for recipe in arms.values() if not recipe.takes_seed]):
            fix = "Try it again with one, as in `seed=0` or `--seed 0`."
            raise BadInput(f"Two runs are compared seed by seed, and the command of {lacking[0]} has no seed.", fix)
        phases = [line for arm, recipe in arms.items() for line in self._arm(arm, recipe)]
        phases += self._test(winner, baseline)
        if self._choices:
            phases = ["  choose:", "    steps:", *_block(self._choices, 6), *phases]
        subject = _subject(winner)
        side = "higher" if self.order.highest else "lower"
        head = {
            "id": self.name,
            "title": f"Confirming {subject}",
            "hypothesis": f"On unseen data, the {self.order.metric} of {subject} is {side} than "
            + (f"that of {_subject(baseline)}." if baseline else "the bar."),
        }
        inputs = [
            line
            + f"  # {_SEEN}" * ("data" in given and not given.get("training"))
            + f"  # {_AS_TRIED}" * ("code" in given)
            for line, given in zip(_block(self._inputs, 2), self._inputs.values(), strict=True)
        ]
        return "\n".join([*_block(head, 0), "", "inputs:", *inputs, "", "phases:", *phases, ""])

    def _arm(self, arm: str, recipe: Recipe) -> list[str]:
        names = {name: self._input(name, self._as_tried(recipe, name)) for name in recipe.draft["inputs"]}
        if recipe.swept:
            step, sweep = ("best", "sweep") if arm == "winner" else ("best_baseline", "baseline_sweep")
            sweep = self._input(sweep, {"result": f"{recipe.id}/{PHASE}/{STEP}.metrics"})
            self._choices[step] = {"use": "select", "table": f"${sweep}", self.order.end: self.order.metric}
            names |= {variable: f"choose/{step}.{variable}" for variable in recipe.swept}
        options = references.map_leaves(recipe.step, str, lambda text: _renamed(text, names))
        about: dict[str, Any] = {"needs": ["choose"]} if recipe.swept else {}
        about |= {"for_each": {"seed": self.seeds}} if recipe.takes_seed else {}
        steps = _block(options | {"metrics": [self.order.metric]}, 8)
        return [f"  {arm}:", *_block(about, 4), "    steps:", f"      {STEP}:", *steps]

    def _test(self, winner: Recipe, baseline: Recipe | None) -> list[str]:
        end, comparison = ("low", "above") if self.order.highest else ("high", "below")
        if not winner.takes_seed:
            note = "    # A number that the program reports has no error rate, and confirms only on a first try."
            return [note, *_gate(f"{STEP}.{self.order.metric}", comparison, None)]
        x, y = (f"${arm}/{STEP}.metrics.{self.order.metric}" for arm in ("winner", "baseline"))
        if baseline:
            step = {"gain": {"use": "contrast", "x": x, "y": y, "pair": "seed"}}
            gate = _gate(f"gain.difference.{end}", comparison, 0)
        else:
            step, gate = {"over_seeds": {"use": "mean", "x": x}}, _gate(f"over_seeds.estimate.{end}", comparison, None)
        needs = _block({"needs": ["winner", "baseline"][: 1 + bool(baseline)]}, 4)
        return ["  compare:", *needs, "    steps:", *_block(step, 6), *gate]

    def _as_tried(self, recipe: Recipe, name: str) -> dict[str, Any]:
        given, pin = recipe.draft["inputs"][name], self.plans[recipe.id].inputs[name]
        assert isinstance(pin, CodePin | DataPin)
        return {**given, pin.kind: self.files.path(recipe.id, name, pin, recipe.project / given[pin.kind])}

    def _input(self, name: str, given: dict[str, Any]) -> str:
        """The two arms share what is the same file."""
        if same := [known for known, other in self._inputs.items() if other == given]:
            return same[0]
        while name in self._inputs:
            name += "_"
        self._inputs[name] = given
        return name


def _subject(recipe: Recipe) -> str:
    return f"the best of {recipe.id}" if recipe.swept else recipe.id


def _renamed(text: str, names: dict[str, str]) -> str:
    if references.is_reference(text) and not text.startswith("${"):
        head, rest = references.split_head(text)
        return f"${names.get(head, head)}{rest}"
    return re.sub(
        r"\$\$\{|\$\{(\w+)\}", lambda match: f"${{{names[match[1]]}}}" if match[1] in names else match[0], text
    )


def _gate(metric: str, comparison: str, bar: float | None) -> list[str]:
    checks = {"checks": [{"metric": metric, comparison: "BAR" if bar is None else bar}]}
    return ["    gate:", _block(checks, 6)[0] + "  # Set the bar." * (bar is None)]


def _block(values: dict[str, Any], indent: int) -> list[str]:
    """A line for each key."""
    return [f"{' ' * indent}{key}: {_inline(value)}" for key, value in values.items()]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and YAML(typ="safe").load(f"[{value}]") == [value]
    return value if is_plain else json.dumps(value, ensure_ascii=False)
