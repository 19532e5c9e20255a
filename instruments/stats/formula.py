"""Model formulas, read as data.

formulaic evaluates whatever Python a formula holds, so a user's text never reaches it. This parser accepts column
names, a few transforms and the operators + * : ( ), and the design is then built from names of our own.
"""

import re
from dataclasses import dataclass
from itertools import product

from instruments.errors import InputError, suggest

TRANSFORMS = ("log", "log1p", "sqrt", "center", "scale", "C")
INTERCEPT = "Intercept"
MAX_LENGTH = 2_000
MAX_TERMS = 50
MAX_NESTING = 10

NAME = re.compile(r"[^\W\d][\w.]*|`[^`]+`")
TOKEN = re.compile(rf"{NAME.pattern}|\d+|\S")
GRAMMAR = (
    f"Write `outcome ~ a + b`, with a:b or a*b for interactions, `- 1` for no intercept, backticks round odd names, "
    f"and the transforms {', '.join(TRANSFORMS)}. Compute anything else in an earlier step."
)


@dataclass(frozen=True)
class Variable:
    column: str
    transforms: tuple[str, ...] = ()  # Innermost first.

    @property
    def label(self) -> str:
        label = self.column
        for transform in self.transforms:
            label = label if transform == "C" else f"{transform}({label})"
        return label


Term = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    outcome: Variable
    terms: tuple[Term, ...]
    intercept: bool

    @classmethod
    def parse(cls, text: str) -> "Formula":
        if len(text) > MAX_LENGTH:
            raise _refusal(f"is longer than {MAX_LENGTH:,} characters")
        return _Parser(text).formula()

    @property
    def predictors(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    def term_named(self, name: str | None) -> Term:
        """The term that `name` refers to, levels aside. The intercept is the empty term."""
        choices = {term_label(term): term for term in self.terms} | ({INTERCEPT: ()} if self.intercept else {})
        if name is None and len(self.terms) <= 1:
            return next(iter(choices.values()))
        for term in choices.values():
            pattern = ":".join(rf"{re.escape(variable.label)}(\[.*\])?" for variable in term) or INTERCEPT
            if re.fullmatch(pattern, name or ""):
                return term
        message = f"The formula has no term {name!r}." if name else "The formula has several terms; name one in `term`."
        raise InputError(message, suggest(name or "", choices), option="term")


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term) or INTERCEPT


class _Parser:
    """Recursive descent, from the loosest operator to the tightest: + then * then :."""

    def __init__(self, text: str) -> None:
        self.tokens: list[str] = ["", *reversed(TOKEN.findall(text))]

    def accept(self, token: str) -> bool:
        if found := self.tokens[-1] == token:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token) if token else "an operator or the end")

    def unexpected(self, wanted: str) -> InputError:
        if "|" in self.tokens:
            fix = "Leave out (1|subject): `mixed_model` takes `group: subject`. Random slopes are not supported."
            return InputError("The formula holds a random effect.", fix, option="formula")
        return _refusal(f"{f'has {self.tokens[-1]!r}' if self.tokens[-1] else 'ends'} where {wanted} should be")

    def formula(self) -> Formula:
        outcome = self.variable(0)
        self.expect("~")
        terms: list[Term] = []
        intercept, more = True, True
        while more:
            if self.accept("-"):
                self.expect("1")
                intercept = False
            elif self.accept("0"):
                intercept = False
            elif not self.accept("1"):
                terms = _merged(terms, self.crossing(0))
            more = self.accept("+") or self.tokens[-1] == "-"
        self.expect("")
        if not terms and not intercept:
            raise _refusal("has nothing to estimate")
        if any(variable.column == outcome.column for term in terms for variable in term):
            raise _refusal(f"has {outcome.column!r} on both sides")
        return Formula(outcome, tuple(terms), intercept)

    def crossing(self, depth: int) -> list[Term]:
        terms = self.interaction(depth)
        while self.accept("*"):
            others = self.interaction(depth)
            terms = _merged(terms, others, _interactions(terms, others))
        return terms

    def interaction(self, depth: int) -> list[Term]:
        terms = self.group(depth)
        while self.accept(":"):
            terms = _interactions(terms, self.group(depth))
        return terms

    def group(self, depth: int) -> list[Term]:
        if not self.opens(depth):
            return [(self.variable(depth),)]
        terms = self.crossing(depth + 1)
        while self.accept("+"):
            terms = _merged(terms, self.crossing(depth + 1))
        self.expect(")")
        return terms

    def variable(self, depth: int) -> Variable:
        if not NAME.fullmatch(self.tokens[-1]):
            raise self.unexpected("a column's name")
        name = self.tokens.pop()
        if not self.opens(depth):
            return Variable(name.strip("`"))
        if name not in TRANSFORMS:
            raise _refusal(f"calls {name!r}, which is no transform")
        inner = self.variable(depth + 1)
        self.expect(")")
        if "C" in inner.transforms or (name == "C" and inner.transforms):
            raise _refusal("combines C with another transform")
        return Variable(inner.column, (*inner.transforms, name))

    def opens(self, depth: int) -> bool:
        if depth > MAX_NESTING:
            raise _refusal(f"nests more than {MAX_NESTING} deep")
        return self.accept("(")


def _interactions(left: list[Term], right: list[Term]) -> list[Term]:
    return _merged([tuple(dict.fromkeys(one + other)) for one, other in product(left, right)])


def _merged(*lists: list[Term]) -> list[Term]:
    distinct: dict[frozenset[Variable], Term] = {}
    for terms in lists:
        for term in terms:
            distinct.setdefault(frozenset(term), term)
    if len(distinct) > MAX_TERMS:
        raise _refusal(f"expands to more than {MAX_TERMS} terms")
    return list(distinct.values())


def _refusal(fault: str) -> InputError:
    return InputError(f"The formula {fault}.", GRAMMAR, option="formula")
