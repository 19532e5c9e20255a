"""The base class of every instrument."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from instruments.errors import InstrumentError
from instruments.outputs import Outputs, Result
from instruments.traits import Traits

T = TypeVar("T")


class Confine(Protocol):
    def __call__(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        /,
        *,
        software: Iterable[Path] = (),
    ) -> list[str]:
        """`software` are further folders that it may read."""


class Role(StrEnum):
    """Marks a field, as in `seed: Annotated[int, Role.SEED]`. An unmarked field is part of the method.

    Models are known by their type. Data in an unmarked field counts as evaluation rows.
    """

    ROWS = "rows"  # What is measured.
    CALIBRATION = "calibration"  # Rows that prepare the measurement: calibration, donors, training.
    SEED = "seed"  # Left out of a protocol, the field takes the protocol's seed.
    SIZE = "size"  # Token limits, resamples.
    CONTROL = "control"  # Breaks the method on purpose. Another method, but work with the same one.
    SETUP = "setup"  # Changes no answer: devices, batch sizes, which outputs are kept.
    ATTEMPTS = "attempts"  # Changes nothing that it yields: retries, credentials.


@dataclass(frozen=True)
class Context:
    folder: Path  # Fresh and empty for each call, and removed once its result is stored.
    progress: Callable[[float], None] = lambda _share: None  # The share of this call that is done, 0 to 1.
    # In a served lab: from a program's arguments, variables and starting folder, the command line that runs it in the
    # sandbox, where only `folder` is writable. Start that with an empty environment.
    confine: Confine | None = None
    # The one-sided error rate at which the lab wants `Metric.at_level`: 0.025 on a first try, down to about 1e-7.
    level: float | None = None
    # The paths of `$checkpoint` and `$spent`, by name, if the step's options hold them. Both are writable.
    provided: Mapping[str, Path] = field(default_factory=dict)


class Instrument(BaseModel):
    """A measurement, whose fields are its options.

    Importing the class and calling `outputs`, `check` or `advice` must stay light: no torch. `shards`, `run` and
    `finish` are called in a worker process that outlives the step, so a module may cache what it loads.
    Whatever a worker prints is kept as the step's log.
    """

    # Schemas are built on first use, since most instruments that a process imports are only bases of others.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    # Pinned at registration. Raise it whenever the same options and inputs would give another result. Not inherited.
    behaviour_version: ClassVar[int | None] = None
    # The version that last changed how it computes intervals or draws simulations. Not inherited. For records of
    # earlier versions, `lab reproduce` lists ends that moved apart, and allows tallies their Monte Carlo error.
    intervals_version: ClassVar[int | None] = None
    # How far batching or other hardware may move its numbers: a share of their size, or of 1 if they are smaller.
    round_off: ClassVar[float] = 0
    # With no version, its source is pinned instead: the package that defines the class, and these modules or packages.
    also_pinned: ClassVar[tuple[str, ...]] = ()
    # How often a step may restart before a claim on it is challenged. None suits one that always gives one answer.
    max_resumes: ClassVar[int | None] = None
    traits: ClassVar[Traits] = Traits()

    @abstractmethod
    def outputs(self) -> Outputs: ...

    def check(self, protocol_folder: Path) -> None:
        """Raises InputError, before registration, for whatever would otherwise waste the cell's one verdict."""

    def advice(self) -> list[str]:
        """Doubts worth telling the author, which do not stop a registration."""
        return []

    def describe(self, metric: str) -> str | None:
        """The metric in words, such as "the mean of `loss`", for the sentence that a claim confirms."""
        return None

    def compares_same_items(self) -> bool:
        """Whether its conditions are measured on the same items, so that nothing about an item can confound them."""
        return False

    def retries(self) -> tuple[int, float]:
        """How often it runs again after raising `TryAgain`, and the seconds before the first time."""
        return 0, 0

    def secret_names(self) -> Sequence[str]:
        """The variables of the lab's environment that it needs, and whose values must never be stored."""
        return ()

    def shards(self) -> Sequence[Any]:
        """Picklable pieces of work, each worth some seconds. They depend on the options and inputs alone."""
        return [None]

    @abstractmethod
    def run(self, shard: Any, context: Context) -> Result: ...

    def finish(self, parts: Sequence[Result], context: Context) -> Result:
        """Joins the shards' results, which come in the order of `shards`.

        By default their tables are stacked, and each metric or file must come from one shard alone.
        """
        if len(parts) == 1:
            return parts[0]
        import pandas as pd

        whole = Result()
        for name in dict.fromkeys(name for part in parts for name in part.tables):
            frames = [part.tables[name] for part in parts if name in part.tables]
            whole.tables[name] = pd.concat(frames, ignore_index=True)
        whole.metrics, repeated_metrics = _given_once([part.metrics for part in parts])
        whole.files, repeated_files = _given_once([part.files for part in parts])
        # An instrument's own `finish` may call this one for the tables, and join the rest itself.
        if (repeated := repeated_metrics + repeated_files) and type(self).finish is Instrument.finish:
            message = f"More than one shard yielded `{repeated[0]}`, and the instrument does not say how to join them."
            raise InstrumentError(message, "Give it a `finish` method that does.")
        return whole

    def device_used(self) -> str:
        """The kind of device that the step's time is priced at. Called in the worker."""
        return "cpu"


def _given_once(shares: Sequence[Mapping[str, T]]) -> tuple[dict[str, T], list[str]]:
    """What exactly one of them holds, and the names that several do."""
    counts = Counter(name for share in shares for name in share)
    once = {name: item for share in shares for name, item in share.items() if counts[name] == 1}
    return once, [name for name in counts if name not in once]
