import json
import re
import shutil
import weakref

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import CONFIG_MAPPING
from transformers.activations import NewGELUActivation

from instruments import InputError, Interruption
from instruments.models import attention, config, kernels, loading, tokens
from instruments.models.cache import LruCache
from instruments.models.devices import arithmetic
from instruments.models.families import find_parts
from instruments.models.selfcheck import checked
from instruments.models.tokens import encode, encode_prompts, load_tokenizer, tokenizer_for_checks
from tests.lenses.helpers import handle
from tests.models.tiny import FAMILIES, save_tiny_model

EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
WITH_SINKS = {
    "flint": {**EXPERTS, "head_dim": 8, "num_experts": 4, "shared_expert_intermediate_size": 16},
    "mimo_v2_flash": {**EXPERTS, "head_dim": 8, "v_head_dim": 8, "n_routed_experts": 4},
}


def load(folder, dtype=torch.float32):
    return loading.load(handle(folder), dtype, torch.device("cpu"))


@pytest.fixture
def folder(tmp_path):
    return save_tiny_model(tmp_path / "model")


@pytest.mark.parametrize("family", ["phi3", "stablelm", "starcoder2"])
def test_an_untested_family_that_passes_the_self_check_loads(tmp_path, family):
    assert len(load(save_tiny_model(tmp_path, family)).layers) == 4


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("granite", {"residual_multiplier": 0.5}, "does not simply add"),
        ("glm4", {}, "does not simply add"),
        ("gpt_oss", {"num_local_experts": 4, "head_dim": 8}, "takes `s_aux`"),
        ("lfm2", {"layer_types": ["conv", "full_attention"] * 2}, "has no attention"),
        ("llama", {"is_causal": False}, "sees the future"),
        *((family, {}, "") for family in ("bloom", "falcon", "mamba", "mpt", "rwkv", "xglm")),
    ],
)
def test_a_model_that_fails_the_self_check_is_refused_by_name(tmp_path, monkeypatch, family, settings, cause):
    monkeypatch.setattr(config, "UNSUPPORTED", ())
    with pytest.raises(InputError, match=rf"\({family}\) is not supported: .*{cause}"):
        load(save_tiny_model(tmp_path, family, **settings))


@pytest.mark.parametrize("family", WITH_SINKS)
def test_attention_sinks_are_refused_and_not_dropped(tmp_path, monkeypatch, family):
    if family not in CONFIG_MAPPING:
        pytest.skip("This release of transformers lacks the family.")
    folder = save_tiny_model(tmp_path, family, **WITH_SINKS[family])
    weights = load_file(folder / "model.safetensors")
    faint = {
        name: torch.full_like(part, -3) for name, part in weights.items() if re.search("sink|softmax_offset", name)
    }
    assert faint
    save_file({name: part.clone() for name, part in (weights | faint).items()}, folder / "faint")
    (folder / "faint").replace(folder / "model.safetensors")
    with pytest.raises(InputError, match="not supported"):
        config.read_shape(handle(folder))
    monkeypatch.setattr(config, "UNSUPPORTED", ())
    with pytest.raises(InputError, match="takes `s_aux`"):
        load(folder, torch.bfloat16)
    # The self-check stands behind that, for a family that keeps its sinks to itself.
    monkeypatch.setattr(attention, "INERT", attention.INERT | {"s_aux"})
    with pytest.raises(InputError, match="does not reproduce"):
        load(folder, torch.bfloat16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"logits_scaling": 1 / 0.85}, "does not reproduce"),
        ({"logits_scaling": 0.999}, "does not reproduce"),
        ({"residual_multiplier": 0.99}, "does not simply add"),
    ],
)
def test_the_self_check_is_as_tight_in_every_dtype(tmp_path, settings, cause, dtype):
    with pytest.raises(InputError, match=cause):
        load(save_tiny_model(tmp_path, "granite", **settings), dtype)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_self_check_widens_one_block_at_a_time_and_leaves_no_trace(tmp_path, family):
    model = loading._read(handle(save_tiny_model(tmp_path, family)), torch.bfloat16)
    before, widened = {name: part.clone() for name, part in model.named_parameters()}, []

    def count(*_):
        widened.append(sum(part.numel() for part in model.parameters() if part.dtype == torch.float32))

    blocks = [layer.block for layer in find_parts(model).layers]
    for layer in find_parts(model).layers:
        layer.attention.register_forward_pre_hook(count)
    network = checked(model, [(1, 2, 3, 4), (5, 6)])
    assert max(widened) == sum(part.numel() for part in blocks[0].parameters())
    torch.testing.assert_close(dict(model.named_parameters()), before, rtol=0, atol=0)
    assert {state.dtype for state in network.trace([(1, 2, 3)]).states} == {torch.bfloat16}


def test_a_busy_gpu_is_not_blamed_on_the_model(folder, monkeypatch):
    def busy(*_):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")

    loading.unload()
    monkeypatch.setattr(loading, "_read", busy)
    with pytest.raises(Interruption, match="is busy"), arithmetic(torch.device("cpu"), tf32=False):
        load(folder)


