"""Floors, controls, prompts and tables."""

import math
import multiprocessing
from collections import Counter

import pandas as pd
import pytest
import torch

from instruments import Context, Data, Part, Result, Table
from instruments.data.frames import write_parquet
from instruments.lenses import controls, draws, scoring
from instruments.lenses.lens import Lens
from instruments.lenses.patch import Patch
from instruments.lenses.texts import Text
from instruments.models import head, loading, top_token
from instruments.models.network import Network
from tests.lenses.helpers import CALIBRATION, DOCUMENTS, data, run, sentences
from tests.lenses.literal import Literal, assert_matches, kl
from tests.models.tiny import HEAD_WIDTH, LAYERS

CONTROLS = ["random_init", "shuffled_layers", "mismatched_calibration"]


def by_layer(readings, name, document=0):
    rows = readings[readings["document"] == document]
    return torch.tensor(rows.pivot(index="layer", columns="position", values=name).to_numpy()).double()


@pytest.mark.parametrize("family", ["phi", "gemma2"])
def test_floors_follow_their_definitions(tiny, inputs, family, monkeypatch):
    monkeypatch.setitem(head.TILE_NUMBERS, "cpu", 1)
    monkeypatch.setattr(head, "LEAST_TILE", 48)
    monkeypatch.setitem(head.DISTRIBUTION_NUMBERS, "cpu", 20 * HEAD_WIDTH)
    loading.unload()
    literal = Literal(tiny(family).path)
    readings = run(Lens(model=tiny(family), flavor="zero", **inputs)).tables["readings"]
    mine, *others = (literal.lens(literal.ids(text), "zero") for text in DOCUMENTS)
    assert_matches(readings, 0, mine)
    truth, held = mine[-1, 1:], [literal.ids(text) for text in CALIBRATION]

    counts = Counter(token for ids in held for token in ids[1:].tolist())
    total, unseen = counts.total() + len(counts), len(counts) / (HEAD_WIDTH - len(counts))
    unigram = torch.tensor([math.log(counts.get(token, unseen) / total) for token in range(HEAD_WIDTH)])
    mean_output = torch.cat([literal.log_probs(ids)[1:] for ids in held]).exp().mean(0).log()
    for name, floor in (("kl_unigram", unigram), ("kl_mean_output", mean_output)):
        assert (by_layer(readings, name) - kl(truth, floor)).abs().max() < 1e-4

    # At every layer alike, it must be the readout of one position of another document.
    elsewhere = torch.cat([readouts[:, 1:] for readouts in others], 1)
    gaps = kl(truth[:, None], elsewhere[:, None]) - by_layer(readings, "kl_shuffled_state")[..., None]
    error, partner = gaps.abs().amax(0).min(1)
    assert error.max() < 1e-3
    assert len(partner.unique()) > 4


def test_mean_output_survives_probabilities_that_underflow(real, inputs):
    model = real("EleutherAI/pythia-70m")
    literal = Literal(model.path)
    readings = run(Lens(model=model, **inputs)).tables["readings"]
    held = torch.cat([literal.log_probs(literal.ids(text))[1:] for text in CALIBRATION])
    assert (held.float().exp().sum(0) == 0).any()
    expected = kl(literal.log_probs(literal.ids(DOCUMENTS[0]))[1:], held.logsumexp(0) - math.log(len(held)))
    assert (by_layer(readings, "kl_mean_output") - expected).abs().max() < 0.01


@pytest.mark.parametrize(
    ("hits", "depth", "unfixed"), [("1111", 0, False), ("0011", 2, False), ("0101", 3, True), ("1001", 3, True)]
)
def test_depth_is_one_above_the_deepest_miss(hits, depth, unfixed):
    hit = torch.tensor([[flag == "1"] for flag in hits])
    assert (scoring.depth(hit).item(), scoring.unfixed(hit).item()) == (depth, unfixed)


