import pytest
import torch

from instruments import InputError
from instruments.lenses.attribution import Attribution
from tests.lenses.helpers import DOCUMENTS, run
from tests.lenses.literal import Literal
from tests.models.tiny import FAMILIES, LAYERS


@pytest.mark.parametrize(
    "name", [*sorted({*FAMILIES} - {"opt_post_norm"}), "openai-community/gpt2", "EleutherAI/pythia-70m"]
)
def test_the_parts_sum_to_the_logit_before_any_cap(tiny, real, inputs, name):
    model = real(name) if "/" in name else tiny(name)
    result, literal = run(Attribution(model=model, documents=inputs["documents"])), Literal(model.path)
    logits = literal.outputs([literal.model.get_output_embeddings()], literal.ids(DOCUMENTS[0]))[0, 1:].amax(1)
    sums = result.tables["parts"].query("document == 0").groupby("position")["contribution"].sum()
    # Pythia's logits pass 1,000, where two float32 passes over the same text already differ by more than 1e-3.
    assert sums.to_numpy() == pytest.approx(logits.numpy(), abs=1e-3, rel=1e-4 if "pythia" in name else 0)
    assert result.metrics["error"].value < 1e-3


def test_each_part_is_its_own_update_through_the_frozen_norm(tiny, inputs):
    literal = Literal(tiny("phi").path)
    ids, norm, head = literal.ids(DOCUMENTS[0]), literal.model.model.final_layernorm, literal.model.lm_head
    writers = [module for block in literal.blocks for module in (block.self_attn, block.mlp)]
    updates = literal.outputs([literal.model.model.embed_tokens, *writers], ids)[:, -1]
    target = literal.logits(ids)[-1].argmax()
    scale = (updates.sum(0).var(correction=0) + norm.eps).sqrt()
    expected = (updates - updates.mean(1, keepdim=True)) / scale * norm.weight @ head.weight[target]
    expected = torch.cat([expected, head(norm.bias)[target, None]])

    parts = run(Attribution(model=tiny("phi"), documents=inputs["documents"])).tables["parts"]
    parts = parts[(parts["document"] == 0) & (parts["position"] == len(ids) - 1)]
    assert parts["contribution"].to_numpy() == pytest.approx(expected.numpy(), abs=1e-4)
    names = list(zip(parts["part"], parts["layer"], strict=True))
    assert [*names[:4], names[-1]] == [
        ("embedding", 0),
        ("attention", 0),
        ("mlp", 0),
        ("attention", 1),
        ("bias", LAYERS),
    ]


def test_a_post_norm_model_is_refused(tiny, inputs):
    with pytest.raises(InputError, match="no sum of updates"):
        run(Attribution(model=tiny("opt_post_norm"), documents=inputs["documents"]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_update_that_is_scaled_on_its_way_is_refused_in_any_dtype(tiny, inputs, dtype):
    step = Attribution(model=tiny(), documents=inputs["documents"], dtype=dtype)
    assert run(step).metrics["error"].value < 0.1
    with step.network() as network:
        block = network.layers[-1].block
    with block.register_forward_hook(lambda *call: call[-1] * 0.95), pytest.raises(InputError, match="not the sum"):
        run(step)
