"""A command sees exactly the pinned files of a model."""

import pytest

from instruments.models.locate import model_files
from lab.server.tokens import Tokens
from tests.lab.bench import SCORE, gated, refused

LISTS = """import sys, pathlib
root = pathlib.Path(sys.argv[2])
print(*sorted(str(p.relative_to(root)) for p in root.rglob("*") if p.is_file() and p.read_bytes()))
"""
LOADED = ["config.json", "model.safetensors", "tokenizer.json"]
BESIDE = ["1_Pooling/config.json", "chat_template.jinja", "generation_config.json", "head.pt"]


@pytest.fixture
def model(bench):
    for name in (*LOADED, *BESIDE, "pytorch_model.bin", "checkpoint-9/config.json"):
        bench.write(f"model/{name}", "{}")
    header = b'{"w": {"data_offsets": [0, 1]}}'
    (bench.folder / "model/model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"1")
    return bench.folder / "model"


def register(bench):
    bench.register("sees", {"test": gated(0.9, "$it")}, script=LISTS + SCORE, inputs={"it": {"model": "model"}})


def seen(bench):
    assert bench.lab.run("sees").state == "passed"
    return bench.lab.show("sees", logs=True).logs["test/main score"].split()


@pytest.mark.parametrize("served", [False, True])
def test_it_sees_what_was_pinned_and_nothing_else(bench, model, served):
    if served:
        Tokens(bench.lab.paths).issue("ada")
    register(bench)
    bench.write("model/added_tokens.json", "{}")
    assert seen(bench) == sorted(LOADED + BESIDE)


@pytest.mark.parametrize("name", ["chat_template.jinja", "head.pt"])
def test_an_edit_after_registration_is_refused(bench, model, name):
    register(bench)
    (model / name).write_text("edited")
    with refused("frozen", "model it"):
        bench.lab.run("sees")


def test_a_pin_of_only_the_loaded_files_as_earlier_releases_made_still_resolves(bench, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("instruments.models.locate._COMPANIONS", ())
        patch.setattr("instruments.models.locate._NEVER_PINNED", ("*",))
        register(bench)
    assert seen(bench) == LOADED == list(model_files(model, "model"))
