"""Turns the text of a draft's option into what a plan holds: variables filled in, and `${name}` as references."""

import json
import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from instruments import InputError, Table
from instruments.errors import suggest
from lab.registration.binding import Binder, Chosen, Yield
from lab.schema import references
from lab.schema.draft import Draft
from lab.schema.references import JOIN
from lab.schema.terms import Scalar

_PLACEHOLDER = re.compile(r"(\$\$\{|\$\{[^${}]*\})")
_SETTING = re.compile(
    r"\bfor (\w+) in |(?:^|[;&\n(]|export )[ \t]*(\w+)=(?!\"?\$\{?\2\b)(?=[^\n;&]{0,500}(?:[\n;]|&&))"
)
_OVERRIDE = re.compile(r"\+{0,2}(\w+)=[^$]+")
_INTERVAL_END = re.compile(r"\.(low|high)$")


@dataclass
class Filler:
    """`$seed` stays a reference, so that the advisor can tell a seed from a method."""

    draft: Draft
    binder: Binder  # Of the cell, as far as it is compiled.
    variables: dict[str, Scalar]
    unknown: list[str] = field(default_factory=list)  # Placeholders that were left for the program.
    _filled: set[str] = field(default_factory=set)
    _overridden: set[str] = field(default_factory=set)  # As by `seed=42`, to which Hydra's own `${seed}` refers.

    def fill(self, text: str) -> Any:
        if override := _OVERRIDE.fullmatch(text):
            self._overridden.add(override[1])
        if (match := _PLACEHOLDER.match(text)) and references.is_reference(text):
            name, rest = match[1][2:-1], text[match.end() :]
            if not self._reference(name):
                fix = f"{suggest(name, self._names())} Write `${text}` to pass it on as it is."
                raise InputError(f"`{match[1]}` names no input, variable or earlier step.", fix)
            is_path = self.binder.separators.get(name) == "/" and re.fullmatch(r"/[^:,\s]*", rest)
            if is_path or (name in self.variables and not rest):
                return self.fill(f"${name}{rest}")
        elif references.is_reference(text):
            return self._whole(text)
        self._refuse_bare_names(text)
        escaped = text.startswith("$$") and not text.startswith("$${")
        parts = self._parts(references.unescape(text) if escaped else text, escaped)
        return {JOIN: parts} if any(map(references.is_reference, parts)) else "".join(parts)

    def doubts(self) -> list[str]:
        """About the step that was last filled in."""
        unknown, self.unknown = dict.fromkeys(self.unknown), []
        both, self._filled, self._overridden = sorted(self._filled & self._overridden), set(), set()
        return [
            f"`{one}` names nothing in the protocol, so the program gets it as it is. If that is meant, write `${one}`."
            for one in unknown
        ] + [
            f"`${{{name}}}` gets the protocol's `{name}`, not the value that the step gives as `{name}=`. "
            f"To leave it to the program, write `$${{{name}}}`."
            for name in both
        ]

    def _whole(self, text: str) -> Any:
        """A reference, perhaps with variables in its file's or column's name."""
        text = _PLACEHOLDER.sub(lambda match: self._word(match[1], text), text)
        head, rest = references.split_head(text)
        if head not in self.variables or head == "seed" or (rest.startswith("/") and head in self.draft.phases):
            return text
        value = self.variables[head]
        if isinstance(value, str) and _is_whole_reference(value):
            return value + rest
        if rest:
            raise _not_filled_in(head, text)
        return self._without_variables().fill(value) if isinstance(value, str) and "${" in value else value

    def _word(self, placeholder: str, text: str) -> str:
        if (name := placeholder[2:-1]) not in self.variables:
            fix = "Begin with a placeholder too, as in `${code}/${name}`."
            raise InputError(f"Only a `for_each` variable can stand inside the reference `{text}`.", fix)
        return references.spelt(self.variables[name])

    def _parts(self, text: str, escaped: bool = False) -> list[str]:
        """Escaped texts and references. Neighbouring texts are one, so that each value has one form."""
        parts, own = list[str](), self._set_for_a_shell(text)
        literal, text = ("$", text[1:]) if escaped else ("", text)
        for index, piece in enumerate(_PLACEHOLDER.split(text)):
            for part in self._placeholder(piece, own) if index % 2 else [references.escape(piece)]:
                if references.is_reference(part):
                    parts, literal = [*parts, references.escape(literal), part], ""
                else:
                    literal += references.unescape(part)
        return [part for part in (*parts, references.escape(literal)) if part]

    def _placeholder(self, piece: str, own: set[str]) -> list[str]:
        if piece == "$${":
            return [piece]
        if piece[2:-1] in own:
            return [references.escape(piece)]
        if not (reference := self._reference(piece[2:-1])):
            self._refuse_a_slip(piece)
            self.unknown.append(piece)
            return [references.escape(piece)]
        self._filled.add(piece[2:-1])
        value = self._whole(reference)
        if isinstance(value, dict):
            return list(value[JOIN])
        return [value if isinstance(value, str) else references.spelt(value)]

    def _reference(self, name: str) -> str | None:
        """None for what is not the protocol's, such as a shell's `${HOME}` or Hydra's `${model.lr}`."""
        head, rest = references.split_head(f"${name}")
        if not rest:
            return f"${name}" if head in self._names() else None
        if rest.startswith("/") and "/" in (self.binder.separators.get(head), self._separator_behind(head)):
            return f"${name}"
        phase, path = (head, rest[1:]) if rest.startswith("/") else ("", name)
        step, dot, inner = path.partition(".")
        if phase in self.draft.phases and dot:
            outputs = self.binder.outputs(f"${name}", phase, step)[0][1]
        elif not phase and dot and step in (earlier := self.binder.yielded(self.binder.phase, self.binder.cell)):
            outputs = earlier[step]
        else:
            return None
        reference = f"${name.removesuffix(inner)}{_within(outputs, inner, name)}"
        if references.parse(reference, self.binder.separators).column:
            self.binder.refuse_several_cells(reference)
        return reference

    def _separator_behind(self, variable: str) -> str | None:
        value = self.variables.get(variable)
        return self.binder.separators.get(value[1:]) if isinstance(value, str) and value.startswith("$") else None

    def _names(self) -> list[str]:
        return [*self.variables, *self.binder.separators, *references.BUILT_IN]

    def _without_variables(self) -> "Filler":
        return replace(self, variables={})

    def _set_for_a_shell(self, text: str) -> set[str]:
        """The variables that a script sets itself, and those of `env` that have the name of one of the lab's paths."""
        own = {looped or assigned for looped, assigned in _SETTING.findall(text)}
        envs = ((step.model_extra or {}).get("env") for step in self.draft.phases[self.binder.phase].steps.values())
        return own | {name for env in envs if isinstance(env, dict) for name in references.PROVIDED if name in env}

    def _refuse_bare_names(self, text: str) -> None:
        names = {*self._names()} - self._set_for_a_shell(text) if "$" in text else ()
        for match in () if text.startswith("$$") else references.HEAD.finditer(text):
            if match[1] in names:
                raise _not_filled_in(match[1], text)

    def _refuse_a_slip(self, piece: str) -> None:
        """A name close to that of a variable which nothing uses, so that every cell would do the same."""
        steps = json.dumps(self.draft.phases[self.binder.phase].as_json()["steps"])
        unused = [name for name in self.variables if not re.search(rf"\$\{{?{name}(?![\w-])", steps)]
        if near := get_close_matches(piece[2:-1], unused, n=1):
            fix = f"Did you mean `${{{near[0]}}}`? Write `${piece}` to pass it on as it is."
            raise InputError(f"`{piece}` names no input, variable or earlier step.", fix)


