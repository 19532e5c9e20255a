"""Text to token ids."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tokenizers import Encoding, Tokenizer, models, pre_tokenizers

from instruments import InputError, Model
from instruments.models.locate import TOKENIZER, pinned_view

Tokens = tuple[int, ...]
CHARACTERS_AT_ONCE = 2**19  # An encoding takes some hundred bytes a token.
# Only the beginning of a long text is tokenised, with this many tokens to spare so that the cut changes none.
SPARE_TOKENS = 64
CHARACTERS_PER_TOKEN = 16


def tokenizer_for_checks(model: Model) -> Tokenizer:
    """Read straight from the files, without importing transformers."""
    try:
        if (model.path / TOKENIZER).is_file():
            return _uncut(Tokenizer.from_file(str(model.path / TOKENIZER)))
        tokenizer = Tokenizer(models.BPE.from_file(str(model.path / "vocab.json"), str(model.path / "merges.txt")))
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(
            f"The tokenizer of {model.name} cannot be read: {error}", "Download or save it again.", option="model"
        ) from error
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


@lru_cache(maxsize=2)
def load_tokenizer(model: Model) -> Tokenizer:
    """Exactly what transformers would use, with its settings for special tokens applied."""
    from transformers import AutoTokenizer

    with pinned_view(model) as folder:
        return _uncut(AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer)


def encode(tokenizer: Tokenizer, texts: Sequence[str], max_tokens: int | None) -> Iterator[Tokens]:
    limit = max_tokens and CHARACTERS_PER_TOKEN * (max_tokens + SPARE_TOKENS)
    for text, encoding in zip(texts, _encodings(tokenizer, (text[:limit] for text in texts)), strict=True):
        if max_tokens and limit and len(text) > limit and len(encoding) < max_tokens + SPARE_TOKENS:
            encoding = tokenizer.encode(text)
        yield tuple(encoding.ids[_doubled_bos(encoding) :][:max_tokens])


def encode_prompts(
    tokenizer: Tokenizer, prompts: Sequence[str], answers: Sequence[str], separator: str
) -> Iterator[tuple[Tokens, Tokens]]:
    """The tokens of each prompt and of its answer, which starts with the token that holds its first visible character.

    They are tokenised together, since a word is cut differently after a space than at the start of a text.
    """
    texts = [
        prompt + ("" if prompt[-1:].isspace() or answer[:1].isspace() else separator) + answer
        for prompt, answer in zip(prompts, answers, strict=True)
    ]
    for encoding, text, answer in zip(_encodings(tokenizer, texts), texts, answers, strict=True):
        begins, ends = len(text) - len(answer.lstrip()), len(text.rstrip())
        inside = [index for index, (left, right) in enumerate(encoding.offsets) if right > begins and left < ends]
        first = inside[0] if inside else len(encoding)
        yield tuple(encoding.ids[_doubled_bos(encoding) : first]), tuple(encoding.ids[first : first + len(inside)])


def _encodings(tokenizer: Tokenizer, texts: Iterable[str]) -> Iterator[Encoding]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text)) >= CHARACTERS_AT_ONCE:
            yield from tokenizer.encode_batch(batch)
            batch, size = [], 0
    yield from tokenizer.encode_batch(batch)


def _doubled_bos(encoding: Encoding) -> bool:
    """The tokenizer added a first token that the text already began with."""
    return len(encoding) > 1 and encoding.sequence_ids[0] is None and encoding.ids[0] == encoding.ids[1]


def _uncut(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