def test_positions_describe_the_target_and_carry_the_other_columns(tiny, tmp_path):
    rows = [{"text": text, "genre": f"g{i}", "depth": -i, "tags": [i, "x"]} for i, text in enumerate(DOCUMENTS)]
    documents, corpus = data(tmp_path, "documents", rows, first_row=40), data(tmp_path, "corpus", sentences(30))
    result = run(Lens(model=tiny(), flavor="zero", documents=documents, frequencies=corpus, max_tokens=16))
    positions, literal = result.tables["positions"], Literal(tiny().path)
    first = positions[positions["document"] == 40]
    best = literal.log_probs(literal.ids(DOCUMENTS[0], 16))[1:].topk(2)
    assert first["position"].tolist() == list(range(1, 16))
    assert first["target"].tolist() == best.indices[:, 0].tolist()
    assert first["target_log_prob"].to_numpy() == pytest.approx(best.values[:, 0].numpy(), abs=1e-4)
    assert first["margin"].to_numpy() == pytest.approx(-best.values.diff()[:, 0].numpy(), abs=1e-4)
    last = positions.iloc[-1]
    assert last[["document", "genre", "data_depth", "tags", "length"]].tolist() == [42, "g2", -2, '[2, "x"]', 16]
    assert positions["depth_fraction"].equals(positions["depth"] / LAYERS)
    assert result.metrics["depth"].value == positions["depth"].mean()
    assert "text" not in positions

    counts = Counter(token for text in sentences(30) for token in literal.ids(text)[1:].tolist())
    seen = positions[positions["target"].isin(counts)]
    expected = [math.log(counts[token] / (counts.total() + len(counts))) for token in seen["target"]]
    assert len(seen)
    assert seen["target_log_frequency"].tolist() == pytest.approx(expected)


def test_a_carried_label_stays_as_it_was_written(tiny, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"text,release,rate\n{DOCUMENTS[0]},3.10,0.50\n")
    positions = run(Lens(model=tiny(), flavor="zero", documents=Data(path=path))).tables["positions"]
    write_parquet(positions, tmp_path / "stored")
    stored = Table(parts=(Part(tmp_path / "stored"),))
    assert (set(stored.written()["release"]), set(stored.frame()["rate"])) == ({"3.10"}, {0.5})


def test_only_the_columns_under_carry_reach_positions(tiny, tmp_path):
    rows = [{"prompt": text, "answer": "the", "condition": "plain", "margin": 1} for text in DOCUMENTS]
    step = Lens(model=tiny(), flavor="zero", prompts=data(tmp_path, "prompts", rows), carry=["condition", "margin"])
    positions = run(step).tables["positions"]
    assert {"prompt", "answer", "condition", "data_margin"} & {*positions} == {"condition", "data_margin"}


@pytest.mark.parametrize(
    "options", [{}, {"keep": "hits"}, {"keep": "depth"}, {"control": "shuffled_layers"}, {"carry": []}]
)
def test_a_step_yields_exactly_what_it_declares(tiny, inputs, tmp_path, options):
    pd.DataFrame({"prompt": DOCUMENTS, "answer": "the", "margin": 1}).to_parquet(tmp_path / "made.parquet")
    prompts = Table(parts=(Part(tmp_path / "made.parquet"),), columns=("prompt", "answer", "margin"))
    held = inputs["calibration"]
    step = Lens(model=tiny(), prompts=prompts, calibration=held, frequencies=held, **options)
    result, declared = run(step), step.outputs()
    assert set(result.metrics) == set(declared.metrics)
    assert {name: tuple(table) for name, table in result.tables.items()} == {
        name: spec.columns for name, spec in declared.tables.items()
    }


