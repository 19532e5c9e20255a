import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from instruments import Files, InputError
from instruments.lenses import training
from instruments.lenses.lens import Lens
from instruments.lenses.train_translators import TrainTranslators
from instruments.lenses.translators import load_translators
from instruments.models import loading
from instruments.models.hub import download
from tests.lenses.helpers import DOCUMENTS, data, handle, run, sentences
from tests.lenses.literal import Literal, assert_matches


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    step = TrainTranslators(model=tiny("gpt_neox"), calibration=data(folder, "training", sentences(60)))
    return step, run(step, folder)


@pytest.fixture
def published(trained, tmp_path):
    """A copy with only the files that the tuned-lens package writes."""
    folder = shutil.copytree(trained[1].files["translators"], tmp_path / "lens")
    (folder / "origin.json").unlink()
    return folder


def tuned(model, folder, documents):
    return Lens(model=model, flavor="tuned", translators=Files(path=folder), documents=documents)


def edit(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_training_beats_the_logit_lens_and_its_own_start_on_fresh_text(trained, tmp_path):
    step, result = trained
    fresh = data(tmp_path, "fresh", sentences(20, seed=5))
    start = run(step.model_copy(update={"epochs": 0}), tmp_path).files["translators"]
    lenses = [tuned(step.model, folder, fresh) for folder in (result.files["translators"], start)]
    lenses.append(Lens(model=step.model, flavor="logit", documents=fresh))
    best, unrefined, logit = (run(lens).tables["readings"].groupby("layer")["kl"].mean()[:-1] for lens in lenses)
    assert (best < logit).all()
    assert best.mean() < unrefined.mean()
    assert result.metrics["kl"].value < result.metrics["logit_kl"].value


def test_training_is_seeded(trained, tmp_path):
    step, result = trained
    loading.unload()
    again = run(step, tmp_path).files["translators"]
    assert (again / "params.pt").read_bytes() == (result.files["translators"] / "params.pt").read_bytes()


@pytest.mark.parametrize("family", ["phi", "gemma2"])
def test_the_gradient_is_that_of_kl(tiny, family):
    head = (network := loading.load(tiny(family), torch.float32, torch.device("cpu"))).head
    readout, truth = torch.randn(2, 6, head.width, generator=torch.Generator().manual_seed(0))

    def log_probs(state):
        logits = torch.nn.functional.linear(state, head.weight, head.bias)
        return (head.soft_cap * (logits / head.soft_cap).tanh() if head.soft_cap else logits).log_softmax(1)

    expected = torch.func.grad(lambda state: -(log_probs(truth).exp() * log_probs(state)).sum(1).mean())(readout)
    torch.testing.assert_close(training._gradient(network, readout, truth, torch.empty(2, 8, head.size)), expected)


def test_the_files_give_the_same_logits_in_the_tuned_lens_package(trained, inputs):
    package = pytest.importorskip("tuned_lens")
    step, result = trained
    literal, folder = Literal(step.model.path), result.files["translators"]
    theirs = package.TunedLens.from_model_and_pretrained(literal.model, str(folder))
    assert theirs.config.unembed_hash == json.loads((folder / "config.json").read_text())["unembed_hash"]
    ids = literal.ids(DOCUMENTS[0])
    with torch.no_grad():
        logits = [theirs(state[0], layer) for layer, state in enumerate(literal.block_inputs(ids))]
    expected = torch.stack([*logits, literal.logits(ids)]).double().log_softmax(-1)
    assert_matches(run(tuned(step.model, folder, inputs["documents"])).tables["readings"], 0, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_unembedding_hash_is_that_of_the_whole_printed_matrix(tiny, inputs, tmp_path, family, dtype):
    folder = shutil.copytree(tiny(family).path, tmp_path / "model")
    model = Literal(tiny(family).path).model.to(dtype)
    model.save_pretrained(folder)
    step = TrainTranslators(model=handle(folder), calibration=inputs["calibration"], epochs=0)
    config = json.loads((run(step, tmp_path).files["translators"] / "config.json").read_text())
    printed = np.array_str(model.lm_head.weight.float().numpy(), precision=1)
    assert config["unembed_hash"] == hashlib.sha256(printed.encode()).hexdigest()


def test_our_lens_follows_its_weights_under_any_name_and_no_others(trained, tiny, inputs):
    step, result = trained
    tuned(replace(step.model, name="renamed"), result.files["translators"], inputs["documents"]).check(Path())
    with pytest.raises(InputError, match="made for other weights"):
        tuned(tiny("gpt_neox", seed=1), result.files["translators"], inputs["documents"]).check(Path())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"d_model": 64}, "4 layers of width 64"),
        ({"unembed_hash": "0" * 64}, "another unembedding"),
        ({"unembed_hash": None, "unemebd_hash": "0" * 64}, "another unembedding"),
        ({"base_model_name_or_path": "maker/gpt_neox-deduped"}, "made for maker/gpt_neox-deduped"),
        ({"base_model_name_or_path": "other/gpt_neox"}, "made for other/gpt_neox"),
        ({"base_model_revision": "b" * 40}, "made for revision bbb"),
        ({"base_model_revision": "step1000", "unembed_hash": None}, "made for revision step1000"),
        ({"lens_type": "other"}, "not describe a linear tuned lens"),
    ],
)
def test_a_published_lens_for_another_checkpoint_is_refused(trained, published, inputs, changes, cause):
    step = tuned(replace(trained[0].model, name="maker/gpt_neox", revision="a" * 40), published, inputs["documents"])
    step.check(Path())
    edit(published, **changes)
    with pytest.raises(InputError, match=cause):
        step.check(Path())


