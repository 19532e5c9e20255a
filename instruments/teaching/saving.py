"""Writes the teaching model as `save_pretrained` would, without importing torch."""

import json
from pathlib import Path

from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from instruments import InputError
from instruments.teaching.language import START, UNKNOWN, WORDS
from instruments.teaching.weights import BLOCKS, CONTEXT, HIDDEN, WIDTH, weights


def save_teaching_model(folder: str | Path) -> Path:
    """`folder` must be new or empty. It can then be named wherever a model is."""
    target = Path(folder).expanduser()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already holds something.", "Name a new or empty folder.")
    target.mkdir(parents=True, exist_ok=True)

    vocabulary = {word: number for number, word in enumerate(word for words in WORDS.values() for word in words)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, UNKNOWN))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    start = vocabulary[START]
    tokenizer.post_processor = processors.TemplateProcessing(f"{START} $A", special_tokens=[(START, start)])
    tokenizer.save(str(target / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": START, "unk_token": UNKNOWN}
    (target / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))

    config = {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "activation_function": "relu",
        "n_embd": WIDTH,
        "n_inner": HIDDEN,
        "n_layer": BLOCKS,
        "n_head": 1,
        "n_positions": CONTEXT,
        "vocab_size": len(vocabulary),
        "bos_token_id": start,
        "eos_token_id": start,
        "tie_word_embeddings": True,
    }
    (target / "config.json").write_text(json.dumps(config, indent=2))
    tensors = {name: part.astype("float32") for name, part in weights().items()}
    save_file(tensors, target / "model.safetensors", {"format": "pt"})
    return target
