"""A command's options, and how a protocol may write them."""

import math
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from instruments import Column, Files, Instrument, Model, Role, Table
from instruments.handles import Provided

METRICS_FILE = "metrics.json"
PYTHON_VERSION = re.compile(r"3\.\d+(\.\d+)?")
EVERY_METRIC = "*"

Placeable = Files | Table | Model


@dataclass(frozen=True)
class Joined:
    """An argument with `${...}` in it. A column stands for a value that an earlier step has yet to give."""

    parts: tuple[str | Placeable | Provided | Column, ...]


Value = str | bool | int | float | Placeable | Provided | Joined


def joined(value: Any) -> Any:
    return Joined(tuple(value["$join"])) if isinstance(value, dict) and list(value) == ["$join"] else value


def spelled(literal: str | float) -> str:
    return str(literal).lower() if isinstance(literal, bool) else str(literal)


def _argument(value: object) -> object:
    if not isinstance(value := joined(value), Value):
        raise ValueError("expected text, a number, true, false, or a $reference to an input, a table or files")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("expected a finite number. To pass this as text, put it in quotes")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a program cannot be given a NUL character")
    return value


def _placeable(value: object) -> object:
    if isinstance(value, Provided):
        raise ValueError(f"{value.ref} cannot be placed. Pass its path under `run` or `env`")
    if not isinstance(value, Placeable):
        raise ValueError("expected a $reference. Declare the file under the protocol's `inputs`, and name it here")
    return value


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name):
        raise ValueError(f"{name!r} cannot be a name: use letters, digits, _ and -, beginning with a letter")
    return name


def _metric(name: str) -> str:
    if not re.fullmatch(r"[^\s${}](?:[^${}]{0,198}[^\s${}])?", name) or not name.isprintable():
        raise ValueError(f"{name[:60]!r} cannot name a metric: use up to 200 printable characters, without $ or braces")
    if name.endswith((".low", ".high", ".bar")):
        raise ValueError(f"{name!r} would read as a part of the metric {name.rpartition('.')[0]!r}: declare that one")
    return name


def is_metric_name(name: str) -> bool:
    try:
        return _metric(name) != EVERY_METRIC
    except ValueError:
        return False


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot be an environment variable: use letters, digits and _")
    if name.startswith("LAB_"):
        raise ValueError(f"{name} is reserved: variables that begin with LAB_ belong to the lab")
    return name


def _inside(written: str) -> str:
    path = PurePosixPath(written)
    if not written or path.is_absolute() or ".." in path.parts or re.search(r"[\0\\]", written):
        raise ValueError(f"{written!r} must be a path inside the step's folder, such as out/scores.csv")
    return path.as_posix()


def _output(path: str) -> str:
    if path == ".":
        raise ValueError("name a file or folder inside the step's folder, not the whole of it")
    return path


def _named_by_stem(written: object) -> object:
    """`[out/scores.csv]` is short for `{scores: out/scores.csv}`."""
    if not isinstance(written, list | tuple):
        return written
    named: dict[str, str] = {}
    for path in written:
        if not isinstance(path, str):
            raise ValueError("expected a list of paths, or a mapping from names, such as {scores: scores.csv}")
        if (stem := PurePosixPath(path).stem) in named:
            raise ValueError(f"{named[stem]!r} and {path!r} would both be named {stem!r}: write {{name: path}}")
        named[stem] = path
    return named


Argument = Annotated[Value, PlainValidator(_argument, json_schema_input_type=str | bool | int | float)]
Placed = Annotated[Placeable, PlainValidator(_placeable, json_schema_input_type=Files)]
Name = Annotated[str, AfterValidator(_name)]
MetricName = Annotated[str, AfterValidator(_metric)]
Variable = Annotated[str, AfterValidator(_variable)]
Place = Annotated[str, AfterValidator(_inside)]
OutputPath = Annotated[Place, AfterValidator(_output)]


class TableFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    file: OutputPath
    """The CSV, TSV, JSONL, Parquet or Inspect file that the program writes, or a pattern such as `out/**/*.jsonl`."""
    keys: tuple[str, ...] = ()
    """The columns that identify a row, and that joins use."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, written: Any) -> Any:
        return {"file": written} if isinstance(written, str) else written


class Environment(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    uv: Files | None = None
    """The pinned folder that holds pyproject.toml and uv.lock, such as $code."""
    requirements: Files | None = None
    """A pinned requirements file, such as $code/requirements.txt."""
    python: str | None = None
    """A version, such as "3.12". By default that in .python-version, or else the lab's own if the project allows it."""
    extras: tuple[str, ...] = ()
    """The project's optional dependencies to install."""
    groups: tuple[str, ...] = ()
    """Its dependency groups to install, besides the default ones."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.uv) == bool(self.requirements):
            raise ValueError("write either `{uv: $code}` or `{requirements: $code/requirements.txt}`")
        if self.requirements and (self.extras or self.groups):
            raise ValueError("only a `uv` project has `extras` and `groups`")
        if self.python is not None and not PYTHON_VERSION.fullmatch(self.python):
            raise ValueError('`python` is a version, such as "3.12"')
        return self

    @property
    def code(self) -> Files:
        code = self.uv or self.requirements
        assert code
        return code


class Retry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    on_exit: Annotated[tuple[Annotated[int, Field(strict=True, ge=1, le=255)], ...], Field(min_length=1)]
    """The exit statuses by which the program asks to be run again."""
    times: Annotated[int, Field(strict=True, ge=1, le=1000)]
    """The most retries, over all of the step's runs."""
    wait: Annotated[float, Field(strict=True, ge=0, le=86_400)] = 1
    """Seconds before the first retry. The wait doubles each time, up to five minutes."""


TableFiles = Annotated[
    dict[Name, TableFile],
    BeforeValidator(_named_by_stem, json_schema_input_type=dict[str, str | TableFile] | list[str]),
]
KeptFiles = Annotated[
    dict[Name, OutputPath], BeforeValidator(_named_by_stem, json_schema_input_type=dict[str, str] | list[str])
]


class CommandOptions(Instrument):
    model_config = ConfigDict(serialize_by_alias=True)

    # `run` is also the name of the method that every instrument has.
    run_: Annotated[list[Argument], Field(alias="run", min_length=1)]
    """The program and its arguments. A $reference becomes the path of a private copy."""
    metrics: Annotated[tuple[MetricName, ...], Role.SETUP] = ()
    """The names to read from the metrics.json that the program writes. Dots lead into nested objects. `"*"` records
    every other number in it too."""
    tables: Annotated[TableFiles, Role.SETUP] = Field(default_factory=dict)
    """The CSV or Parquet files that it writes, as `name: path` or `name: {file: path, keys: [column]}`."""
    files: Annotated[KeptFiles, Role.SETUP] = Field(default_factory=dict)
    """The files or folders to keep for later steps, as `name: path`."""
    environment: Environment | None = None
    """The Python environment to build and run it in: `{uv: $code}` or `{requirements: $code/requirements.txt}`."""
    env: dict[Variable, Argument] = Field(default_factory=dict)
    """Environment variables to set."""
    inputs: dict[Place, Placed] = Field(default_factory=dict)
    """What to put in its folder, as `path: $reference`, for a program that opens fixed paths."""
    device: Annotated[str, Role.SETUP, Field(min_length=1)] = "cpu"
    """The kind of device that its time is priced at."""
    retry: Annotated[Retry | None, Role.ATTEMPTS] = None
    """When to run it again, as in `{on_exit: [75], times: 20}`. It keeps its work in $checkpoint."""
    secrets: Annotated[tuple[Variable, ...], Role.ATTEMPTS] = ()
    """Variables of the lab's environment that it needs, and whose values are never stored."""

    @field_validator("run_", mode="before")
    @classmethod
    def _refuse_a_shell_line(cls, written: Any) -> Any:
        if not isinstance(written, list | tuple):
            raise ValueError("there is no shell, so write a list, as in `run: [python3, $script, $data]`")
        return written

    @field_validator("secrets")
    @classmethod
    def _refuse_a_secret_under_env(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if twice := [name for name in names if name in info.data.get("env", ())]:
            raise ValueError(f"`{twice[0]}` is also under `env`, which goes on record. Remove it there")
        return names

    def given(self) -> list[Value]:
        values = (*self.run_, *self.env.values(), *self.inputs.values())
        parts = (part for value in values for part in (value.parts if isinstance(value, Joined) else [value]))
        return [part for part in parts if not isinstance(part, Column)]

    def read_back(self) -> list[str]:
        """The paths that metrics and tables are read from."""
        return [METRICS_FILE] * bool(self.metrics) + [table.file for table in self.tables.values()]