def _is_whole_reference(text: str) -> bool:
    return references.is_reference(text) and not text.startswith("${")


def _not_filled_in(name: str, text: str) -> InputError:
    return InputError(f"`${name}` is not filled in inside the text `{text}`.", f"Write `${{{name}}}`.")


def _within(outputs: Yield, inner: str, name: str) -> str:
    """What follows the step in a reference. A metric or a declared column may be named without its table."""
    if isinstance(outputs.get(inner), Chosen):  # Even if the step that chose it has a metric of that name.
        return inner
    columns = {key: one.columns or () for key, one in outputs.items() if isinstance(one, Table)}
    for column in (inner, _INTERVAL_END.sub(r"_\1", inner)):
        holders = [table for table in columns if column in columns[table]]
        if "metrics" in holders and inner in outputs:
            step = name.removesuffix(inner)
            fix = f"Write `${{{step}metrics.{inner}}}` for the metric, or `${name}` as a whole item for the other."
            raise InputError(f"`${{{name}}}` names both a metric and another output of that step.", fix)
        if "metrics" in holders or (holders and inner not in outputs):
            return f"{'metrics' if 'metrics' in holders else holders[0]}.{column}"
    if references.split_head(f"${inner}")[0] in outputs:
        return inner
    known = [*outputs, *(column for names in columns.values() for column in names)]
    fix = f"{suggest(inner, known)} Write `$${{{name}}}` to pass it on as it is."
    raise InputError(f"`${{{name}}}` names no metric or output of that step.", fix)