@pytest.mark.parametrize("ruler", ["mean", "self", "patch"])
def test_a_prompt_is_scored_at_its_last_token_as_the_same_document_is(tiny, inputs, tmp_path, ruler):
    def readings(**source):
        common = {"model": tiny("mistral"), "calibration": inputs["calibration"], **source}
        donors = data(tmp_path, "donors", sentences(1, words=(20, 20)))
        step = Patch(**common, donors=donors) if ruler == "patch" else Lens(**common, flavor=ruler)
        return run(step).tables["readings"].drop(columns="kl_shuffled_state")

    whole = readings(documents=inputs["documents"])
    last = whole[whole["position"] == whole.groupby("document")["position"].transform("max")]
    prompts = data(tmp_path, "prompts", [{"prompt": text, "answer": "the"} for text in DOCUMENTS])
    pd.testing.assert_frame_equal(readings(prompts=prompts), last.reset_index(drop=True), atol=1e-4)


def test_answers_are_marked_correct_and_long_ones_flagged(real, tmp_path):
    rows = [
        ("one, two, three,", "four"),
        ("one, two, three, ", "four"),
        ("one, two, three,", " four score"),
        ("a b", "q"),
    ]
    prompts = data(tmp_path, "prompts", [{"prompt": prompt, "answer": answer} for prompt, answer in rows])
    result = run(Lens(model=real("openai-community/gpt2"), flavor="logit", prompts=prompts, keep="depth"))
    positions = result.tables["positions"]
    assert positions["correct"].tolist() == [True, True, True, False]
    assert positions["multi_token_answer"].tolist() == [False, False, True, False]
    assert positions["length"].tolist() == [6, 6, 6, 2]
    assert result.metrics["correct"].value == 0.75


@pytest.mark.parametrize("family", ["llama", "gemma2"])
@pytest.mark.parametrize("control", CONTROLS)
def test_a_control_is_the_lens_of_a_broken_model_scored_against_the_trained_one(tiny, inputs, family, control):
    step = Lens(model=tiny(family), control=control, seed=3, **inputs)
    result, broken = run(step), Literal(tiny(family).path)
    ids = broken.ids(DOCUMENTS[0])
    truth = broken.log_probs(ids)
    if control == "random_init":
        with step.network() as network:
            parts = controls.subject(network, control, 3).parts
        broken.model.model.load_state_dict(parts.stack.state_dict())
        broken.model.lm_head.load_state_dict(parts.unembedding.state_dict())
    if control == "shuffled_layers":
        order = draws.derangement(LAYERS, 3, control)
        broken.blocks = broken.model.model.layers = torch.nn.ModuleList(broken.blocks[index] for index in order)
        if family == "gemma2":
            broken.config.layer_types = [broken.config.layer_types[index] for index in order]
    means = broken.means([broken.ids(text) for text in CALIBRATION])
    if control == "mismatched_calibration":
        means = means[draws.derangement(LAYERS, 3, control)]
    assert_matches(result.tables["readings"], 0, broken.lens(ids, "mean", means), truth)

    plain = run(Lens(model=tiny(family), seed=3, **inputs)).tables["readings"]
    floors = ["kl_unigram", "kl_mean_output"]
    assert result.tables["readings"][floors].equals(plain[floors])
    assert (result.tables["readings"]["kl"] - plain["kl"]).abs().max() > 0.05
    assert not {"depth", "unfixed"} & {*result.tables["positions"], *result.metrics}


@pytest.mark.parametrize("control", CONTROLS)
def test_a_control_depends_on_its_seed_alone(tiny, inputs, control):
    def curve(seed):
        loading.unload()
        return run(Lens(model=tiny(), control=control, seed=seed, **inputs)).tables["readings"]["kl"]

    first, generator_before = curve(0), torch.get_rng_state()
    assert first.equals(curve(0))
    assert not first.equals(curve(3))
    assert torch.equal(torch.get_rng_state(), generator_before)


def many(tiny, tmp_path, kind):
    common = {"model": tiny("mistral"), "calibration": data(tmp_path, "held", sentences(9, seed=1))}
    common["documents"] = data(tmp_path, "documents", sentences(61, words=(1, 12)))
    donors = data(tmp_path, "donors", sentences(9, seed=2, words=(8, 20)))
    return Patch(**common, donors=donors) if kind == "patch" else Lens(**common, flavor=kind)


