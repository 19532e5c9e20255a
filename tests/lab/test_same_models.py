"""One checkpoint under two names or revisions."""

import json
import shutil
from dataclasses import replace

import pytest
from safetensors.numpy import load_file, save_file

from instruments.models.locate import locate
from lab import BadInput
from lab.registration import pinning
from tests.lab.bench import SCORE, after, gated
from tests.models.tiny import save_tiny_model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def copy(bench, saved):
    """The folder `second`, beside `first`."""
    shutil.copytree(saved, bench.folder / "first")
    return shutil.copytree(saved, bench.folder / "second")


@pytest.fixture
def hub(copy, monkeypatch):
    """Every branch of maker/model is a commit of its own, with the files of `first`."""

    def find(name, base, revision):
        if name != "maker/model":
            return locate(name, base, revision)
        return replace(locate("first", base), name=name, revision=revision[-1] * 40)

    monkeypatch.setattr(pinning, "locate", find)


def at(revision):
    return {"model": "maker/model", "revision": revision}


def protocol(bench, name, *models, **top):
    inputs = {f"m{n}": {"model": model} if isinstance(model, str) else model for n, model in enumerate(models)}
    bench.write("score.py", SCORE)
    bench.write("rows.csv", f"x\n{name}-a\n{name}-b\n")
    phases = {"test": gated(0.9, "$rows", *(f"${one}" for one in inputs))}
    inputs |= {"script": {"code": "score.py"}, "rows": {"data": "rows.csv"}}
    draft = {"id": name, "title": "A test", "hypothesis": "h", "inputs": inputs, "phases": phases, **top}
    return bench.write(f"{name}.json", draft)


def doubts(bench, *models, **top):
    return [line for line in bench.lab.check(protocol(bench, "new", *models, **top)).advice if "same weights" in line]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_again(folder):
    edit(folder / "config.json", _name_or_path="elsewhere", transformers_version="4.24.0")
    edit(folder / "tokenizer.json")
    (folder / "trainer_state.json").write_text('{"global_step": 2}')
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    shards = {name: f"{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensors[name] for name in tensors if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


def swap_layers(folder):
    tensors = load_file(folder / "model.safetensors")
    one, other = (f"model.layers.{layer}.mlp.up_proj.weight" for layer in (0, 1))
    save_file(tensors | {one: tensors[other], other: tensors[one]}, folder / "model.safetensors")


@pytest.mark.parametrize("change", [lambda _: None, save_again])
def test_a_copy_is_refused_however_it_was_saved(bench, copy, change):
    change(copy)
    with pytest.raises(BadInput, match=r"`m1` \(second\) has the same weights as `m0` \(first\)"):
        doubts(bench, "first", "second")


def test_two_branches_with_one_checkpoint_are_refused(bench, hub):
    with pytest.raises(BadInput, match=r"maker/model at step2\) has the same weights as .*maker/model at step1\)"):
        doubts(bench, at("step1"), at("step2"))


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (lambda folder: edit(folder / "tokenizer.json", post_processor=None), "tokenizer.json"),
        (lambda folder: edit(folder / "config.json", rms_norm_eps=0.1), "config.json"),
        (lambda folder: (folder / "chat_template.jinja").write_text("Hello"), "chat_template.jinja"),
        (swap_layers, "which tensor goes where"),
    ],
)
def test_a_difference_that_matters_is_accepted_and_named(bench, copy, change, difference):
    change(copy)
    (doubt,) = doubts(bench, "first", "second")
    assert f"differs in {difference}" in doubt


def test_other_weights_and_one_model_named_twice_alike_raise_nothing(bench, copy):
    save_tiny_model(copy, seed=1)
    assert not doubts(bench, "first", "second", "first")


def test_a_replication_on_another_branch_with_the_same_checkpoint_is_refused(bench, hub):
    bench.lab.register(protocol(bench, "old", at("step1")))
    replicates = after("old", "replication")
    with pytest.raises(BadInput, match=r"at 2{40}\) has the same weights as maker/model at 1{40} in old"):
        doubts(bench, at("step2"), after=replicates)
    assert not doubts(bench, at("step1"), after=replicates)
    assert len(doubts(bench, "first", after=replicates)) == 1
    assert len(doubts(bench, at("step2"), after=after("old", "unrelated"))) == 1
