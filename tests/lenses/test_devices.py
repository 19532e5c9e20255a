"""The logic of the CUDA path, as far as a CPU can show it."""

import pandas as pd
import pytest
import torch

from instruments import InstrumentError, Interruption
from instruments.lenses.attribution import Attribution
from instruments.lenses.lens import Lens
from instruments.lenses.patch import Patch
from instruments.lenses.train_translators import TrainTranslators
from instruments.models import devices, loading
from instruments.models.batches import MOST_TOKENS, shard_spans
from instruments.models.network import Network
from tests.lenses.helpers import DONOR, data, run, sentences

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def steps(tiny, inputs, tmp_path):
    common, donors = {"model": tiny("gemma2"), "device": "cpu"}, data(tmp_path, "donors", [DONOR])
    return [
        *(Lens(**common, **inputs, flavor=flavor) for flavor in ("mean", "zero", "self", "logit")),
        Lens(**common, **inputs, control="random_init"),
        Lens(**common, **inputs, control="mismatched_calibration"),
        *(Patch(**common, **inputs, donors=donors, keep=keep) for keep in ("kl", "depth")),
        Attribution(**common, documents=inputs["documents"]),
        TrainTranslators(**common, calibration=inputs["calibration"], epochs=1),
    ]


def assert_same_tables(steps, change):
    loading.unload()
    expected = [run(step).tables for step in steps]
    for step, tables in zip(steps, expected, strict=True):
        for name, table in change(step).tables.items():
            pd.testing.assert_frame_equal(table, tables[name], atol=1e-3)


def forget(step):
    with step.network() as network:
        network.passes.clear()
        network.calibrations.clear()


def test_no_tensor_is_made_on_the_default_device(steps):
    def with_a_useless_default(step):
        forget(step)
        with torch.device("meta"):
            return run(step)

    assert_same_tables(steps, with_a_useless_default)


def test_the_branches_for_other_devices_give_the_same_numbers(steps, monkeypatch):
    def as_if_elsewhere(step):
        forget(step)
        with monkeypatch.context() as patched:
            patched.setattr(torch.Tensor, "is_cpu", False)
            return run(step)

    assert_same_tables(steps, as_if_elsewhere)


@needs_cuda
def test_cuda_agrees_with_the_cpu(steps):
    assert_same_tables(steps, lambda step: run(step.model_copy(update={"device": "cuda"})))


def test_cuda_is_chosen_where_there_is_one_and_its_absence_is_no_verdict(monkeypatch):
    for count, chosen in ((1, "cuda"), (0, "cpu")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda count=count: bool(count))
        monkeypatch.setattr(torch.cuda, "device_count", lambda count=count: count)
        assert devices.choose_device("auto").type == chosen
    with pytest.raises(Interruption, match="no device cuda"):
        devices.choose_device("cuda")


def test_batches_are_sized_to_free_memory():
    sizes = [devices.tokens_that_fit(int(gigabytes * 2**30), 24, 2048) for gigabytes in (0, 2, 2.1, 16, 500)]
    assert sizes == [1, 512, 512, 4096, MOST_TOKENS]


def test_a_large_job_gets_larger_shards_that_still_cover_it():
    lengths = [[128, 100]] * 40_000
    spans = shard_spans(lengths)
    assert [span.start for span in spans] == [0, *(span.stop for span in spans[:-1])]
    assert (spans[0].stop * 256, spans[-1].stop) == (MOST_TOKENS, len(lengths))
    assert shard_spans(lengths[:9]) == [slice(0, 8), slice(8, 9)]


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_running_out_of_memory_halves_the_batch_and_changes_no_result(tiny, inputs, tmp_path, monkeypatch, device):
    step = Lens(model=tiny(), **inputs | {"documents": data(tmp_path, "many", sentences(16))})
    expected, replay, refused = run(step).tables["readings"], Network.replay, []

    def scarce(network, trace, state, *args):
        if len(state) > room:
            refused.append(len(state))
            if device == "cuda":
                raise torch.OutOfMemoryError
            torch.empty(1 << 58)
        return replay(network, trace, state, *args)

    monkeypatch.setattr(Network, "replay", scarce)
    room = 150
    pd.testing.assert_frame_equal(run(step).tables["readings"], expected, atol=1e-4)
    assert 1 < len(refused) < 5
    room = 10
    with pytest.raises(Interruption, match="ran out of memory"):
        run(step)


@pytest.mark.parametrize(("dtype", "outside", "inside"), [("float32", "tf32", "ieee"), ("tf32", "ieee", "tf32")])
def test_reduced_precision_is_off_unless_registered(tiny, inputs, dtype, outside, inside):
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, outside
    try:
        with torch.autocast("cpu"), Lens(model=tiny(), dtype=dtype, **inputs).network() as network:
            assert (matmul.fp32_precision, network.dtype) == (inside, torch.float32)
            assert not torch.is_autocast_enabled(network.device.type)
        assert matmul.fp32_precision == outside
    finally:
        matmul.fp32_precision = before


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_runs_when_registered(steps, dtype):
    exact, rough = ([run(s.model_copy(update={"dtype": kind})).tables for s in steps] for kind in ("float32", dtype))
    for one, other in zip(exact[:4], rough, strict=False):
        assert 0 < (one["readings"]["kl"] - other["readings"]["kl"]).abs().mean() < 0.05


def test_a_state_that_overflows_is_an_error_and_not_a_number(tiny, inputs):
    step = Lens(model=tiny(), flavor="logit", **inputs)
    loading.unload()
    with step.network() as network:
        network.layers[1].mlp.down_proj.weight[0, 0] = torch.inf
    with pytest.raises(InstrumentError, match="not finite"):
        run(step)
    loading.unload()
