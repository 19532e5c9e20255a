"""Hashes a model: its files, to pin it, and its tensors, to know it again under another name or layout."""

import hashlib
import json
import mmap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from instruments import InputError
from instruments.data.identity import hash_bytes
from instruments.models.locate import Located, weight_files
from lab.schema.plan import ModelPin
from lab.schema.value import digest


def hash_files(located: Located) -> dict[str, str]:
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(located.files, pool.map(hash_bytes, (located.path / n for n in located.files)), strict=True))


def pin_model(located: Located) -> ModelPin:
    with ThreadPoolExecutor(4) as pool:
        tensors = pool.map(tensor_hashes, (located.path / n for n in weight_files(located.path, located.name)))
        files = hash_files(located)
        weights = digest(sorted({tensor for found in tensors for tensor in found.values()}))
    return ModelPin(name=located.name, revision=located.revision, files=files, weights=weights)


def tensor_hashes(path: Path) -> dict[str, str]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            start = 8 + int.from_bytes(mapped[:8], "little")
            header = json.loads(mapped[8 : min(start, 100 << 20)])
            spans = {name: entry["data_offsets"] for name, entry in header.items() if name != "__metadata__"}
            if start + max(stop for _, stop in spans.values()) > len(mapped):
                raise ValueError("cut short")
            with memoryview(mapped) as view:
                return {name: hashlib.sha256(view[start + a : start + b]).hexdigest() for name, (a, b) in spans.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a whole safetensors file.", "Download or save the model again.") from None
