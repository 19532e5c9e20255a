"""The options and checks that the model instruments share."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator
from tokenizers import Tokenizer

from instruments import Context, Instrument, Model, Result, Role, Table
from instruments.data.export import cells_of
from instruments.errors import InputError, suggest
from instruments.lenses.texts import Text, named, read_documents, read_prompts, require_columns
from instruments.models.config import TESTED, read_shape
from instruments.models.tokens import tokenizer_for_checks

if TYPE_CHECKING:
    import pandas as pd

    from instruments.models.network import Network

Seed = Annotated[int, Role.SEED]
POSITION = ("document", "position")


class ModelStep(Instrument):
    round_off = 1e-4  # In float32. Sums over a vocabulary come out otherwise in another order.

    model: Model
    """A causal language model with safetensors weights."""
    max_tokens: Annotated[int, Role.SIZE, Field(ge=2)] = 128
    """Documents are cut at this many tokens. A longer prompt is refused."""
    dtype: Literal["float32", "tf32", "bfloat16", "float16"] = "float32"
    """The arithmetic of the model's blocks. tf32 is float32 with faster, coarser products on CUDA."""
    device: Annotated[str, Role.SETUP, Field(pattern=r"^(auto|cpu|cuda(:[0-9]{1,2})?)$")] = "auto"
    """auto, cpu, cuda or cuda:N. auto takes CUDA where there is one."""
    batch_tokens: Annotated[int | None, Role.SETUP, Field(ge=1)] = None
    """Tokens run at once. By default it suits the device's memory. It is halved whenever that runs out."""

    def check(self, protocol_folder: Path) -> None:
        shape = read_shape(self.model)
        if shape.context and self.max_tokens > shape.context:
            raise InputError(
                f"`max_tokens` is {self.max_tokens:,}, but {self.model.name} reads at most {shape.context:,} tokens.",
                f"Set `max_tokens: {shape.context}` or less.",
                option="max_tokens",
            )
        self.check_inputs(tokenizer_for_checks(self.model))

    def check_inputs(self, tokenizer: Tokenizer) -> None:
        """Checks whatever is ready. The rest is checked by `shards`, when it is."""

    def advice(self) -> list[str]:
        family, doubts = read_shape(self.model).family, []
        if family not in TESTED:
            doubts.append(
                f"{family} is not a tested family. It is checked when it loads, and a refusal then ends the cell: "
                "rehearse it first."
            )
        if self.dtype in ("bfloat16", "float16"):
            doubts.append(f"In {self.dtype} near ties fall differently, and may depend on the batch and the device.")
        return doubts

    def device_used(self) -> str:
        from instruments.models.devices import choose_device

        return choose_device(self.device).type

    @contextmanager
    def network(self) -> Iterator[Network]:
        """The loaded model, under this step's arithmetic."""
        import torch

        from instruments.models.devices import arithmetic, choose_device
        from instruments.models.loading import load

        device = choose_device(self.device)
        with arithmetic(device, tf32=False):
            network = load(self.model, getattr(torch, self.dtype.replace("tf32", "float32")), device)
        network.use_tf32(self.dtype == "tf32")
        with arithmetic(device, tf32=self.dtype == "tf32"):
            yield network

    def documents_of(self, table: Table | None, option: str, tokenizer: Tokenizer) -> list[Text]:
        """Empty if the table is not given, or not made yet."""
        if table is None or not is_ready(table, option, ["text"]):
            return []
        return self.known_to_model(read_documents(table, option, tokenizer, self.max_tokens))

    def known_to_model(self, texts: list[Text]) -> list[Text]:
        size = read_shape(self.model).vocabulary
        if size and (highest := max((max(text.tokens) for text in texts), default=0)) >= size:
            raise InputError(
                f"The tokenizer of {self.model.name} gives token {highest:,}, but the model knows only {size:,}.",
                "Save the model with the tokenizer that it was trained with.",
                option="model",
            )
        return texts


