"""The explorer's numbers, against the instruments and against the model run by transformers alone."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from instruments import notebook, teaching
from instruments.models.tokens import encode, load_tokenizer
from lab import BadInput
from lab.explorer import Explorer
from lab.explorer.explorer import MAX_TOKENS
from lab.explorer.views import RULERS, TEMPERATURES
from tests.models.tiny import save_tiny_model

TEXT = "Rain fell on the harbour all day."


def flat(reading):
    return [readout for layers in reading.readouts for readout in layers]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    model, texts = save_tiny_model(folder / "gemma", "gemma2"), teaching.passages(4, 20)
    (folder / "texts.csv").write_text("\ufefftext\r\n" + "\r\n".join(texts))
    notebook.train_translators(model, texts, folder / "lens", epochs=0)
    with Explorer(model, calibration=folder / "texts.csv", translators=folder / "lens") as explorer:
        assert explorer.calibration == texts
        yield explorer


@pytest.mark.parametrize("ruler", RULERS)
def test_each_ruler_reads_as_its_instrument_does(tiny, ruler):
    model = tiny.model.path
    options = {"mean": {"calibration": tiny.calibration}, "tuned": {"translators": model.parent / "lens"}}
    if ruler == "patch":
        table = notebook.patch(model, TEXT, donors=tiny.calibration)
    else:
        table = notebook.lens(model, TEXT, flavor=ruler, **options.get(ruler, {}))
    reading, positions = tiny.read(TEXT, ruler), table[table["layer"] == 0]
    assert [readout.tokens[0] for readout in flat(reading)] == table["top"].tolist()
    assert [reading.spellings[readout.tokens[0]] for readout in flat(reading)] == table["top_text"].tolist()
    assert (reading.depths, reading.unfixed) == (positions["depth"].tolist(), positions["unfixed"].tolist())
    assert len(set(reading.depths)) > 1


def test_every_temperature_gives_the_softmax_of_the_models_own_logits(tiny):
    model = AutoModelForCausalLM.from_pretrained(tiny.model.path, attn_implementation="eager")
    logits = model(torch.tensor([tiny.prompt(TEXT).tokens])).logits[0, 1:].detach()
    last = [layers[-1] for layers in tiny.read(TEXT).readouts]
    for place, temperature in enumerate(TEMPERATURES):
        true = torch.distributions.Categorical(logits=logits / temperature)
        assert [one.top_probs[place] for one in last] == pytest.approx(true.probs.amax(1).tolist(), abs=1e-4)
        assert [one.entropies[place] for one in last] == pytest.approx(true.entropy().tolist(), abs=1e-4)


def test_the_target_has_the_rank_and_probability_that_the_list_gives_it(tiny):
    pairs = [(one, layers[-1].tokens[0]) for layers in tiny.read(TEXT, "zero").readouts for one in layers]
    listed = [(one, one.tokens.index(target)) for one, target in pairs if target in one.tokens]
    assert all((one.target_rank, one.target_log_prob) == (at + 1, one.log_probs[at]) for one, at in listed)
    assert min(one.target_rank for one, target in pairs if target not in one.tokens) > 10


def test_gpt2_is_read_with_the_built_in_passages_up_to_the_longest_prompt():
    with Explorer("openai-community/gpt2") as explorer:
        text = explorer.examples[2]
        reading, account = explorer.read(text, "patch"), explorer.prompt(text).accounts[-1]
        assert reading.spellings[reading.readouts[-1][-1].tokens[0]] == " Friday"
        assert sum(part.contribution for part in account.parts) == pytest.approx(account.logit, abs=1e-2)
        assert max(map(len, encode(load_tokenizer(explorer.model), explorer.calibration, None))) >= MAX_TOKENS
        with pytest.raises(BadInput, match="under two tokens"):
            explorer.read("Hello")
        with pytest.raises(BadInput, match="--translators"):
            explorer.read(text, "tuned")


def test_a_model_without_attribution_is_still_read(tmp_path):
    with Explorer(save_tiny_model(tmp_path / "opt", "opt_post_norm")) as explorer:
        prompt = explorer.prompt(TEXT)
        assert not prompt.accounts and "no sum of updates" in prompt.no_account
        assert len(explorer.read(TEXT).depths) == len(prompt.tokens) - 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" \n", "empty"), ("cat " * MAX_TOKENS, "129 tokens"), ("x" * 4001, "4,000 characters"), ("a \udcff", "Unicode")],
    ids=["empty", "tokens", "characters", "surrogate"],
)
def test_a_bad_prompt_is_refused_and_never_cut(teacher, text, cause):
    for ask in (teacher.prompt, teacher.read):
        with pytest.raises(BadInput, match=cause):
            ask(text)


def test_calibration_without_a_text_column_is_refused_at_the_start(tmp_path):
    (tmp_path / "rows.csv").write_text("sentence\nthe cat\n")
    with pytest.raises(BadInput, match="no `text` column"):
        Explorer(calibration=tmp_path / "rows.csv")
