"""The peak resident memory of one step, in a process of its own.

    python benchmarks/lens_memory.py CORPUS MODEL --documents 16 --tokens 128 [--ruler patch] [--keep depth]

With `--config '{"model_type": "qwen2", ...}'` the model is a random one of that shape, with MODEL's tokenizer.
"""

import argparse
import json
import multiprocessing
import resource
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lens_common import long_texts, model_named, saved

from instruments import Context
from instruments.lenses.lens import Lens
from instruments.lenses.patch import Patch


def save_random_model(config: dict[str, Any], tokenizer: Path, folder: Path) -> None:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    AutoModelForCausalLM.from_config(AutoConfig.for_model(**config)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f}"


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model")
    parser.add_argument("--documents", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--ruler", default="mean", choices=("mean", "zero", "self", "logit", "patch"))
    parser.add_argument("--keep", default="kl")
    parser.add_argument("--config", type=json.loads)
    options = parser.parse_args()

    model = model_named(options.model)
    if options.config:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(save_random_model, (options.config, model.path, folder / "random"))
        model = model_named(str(folder / "random"))
    texts = long_texts(options.corpus, model, options.tokens)
    counts = {"documents": options.documents, "calibration": max(2, 2048 // options.tokens), "donors": 16}
    data = {name: saved(folder, name, list(islice(texts, count))) for name, count in counts.items()}
    donors = data.pop("donors")
    common = {"model": model, "max_tokens": options.tokens, "keep": options.keep, "device": "cpu", **data}
    step = Patch(**common, donors=donors) if options.ruler == "patch" else Lens(**common, flavor=options.ruler)
    parts, peaks = [], []
    for shard in step.shards():
        parts.append(step.run(shard, Context(folder)))
        peaks.append(peak())
    scored = step.finish(parts, Context(folder)).metrics["scored"].value
    with step.network() as network:
        weights = sum(part.nbytes for part in {*network.parts.stack.parameters(), network.parts.unembedding.weight})
    print(f"{scored:,.0f} positions: {peak()} GB, weights {weights / 1e9:.2f}; after each shard {', '.join(peaks)}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
