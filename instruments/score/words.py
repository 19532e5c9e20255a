"""Compares texts word by word, whatever their case, their spacing and the punctuation around a word."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from instruments.data.values import Floats
from instruments.score.cells import Positions, as_labels

_AROUND = "\"'`()[]{}\u2018\u2019\u201c\u201d\u00ab\u00bb"
# A sign, a leading point and what is inside a word all stay, so that -5, .5, 3.5 and 35 differ.
_BEFORE, _AFTER = _AROUND + "\u00bf\u00a1", _AROUND + ".,;:!?\u3002"


class Words(NamedTuple):
    lengths: Positions  # Of each text.
    row: Positions  # For each word of all the texts, in order: its text,
    word: Positions  # and a number that stands for it.


def split(one: "pd.Series[str]", other: "pd.Series[str]") -> tuple[Words, Words]:
    """Two columns of equal length, with their words numbered alike."""
    texts = pa.table({"text": pd.concat([one, other], ignore_index=True)})["text"].combine_chunks()
    lists = pc.utf8_split_whitespace(texts)
    spelt = pc.dictionary_encode(pc.list_flatten(lists))
    spellings = spelt.dictionary.to_pandas()
    which, row = np.asarray(spelt.indices), np.asarray(pc.list_parent_indices(lists))
    kept = (spellings != "").to_numpy()[which]
    word, row = pd.factorize(_plain(spellings))[0][which[kept]], row[kept]
    lengths, cut = np.bincount(row, minlength=len(texts)), np.searchsorted(row, len(one))
    return Words(lengths[: len(one)], row[:cut], word[:cut]), Words(
        lengths[len(one) :], row[cut:] - len(one), word[cut:]
    )


def _plain(words: "pd.Series[str]") -> "pd.Series[str]":
    folded = words.str.lower()
    if (foreign := ~words.str.isascii()).any():
        folded[foreign] = words[foreign].str.normalize("NFKC").str.casefold()
    bare = folded.str.lstrip(_BEFORE).str.rstrip(_AFTER)
    return as_labels(bare.mask(bare == "", folded))  # Punctuation that stands alone is a word.


def are_the_same(one: Words, other: Words) -> Floats:
    same = one.lengths == other.lengths
    here, there = same[one.row], same[other.row]
    same[one.row[here][one.word[here] != other.word[there]]] = False
    return np.asarray(same, dtype=float)


def f1(one: Words, other: Words) -> Floats:
    """A word counts as often as both texts have it."""
    size = 1 + max(one.word.max(initial=0), other.word.max(initial=0))
    (keys, times), (other_keys, other_times) = (
        np.unique(side.row * size + side.word, return_counts=True) for side in (one, other)
    )
    at = np.searchsorted(other_keys, keys).clip(max=len(other_keys) - 1)
    shared = np.bincount(keys // size, np.minimum(times, other_times[at]) * (other_keys[at] == keys), len(one.lengths))
    return 2 * shared / (one.lengths + other.lengths)
