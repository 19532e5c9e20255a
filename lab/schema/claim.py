"""A claim as it is written."""

import re
from typing import Literal

from pydantic import Field

from lab.schema.terms import Id, Prose
from lab.schema.value import Value

FIGURE = re.compile(r"\{([^{}]*)\}")  # {ID/phase:step.metric}, or {ID/phase/cell:step.metric}


class Statement(Value):
    text: Prose
    status: Literal["confirmed", "failed", "descriptive"] = Field(alias="as")
    cites: tuple[str, ...] = Field((), max_length=200, description="Each as ID/phase or ID/phase/cell.")


class Search(Value):
    query: Prose
    vocabulary: Literal["field", "project"]
    where: Prose
    found: tuple[Prose, ...]

    @property
    def wording(self) -> str:
        found = "; ".join(self.found) or "nothing"
        return f"Self-reported search of {self.where} for '{self.query}' ({self.vocabulary}): {found}"


class Claim(Value):
    id: Id
    title: Prose
    narrows: Id | None = None
    statements: tuple[Statement, ...] = Field(min_length=1, max_length=200)
    evidence: tuple[str, ...] = Field((), max_length=200, description="Phases or cells that answer the challenges.")
    prior_work: tuple[Search, ...] = ()
