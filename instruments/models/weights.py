"""Identifies a model's weights without torch."""

import hashlib
import json
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from instruments import Model
from instruments.models.locate import weight_files

# Where a checkpoint keeps its head; after those, the embeddings that a tied head shares.
HEAD_NAMES = ("lm_head.weight", "embed_out.weight", "wte.weight", "embed_tokens.weight")
STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@lru_cache(maxsize=8)
def weights_digest(model: Model) -> str:
    """Of the weight files alone, so that it is the same in any lab and under any name."""
    digest = hashlib.sha256()
    for name in weight_files(model.path, model.name):
        with (model.path / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def head_corners(model: Model) -> NDArray[np.float32] | None:
    """The first and last four rows of the unembedding, if it has a usual name. safetensors' numpy reader lacks BF16."""
    found = []
    for name in weight_files(model.path, model.name):
        with (model.path / name).open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            found += [(key, entry, name, file.tell()) for key, entry in header.items()]
    for _, entry, name, start in (place for ending in HEAD_NAMES for place in found if place[0].endswith(ending)):
        if kind := STORED_AS.get(entry["dtype"]):
            stored = np.memmap(model.path / name, kind, "r", start + entry["data_offsets"][0], tuple(entry["shape"]))
            rows = np.concatenate([stored[:4], stored[-4:]])
            return (rows.astype("<u4") << 16).view("<f4") if entry["dtype"] == "BF16" else rows.astype(np.float32)
    return None