def test_the_older_spelling_of_the_hash_vouches_for_a_branch_too(trained, published, inputs):
    head_hash = json.loads((published / "config.json").read_text())["unembed_hash"]
    edit(published, unembed_hash=None, unemebd_hash=head_hash, base_model_revision="step1000")
    step = tuned(trained[0].model, published, inputs["documents"])
    step.check(Path())
    edit(published, unemebd_hash=-1234567)  # A salted hash neither vouches nor refutes.
    with pytest.raises(InputError, match="made for revision step1000"):
        step.check(Path())


def test_documents_that_the_translators_were_trained_on_are_refused(trained, tmp_path):
    step, result = trained
    with pytest.raises(InputError, match="translators were trained on: the text in row 1 "):
        run(tuned(step.model, result.files["translators"], data(tmp_path, "seen", ["New words.", sentences(60)[7]])))


def test_a_pickle_that_would_run_code_is_refused_and_never_run(trained, published, inputs, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"0.weight": Touch()}, published / "params.pt")
    step = tuned(trained[0].model, published, inputs["documents"])
    with pytest.raises(InputError, match="more than tensors"):
        step.check(Path())
    with pytest.raises(InputError, match="more than tensors"), step.network() as network:
        load_translators(step.translators, network)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "not a whole torch file"),
        (lambda path: path.unlink(), "has no params.pt"),
        (lambda path: torch.save({"0.weight": torch.zeros(32, 32)}, path), "has 1 keys"),
        (lambda path: torch.save({f"{i}.weight": torch.zeros(2, 2) for i in range(4)}, path), "of width 32"),
    ],
)
def test_damaged_parameters_are_refused(trained, published, inputs, spoil, cause):
    spoil(published / "params.pt")
    with pytest.raises(InputError, match=cause):
        run(tuned(trained[0].model, published, inputs["documents"]))


def test_a_hub_address_fetches_only_the_lens_folder(monkeypatch, tmp_path):
    asked = []
    (tmp_path / "lens/gpt2").mkdir(parents=True)
    monkeypatch.setattr("instruments.models.hub.fetch", lambda *request: asked.append(request) or tmp_path)
    assert download("hf://spaces/maker/lenses@v1/lens/gpt2") == tmp_path / "lens/gpt2"
    assert asked == [("maker/lenses", "v1", ["lens/gpt2", "lens/gpt2/*"], "space")]
    with pytest.raises(InputError, match="not a hub path"):
        download("hf://maker/lenses/../up")
