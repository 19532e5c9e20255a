"""Reads documents and prompts, and refuses those that cannot be measured."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from instruments import InputError, Table
from instruments.data import find_column
from instruments.data.identity import hash_text
from instruments.models.tokens import Tokens, encode, encode_prompts

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Text:
    document: int  # The row's number in its file.
    tokens: Tokens
    digest: str  # Of the whole text, before it was cut.
    answer: Tokens = ()  # Only a prompt has one.

    @property
    def scored(self) -> range:
        """Position 0 has no context. Of a prompt only the last position counts."""
        return range(len(self.tokens) - 1 if self.answer else 1, len(self.tokens))

    @property
    def fingerprints(self) -> tuple[str, str]:
        """Two texts overlap if they share either: they are the same as written, or the same as the model sees them."""
        return self.digest, digest_of([self.tokens])


def digest_of(documents: Iterable[Tokens]) -> str:
    return hashlib.sha256("".join(map(repr, documents)).encode()).hexdigest()


def named(table: Table, option: str) -> str:
    return table.ref or f"`{option}`"


def require_columns(table: Table, option: str, wanted: Sequence[str], present: Iterable[object] | None) -> None:
    """`present` is None where only the run can tell."""
    if present is None:
        return
    names = [str(name) for name in present]
    for name in wanted:
        if find_column(name, names) is None:
            fix = f"Name the column `{name}`. The columns are: {', '.join(names[:12])}."
            if name == "text" and option == "documents" and "prompt" in names:
                fix = "It holds prompts: give it as `prompts`, not `documents`."
            raise InputError(f"{named(table, option)} has no `{name}` column.", fix, option=option)


def read_columns(table: Table, option: str, wanted: Sequence[str]) -> pd.DataFrame:
    """Those columns as text, none of it blank."""
    frame = table.frame()
    if frame.empty:
        raise InputError(f"{named(table, option)} has no rows.", "Give it some.", option=option)
    require_columns(table, option, wanted, frame.columns)
    texts = (
        frame[[find_column(name, frame.columns) for name in wanted]]
        .set_axis([*wanted], axis=1)
        .astype("str")
        .fillna("")
    )
    for name in wanted:
        if len(blank := texts.index[texts[name].str.strip() == ""]):
            raise InputError(
                f"`{name}` is empty in {rows_named(list(blank))} of {named(table, option)}.",
                "Fill it in or remove the row: no row is dropped silently.",
                option=option,
            )
    return texts


def read_documents(table: Table, option: str, tokenizer: Tokenizer, max_tokens: int) -> list[Text]:
    column = read_columns(table, option, ["text"])["text"]
    encoded = encode(tokenizer, column.tolist(), max_tokens)
    texts = [
        Text(row, tokens, hash_text(text)) for row, text, tokens in zip(column.index, column, encoded, strict=True)
    ]
    _require_context(texts, table, option)
    return texts


def read_prompts(table: Table, tokenizer: Tokenizer, max_tokens: int, separator: str) -> list[Text]:
    frame = read_columns(table, "prompts", ["prompt", "answer"])
    encoded = encode_prompts(tokenizer, frame["prompt"].tolist(), frame["answer"].tolist(), separator)
    texts = [
        Text(row, tokens, hash_text(prompt), answer)
        for row, prompt, (tokens, answer) in zip(frame.index, frame["prompt"], encoded, strict=True)
    ]
    where = named(table, "prompts")
    if lost := [text.document for text in texts if not text.answer]:
        message = f"The answer in {rows_named(lost)} of {where} has no token."
        raise InputError(message, "Write it in characters that the tokenizer keeps.", option="prompts")
    if long := [text.document for text in texts if len(text.tokens) > max_tokens]:
        raise InputError(
            f"The prompt in {rows_named(long)} of {where} is over {max_tokens} tokens long, and none is ever cut.",
            f"Set `max_tokens: {max(len(text.tokens) for text in texts)}`, or shorten it.",
            option="max_tokens",
        )
    _require_context(texts, table, "prompts")
    return texts


def refuse_overlap(measured: Sequence[Text], fingerprints: Iterable[str], what: str, option: str) -> None:
    taken = set(fingerprints)
    if shared := [text.document for text in measured if not taken.isdisjoint(text.fingerprints)]:
        raise InputError(
            f"The evaluation rows overlap {what}: the text in {rows_named(shared)} is in both, "
            "in full or as far as `max_tokens` reads.",
            "Keep the two apart, for instance with `rows: [start, stop]` ranges that do not meet.",
            option=option,
        )


def rows_named(rows: Sequence[int]) -> str:
    shown = ", ".join(map(str, rows[:3])) + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")
    return f"row{'s' if len(rows) > 1 else ''} {shown}"


def _require_context(texts: Sequence[Text], table: Table, option: str) -> None:
    if short := [text.document for text in texts if len(text.tokens) < 2]:
        raise InputError(
            f"The text in {rows_named(short)} of {named(table, option)} is under two tokens long, "
            "and the first position is never used.",
            "Lengthen it or remove the row.",
            option=option,
        )
