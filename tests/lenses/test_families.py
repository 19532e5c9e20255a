"""Every family, in every flavor, against the literal definitions, on documents of uneven length."""

import json
from functools import lru_cache

import pytest
import torch

from instruments import Files
from instruments.lenses.lens import Lens
from instruments.lenses.patch import Patch
from instruments.models import packing
from tests.lenses.helpers import CALIBRATION, DOCUMENTS, DONOR, data, run
from tests.lenses.literal import Literal, assert_matches
from tests.models.tiny import FAMILIES

literal_of = lru_cache(maxsize=1)(Literal)


@pytest.fixture(scope="module", params=[*FAMILIES, "openai-community/gpt2"])
def model(request, tiny, real):
    return real(request.param) if "/" in request.param else tiny(request.param)


@pytest.fixture(autouse=True)
def several_bands(monkeypatch):
    monkeypatch.setattr(packing, "BAND_SLOTS", 6)


def random_translators(folder, model, literal):
    width, generator = literal.config.hidden_size, torch.Generator().manual_seed(0)
    shapes = {"weight": (width, width), "bias": (width,)}
    parts = {
        f"{layer}.{name}": torch.randn(shape, generator=generator) / width**0.5
        for layer in range(literal.layers)
        for name, shape in shapes.items()
    }
    torch.save(parts, folder / "params.pt")
    config = {"base_model_name_or_path": model.name, "d_model": width, "num_hidden_layers": literal.layers}
    (folder / "config.json").write_text(json.dumps(config))
    return parts


def check(step, readouts):
    full = run(step).tables
    for document, expected in enumerate(readouts):
        assert_matches(full["readings"], document, expected, tolerance=0.01 if step.model.revision else 1e-3)
    for keep in () if step.model.revision else ("hits", "depth"):
        for name, table in run(step.model_copy(update={"keep": keep})).tables.items():
            assert table.equals(full[name][table.columns])


@pytest.mark.parametrize("flavor", ["mean", "zero", "self", "logit", "tuned"])
def test_lens_matches_the_literal_definition(model, flavor, inputs, tmp_path):
    literal = literal_of(model.path)
    means = literal.means([literal.ids(text) for text in CALIBRATION])
    translators = random_translators(tmp_path, model, literal) if flavor == "tuned" else None
    step = Lens(model=model, flavor=flavor, translators=translators and Files(path=tmp_path), **inputs)
    readouts = [literal.lens(literal.ids(text), flavor, means, translators) for text in DOCUMENTS[:2]]
    check(step, readouts)


def test_patch_matches_the_literal_definition(model, tmp_path):
    literal, cut = literal_of(model.path), 5 if model.revision else 14
    documents, donors = data(tmp_path, "documents", DOCUMENTS[:2]), data(tmp_path, "donors", [DONOR])
    readouts = [literal.patch(literal.ids(text, cut), literal.ids(DONOR)) for text in DOCUMENTS[:2]]
    assert len({expected.shape[1] for expected in readouts}) == 2
    step = Patch(model=model, documents=documents, donors=donors, max_tokens=cut)
    check(step, readouts)