def test_missing_weights_are_not_made_up(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name: part.clone() for name, part in weights.items() if name != "lm_head.weight"}, folder / "fewer")
    (folder / "fewer").replace(folder / "model.safetensors")
    with pytest.raises(InputError, match=r"lack lm_head\.weight"):
        load(folder)


def test_code_and_unpinned_files_in_the_folder_are_ignored(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "generation_config.json").write_text("not JSON")
    for name, key in (("config.json", "AutoModelForCausalLM"), ("tokenizer_config.json", "AutoTokenizer")):
        own = {"auto_map": {key: "own.Own" if "Model" in key else [None, "own.Own"]}}
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | own))
    assert len(load(folder).layers) == 4
    assert not (tmp_path / "ran").exists()


def test_a_half_precision_checkpoint_in_several_files_runs_in_float32(folder, tmp_path):
    from transformers import AutoModelForCausalLM

    half = shutil.copytree(folder, tmp_path / "half", ignore=shutil.ignore_patterns("*.safetensors"))
    AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float16).save_pretrained(half, max_shard_size="40KB")
    assert len(list(half.glob("*.safetensors"))) > 1
    assert load(half).dtype == torch.float32


def test_a_model_stays_loaded_until_another_is_needed(folder, tmp_path):
    weight = weakref.ref(load(folder).layers[0].mlp)
    assert load(folder).layers[0].mlp is weight()
    load(save_tiny_model(tmp_path / "other"))
    assert weight() is None


def test_the_cache_of_passes_is_bounded():
    cache = LruCache(100)
    for key, size in (("a", 10), ("b", 10), ("a", 10), ("c", 10), ("huge", 99)):
        cache.fetch(key, lambda size=size: torch.zeros(size))
    assert [key for key in ("a", "b", "c", "huge") if key in cache] == ["a", "c"]


def test_the_fast_gelu_is_the_models_own():
    values = torch.cat([torch.linspace(-12, 12, 2**19 + 7), torch.tensor([-3e4, 3e4])])
    torch.testing.assert_close(kernels.TanhGelu()(values.clone()), NewGELUActivation()(values))


def test_an_mlp_run_in_pieces_gives_the_same_rows(folder):
    mlp = load(folder).layers[0].mlp
    state = torch.randn(1, 50, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(kernels._in_pieces(mlp.forward, 16, state), mlp(state))


def test_the_bos_is_added_but_never_doubled(folder):
    plain, marked = encode(load_tokenizer(handle(folder)), ["he", "<s>he"], 128)
    assert plain == marked
    assert (plain[0], len(plain)) == (0, 2)


@pytest.mark.parametrize("characters_per_token", [1, 16])
def test_reading_only_the_beginning_of_a_long_text_changes_no_token(folder, monkeypatch, characters_per_token):
    monkeypatch.setattr(tokens, "CHARACTERS_PER_TOKEN", characters_per_token)
    monkeypatch.setattr(tokens, "CHARACTERS_AT_ONCE", 500)
    tokenizer, texts = tokenizer_for_checks(handle(folder)), [" the" * 3000, "short", "in her hand " * 900]
    assert list(encode(tokenizer, texts, 100)) == [tuple(tokenizer.encode(text).ids[:100]) for text in texts]


def test_truncation_saved_in_a_tokenizer_is_ignored(folder):
    saved = json.loads((folder / "tokenizer.json").read_text())
    saved["truncation"] = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    for tokenizer in (load_tokenizer(handle(folder)), tokenizer_for_checks(handle(folder))):
        assert len(next(encode(tokenizer, ["0123456789"], 8))) == 8


@pytest.mark.parametrize(
    ("prompt", "answer", "separator", "pieces"),
    [
        ("1", "the", " ", (["<s>", "1"], ["Ġthe"])),
        ("1 ", "the", " ", (["<s>", "1"], ["Ġthe"])),
        ("1", " the ", " ", (["<s>", "1"], ["Ġthe"])),
        ("1", "23", " ", (["<s>", "1", "Ġ"], ["2", "3"])),
        ("1=", "1", "", (["<s>", "1", "="], ["1"])),
    ],
)
def test_a_prompt_and_its_answer_are_tokenised_together(folder, prompt, answer, separator, pieces):
    tokenizer = tokenizer_for_checks(handle(folder))
    found = next(encode_prompts(tokenizer, [prompt], [answer], separator))
    assert tuple([tokenizer.id_to_token(token) for token in part] for part in found) == pieces


def test_a_vocabulary_saved_without_tokenizer_json_is_read(tmp_path):
    folder = save_tiny_model(tmp_path, "gpt2")
    tokenizer_for_checks(handle(folder)).model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    both = (read(handle(folder)) for read in (load_tokenizer, tokenizer_for_checks))
    assert [len(next(encode(tokenizer, ["in the"], 9))) for tokenizer in both] == [2, 2]
