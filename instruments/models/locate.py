"""Finds a model's files, in a folder or on the hub."""

import glob
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from instruments.errors import InputError
from instruments.handles import Model
from instruments.models.hub import fetch

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
WEIGHT_INDEX = "model.safetensors.index.json"
TOKENIZER = "tokenizer.json"
# The first of these that is complete defines the vocabulary.
VOCABULARIES = ((TOKENIZER,), ("vocab.json", "merges.txt"))
TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
# What else a program that is given a hub model may read: templates, defaults, other tokenizers, code and pooling.
_COMPANIONS = (
    *("chat_template.*", "additional_chat_templates/*.jinja", "generation_config.json", "quantize_config.json"),
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json", "normalizer.json"),
    *("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model", "vocab.txt", "tekken.json"),
    *("configuration_*.py", "modeling_*.py", "tokenization_*.py", "processing_*.py", "image_processing_*.py"),
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
    *("[0-9]_*/config.json", f"[0-9]_*/{WEIGHTS}"),
)
# Of a folder's own files, only these are left out: hidden ones, the weights in other formats, and a trainer's state.
_NEVER_PINNED = (
    *(".*", "README*", "LICENSE*", "pytorch_model*", "tf_model*", "flax_model*", "rust_model*", "consolidated*"),
    *("*.onnx", "*.onnx_data", "*.tflite", "*.gguf", "optimizer.*", "scheduler.*", "rng_state*"),
)


@dataclass(frozen=True)
class Located:
    path: Path
    name: str
    revision: str | None  # The hub commit, or None for a folder.
    files: tuple[str, ...]  # Sorted, relative to `path`.


def locate(name: str, base: Path, revision: str | None = None) -> Located:
    """`name` is a folder, relative to `base`, or else a hub name. A commit downloaded before needs no network."""
    folder = (base / Path(name).expanduser()).resolve()
    if folder.is_dir():
        own = (path.name for path in folder.iterdir() if path.is_file() and not _matches(path.name, _NEVER_PINNED))
        return Located(folder, folder.name, None, tuple(sorted({*_with_companions(folder, name), *own})))
    if folder.exists():
        raise InputError(f"The model {name} is a file.", f"Name the folder that holds its {CONFIG}.")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"There is no model folder at {folder}.", "Correct the path, or give a hub name: owner/name.")
    snapshot = _cached(name, revision) or _download(name, revision)
    return Located(snapshot, name, snapshot.name, tuple(sorted(_with_companions(snapshot, name))))


def snapshot_with(name: str, commit: str, files: Collection[str]) -> Path:
    """The hub's cached folder for a commit, into which those of `files` that it lacks are downloaded."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        config = try_to_load_from_cache(name, CONFIG, revision=commit)
        if isinstance(config, str) and all((Path(config).parent / file).is_file() for file in files):
            return Path(config).parent
    return fetch(name, commit, [glob.escape(file) for file in files])


def link_files(folder: Path, files: Iterable[str], view: Path) -> Path:
    """Makes `view` show those files of the folder, and no other."""
    for file in files:
        (view / file).parent.mkdir(parents=True, exist_ok=True)
        (view / file).symlink_to(folder.absolute() / file)
    return view


def files_of(model: Model) -> list[str]:
    """In a lab these are the pinned files, since a model's `path` is a view of them."""
    return [path.relative_to(model.path).as_posix() for path in model.path.rglob("*") if path.is_file()]


@contextmanager
def pinned_view(model: Model) -> Iterator[Path]:
    """A folder of links to `model_files` alone, so that nothing beside them, such as an adapter, is loaded."""
    with TemporaryDirectory() as folder:
        yield link_files(model.path, model_files(model.path, model.name), Path(folder))


def model_files(folder: Path, name: str) -> tuple[str, ...]:
    """Every file that loading may read. The loader is shown no other."""
    small = _small_files(folder, name)
    weights = weight_files(folder, name)
    if missing := [file for file in weights if not (folder / file).is_file()]:
        raise InputError(
            f"The model {name} has no {missing[0]}. Pickled weights, such as pytorch_model.bin, are never loaded.",
            "Use a complete copy with safetensors weights, as save_pretrained writes them.",
        )
    index = [] if weights == [WEIGHTS] else [WEIGHT_INDEX]
    return tuple(sorted({*small, *weights, *index}))


def weight_files(folder: Path, name: str) -> list[str]:
    if (folder / WEIGHTS).is_file() or not (folder / WEIGHT_INDEX).is_file():
        return [WEIGHTS]
    fix = "Save the model again with save_pretrained."
    try:
        shards = sorted(set(json.loads((folder / WEIGHT_INDEX).read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The {WEIGHT_INDEX} of {name} holds no readable weight_map.", fix) from error
    if not shards or not all(re.fullmatch(r"[\w.-]+\.safetensors", str(shard)) for shard in shards):
        raise InputError(f"The {WEIGHT_INDEX} of {name} must name safetensors files in its own folder.", fix)
    return shards


def _small_files(folder: Path, name: str) -> list[str]:
    if not (folder / CONFIG).is_file():
        raise InputError(f"The model {name} has no {CONFIG}.", "Name a model that save_pretrained wrote.")
    vocabulary = next((files for files in VOCABULARIES if all((folder / file).is_file() for file in files)), None)
    if vocabulary is None:
        raise InputError(f"The model {name} has no {TOKENIZER}.", "Save its tokenizer there with save_pretrained.")
    return [CONFIG, *vocabulary, *(file for file in TOKENIZER_SETTINGS if (folder / file).is_file())]


def _with_companions(folder: Path, name: str) -> set[str]:
    found = (path for pattern in _COMPANIONS for path in folder.glob(pattern) if path.is_file())
    return {*model_files(folder, name), *(path.relative_to(folder).as_posix() for path in found)}


def _matches(file: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(file, pattern) for pattern in patterns)


def _cached(name: str, revision: str | None) -> Path | None:
    """Only a commit is answered from the cache, since a branch may have moved, and only if none of its files lacks."""
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    if not re.fullmatch(r"[0-9a-f]{40}", revision or ""):
        return None
    with suppress(InputError, ValueError, CachedRepoTreeNotFoundError):
        config = try_to_load_from_cache(name, CONFIG, revision=revision)
        if isinstance(config, str):
            snapshot, listed = Path(config).parent, get_cached_repo_tree(name, revision=revision)
            wanted = {
                file.path for file in listed if _matches(file.path, (TOKENIZER, *TOKENIZER_SETTINGS, *_COMPANIONS))
            }
            return snapshot if wanted <= _with_companions(snapshot, name) else None
    return None


def _download(name: str, revision: str | None) -> Path:
    snapshot = fetch(name, revision, [CONFIG, WEIGHT_INDEX, TOKENIZER, *TOKENIZER_SETTINGS])
    if not (snapshot / TOKENIZER).is_file():
        fetch(name, snapshot.name, [file for files in VOCABULARIES for file in files])
    _small_files(snapshot, name)
    return fetch(name, snapshot.name, [WEIGHTS, *weight_files(snapshot, name), *_COMPANIONS])
