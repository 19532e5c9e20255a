"""A protocol as it is written."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, StrictBool, StrictInt, field_validator, model_validator

from lab.schema.terms import Check, Gate, Name, Preamble, Prose, Scalar
from lab.schema.value import Value

RowNumber = Annotated[StrictInt, Field(ge=0)]


class Input(Value):
    model: str | None = Field(None, description="A hub name or a folder.")
    data: str | None = Field(None, description="A file, a folder or an hf:// file.")
    code: str | None = Field(None, description="A file, a folder or an hf:// path.")
    result: str | None = Field(None, description="A table of another protocol, as ID/phase/step.table.")
    holdout: Name | None = Field(None, description="Data that a reviewer sealed, which only the lab scores on.")
    subject: Prose | None = Field(None, max_length=200, description="A system under test with no weights to hash.")
    revision: str | None = Field(None, description="The model's branch, tag or commit on the hub.")
    rev: str | None = Field(None, min_length=1, description="The git commit, branch or tag of the code, such as HEAD.")
    rows: tuple[RowNumber, RowNumber] | None = Field(None, description="[start, stop) of the data.")
    training: StrictBool = Field(False, description="The data is learnt from, not evaluated on.")
    hide: tuple[str, ...] = Field((), description="Columns of the data that programs are not given.")

    @field_validator("hide", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(bool(kind) for kind in (self.model, self.data, self.code, self.result, self.subject, self.holdout)) != 1:
            raise ValueError(
                "an input has exactly one kind\nGive `model`, `subject`, `data`, `holdout`, `code` or `result`."
            )
        if not self.data and (self.rows or self.training or self.hide):
            raise ValueError("only data has `rows`, `training` and `hide`\nRemove them.")
        if self.code and self.revision:
            raise ValueError("only a model has a `revision`\nFor a commit of code, write `rev`.")
        if self.rev and (not self.code or self.code.startswith("hf://")):
            raise ValueError("only code in a git repository has a `rev`\nRemove it. A model has a `revision`.")
        if not self.model and self.revision:
            raise ValueError("only a model has a `revision`\nRemove it.")
        if self.rows and self.rows[0] >= self.rows[1]:
            raise ValueError("`rows` selects nothing\nWrite [start, stop) with start below stop, counting from 0.")
        return self


class DraftStep(Value):
    """An instrument; the other keys are its options."""

    model_config = ConfigDict(extra="allow")
    use: str


class AnyOf(Value):
    any: tuple[str, ...] = Field(min_length=1)


class DraftPhase(Value):
    needs: tuple[str, ...] | AnyOf = ()
    on_failure_of: str | None = None
    planned: Prose | None = None
    for_each: dict[Name, Annotated[tuple[Scalar, ...], Field(min_length=1)]] = {}
    steps: dict[Name, DraftStep] = {}
    gate: Gate | None = None
    surprises: tuple[Check, ...] = ()

    @field_validator("needs", mode="before")
    @classmethod
    def _is_a_list_or_routes(cls, value: Any) -> Any:
        names = value.get("any") if isinstance(value, dict) and len(value) == 1 else value
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("expected a list of phases\nWrite `[first, second]` or `{any: [first, second]}`.")
        return value

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.planned and (self.steps or self.gate or self.for_each or self.surprises or self.on_failure_of):
            raise ValueError("a planned phase has only `needs`\nRemove `planned` if the phase is designed.")
        if not self.planned and not self.steps:
            raise ValueError("the phase has no steps\nAdd `steps`, or hold its place with `planned: TEXT`.")
        if self.on_failure_of and self.gate:
            raise ValueError("an autopsy has no gate, which would be a second try\nRemove `gate`.")
        return self


class Draft(Preamble):
    inputs: dict[Name, Input] = {}
    phases: dict[Name, DraftPhase] = Field(min_length=1)