class TextStep(ModelStep):
    documents: Annotated[Table | None, Role.ROWS] = None
    """Rows with a `text` column. Every position but the first is scored."""
    prompts: Annotated[Table | None, Role.ROWS] = None
    """In place of `documents`: rows of `prompt` and `answer`. Only each prompt's last token is scored."""
    separator: str = " "
    """Goes between a prompt and its answer, unless one of them already has white space there."""
    carry: Annotated[tuple[str, ...] | None, Role.SETUP] = None
    """The data's columns to copy into `positions`. By default, all but `text`. Leave `prompt` and `answer` out to keep
    the table free of the data's text."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.documents is None) == (self.prompts is None):
            raise ValueError("give either `documents` or `prompts`")
        return self

    @property
    def source(self) -> Table:
        source = self.documents or self.prompts
        assert source is not None
        return source

    def texts(self, tokenizer: Tokenizer) -> list[Text]:
        """Empty if the table is not made yet."""
        if self.prompts is None:
            return self.documents_of(self.documents, "documents", tokenizer)
        if not is_ready(self.prompts, "prompts", ["prompt", "answer"]):
            return []
        return self.known_to_model(read_prompts(self.prompts, tokenizer, self.max_tokens, self.separator))

    def fact_columns(self) -> tuple[str, ...]:
        """What the intact model alone tells of a position."""
        about_answer = ("correct", "multi_token_answer") if self.prompts else ()
        return "target", "target_log_prob", "margin", "length", *about_answer

    def sorted_tables(self, parts: Sequence[Result], context: Context) -> dict[str, pd.DataFrame]:
        """By document and position. Each position's own rows come from one shard, and are in order already."""
        tables = Instrument.finish(self, parts, context).tables
        return {name: table.sort_values(list(POSITION), ignore_index=True) for name, table in tables.items()}

    def with_source_columns(self, own: Sequence[str]) -> tuple[str, ...] | None:
        """The columns of a table that gets the source's other columns, if the source declares them."""
        return None if self.source.columns is None else (*own, *self._carried(self.source.columns, own).values())

    def join_source(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Values stay as they were written, so that a label is the same here as in the data."""
        from instruments.data.frames import SEPARATORS, with_texts

        rows = with_texts(self.source.written().copy(deep=False), Path(self.source.ref))
        names, separators = self._carried(list(rows.columns), list(frame.columns)), rows.attrs.get(SEPARATORS, {})
        rows = rows[list(names)].rename(columns=names)
        for name in rows.columns[[kind.kind == "O" for kind in rows.dtypes]]:
            if any(isinstance(cell, list | dict) for cell in cells_of(rows[name])):
                rows[name] = [cell if cell is None else json.dumps(cell, default=str) for cell in cells_of(rows[name])]
        frame = frame.join(rows, on="document")
        frame.attrs = {SEPARATORS: {new: separators[name] for name, new in names.items() if name in separators}}
        return frame

    def _carried(self, theirs: Sequence[str], own: Sequence[str]) -> dict[str, str]:
        """Each carried column's name here. A name of ours gets a prefix."""
        if absent := next((name for name in self.carry or () if name not in theirs), None):
            message = f"{named(self.source, 'documents')} has no `{absent}` column to carry."
            raise InputError(message, suggest(absent, theirs), option="carry")
        names = {}
        for name in theirs:
            names[name] = name
            while names[name] in own or (names[name] != name and names[name] in theirs):
                names[name] = f"data_{names[name]}"
        wanted = set(theirs) - {"text"} if self.carry is None else self.carry
        return {name: new for name, new in names.items() if name in wanted}


def is_ready(table: Table, option: str, columns: Sequence[str]) -> bool:
    """A table that an earlier step has yet to make can still be held to the columns that it declares."""
    if not table.ready:
        require_columns(table, option, columns, table.columns)
    return table.ready