@pytest.mark.parametrize("kind", ["mean", "self", "patch"])
def test_batch_size_changes_neither_shards_nor_results(tiny, tmp_path, kind):
    step = many(tiny, tmp_path, kind)
    small = step.model_copy(update={"batch_tokens": 150})
    assert step.shards() == small.shards()
    for name, table in run(step).tables.items():
        pd.testing.assert_frame_equal(table, run(small).tables[name], atol=1e-4)


def test_each_document_is_patched_with_its_own_donor_when_some_share_one(tiny, tmp_path):
    documents, donors = data(tmp_path, "documents", sentences(5)), data(tmp_path, "donors", sentences(3, seed=1))
    step, literal = Patch(model=tiny(), documents=documents, donors=donors, max_tokens=6), Literal(tiny().path)
    drawn, readings = step.shards()[0].donors, run(step).tables["readings"]
    assert len(set(drawn.values())) > 1
    for row, text in enumerate(sentences(5)):
        assert_matches(readings, row, literal.patch(literal.ids(text, 6), torch.tensor(drawn[row])))


def test_the_fast_modes_give_the_same_depths_on_a_real_head(real, tmp_path):
    common = {
        "model": real("EleutherAI/pythia-70m"),
        "documents": data(tmp_path, "documents", sentences(4, words=(70, 80))),
    }
    steps = [Lens(**common, flavor="zero", max_tokens=64, keep=keep, device="cpu") for keep in ("kl", "hits", "depth")]
    full, hits, depth = (run(step).tables for step in steps)
    assert full["positions"]["depth"].nunique() > 3
    assert hits["readings"]["hit"].equals(full["readings"]["hit"])
    assert depth["positions"]["depth"].equals(full["positions"]["depth"])
    with steps[0].network() as network:
        assert (network.head in top_token._quantised) == top_token.integers_are_exact()


def finish_elsewhere(step, shards, folder):
    torch.set_num_threads(1)
    parts = [Result(tables={name: pd.read_parquet(folder / name) for name in step.outputs().tables})]
    parts += reversed([step.run(shard, Context(folder)) for shard in reversed(shards[1:])])
    return step.finish(parts, Context(folder))


def test_a_new_process_resumes_from_stored_shards_to_identical_tables(tiny, tmp_path):
    step, shares = many(tiny, tmp_path, "mean"), []
    whole, shards = run(step), step.shards()
    assert len(shards) > 1
    for name, table in step.run(shards[0], Context(tmp_path, shares.append)).tables.items():
        table.to_parquet(tmp_path / name, index=False)
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        resumed = pool.apply(finish_elsewhere, (step, shards, tmp_path))
    assert resumed.metrics == whole.metrics
    assert all(table.equals(whole.tables[name]) for name, table in resumed.tables.items())


def test_flavors_share_the_intact_pass_and_calibration(tiny, inputs, monkeypatch):
    run(Lens(model=tiny(), flavor="zero", **inputs))
    monkeypatch.setattr(Network, "trace", lambda *_: pytest.fail("the model ran again"))
    for flavor in ("mean", "self", "logit"):
        run(Lens(model=tiny(), flavor=flavor, **inputs))
    run(Lens(model=tiny(), keep="depth", **inputs))


@pytest.mark.parametrize("count", [2, 3, 4, 7, 20])
def test_donors_and_partners_are_always_other_documents(count):
    texts = [Text(row, (row,) * (2 + row % 5), "") for row in range(count)]
    pool = [*texts, Text(99, (99,) * 6, "")]
    for seed in range(20):
        for row, donor in draws.donors(texts, pool, seed).items():
            assert len(donor) == len(texts[row].tokens)
            assert donor[0] != row
        groups = draws.partner_groups(texts, seed)
        owners = [text.document for group in groups for text in group for _ in text.scored]
        assert set(owners) == set(range(count))
        assert all(owner != owners[other] for owner, other in zip(owners, draws.partners(groups, seed), strict=True))
