"""Protocols over the model instruments, on a tiny model and on GPT-2."""

import json
import random
import shutil
from contextlib import nullcontext

import pytest

from lab import BadInput, EnvironmentFailed, Lab
from lab.demo.story import tell
from tests.lab.bench import Bench, after, refused, until
from tests.lab.test_cli import heavy_imports
from tests.models.tiny import save_tiny_model

WORDS = ["the", "river", "ran", "past", "an", "old", "mill", "where", "nobody", "had", "worked", "for", "years"]
NEVER, ALWAYS = {"metric": "onset.fraction", "below": 0}, {"metric": "onset.fraction", "at_most": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def lens(flavor, **more):
    return {
        "use": "lens",
        "model": "$lm",
        "flavor": flavor,
        "documents": "$texts",
        "calibration": "$calibration",
        **more,
    }


def validity(flavor, check, phase=(), **more):
    steps = {"lens": lens(flavor, **more), "onset": {"use": "onset", "readings": "$lens.readings"}}
    return {"steps": steps, "gate": {"checks": [check]}, **dict(phase)}


def protocol(bench, model, name, phases, rows=(10, 30), **top):
    draw = random.Random(0)
    texts = (" ".join(draw.choices(WORDS, k=12 + 8 * (row < 10) + draw.randrange(3))) for row in range(400))
    bench.write("corpus.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    inputs = {
        "lm": {"model": str(model)},
        "calibration": {"data": "corpus.jsonl", "rows": [0, 10]},
        "texts": {"data": "corpus.jsonl", "rows": rows},
    }
    return bench.write(
        f"{name}.json", {"id": name, "title": "A test", "hypothesis": "h", "inputs": inputs, "phases": phases, **top}
    )


def run(bench, *args, **kwargs):
    return bench.lab.run(bench.lab.register(protocol(bench, *args, **kwargs)).id)


def test_swapping_the_lens_flavor_quietly_is_refused_as_are_other_disguises(bench, model, tmp_path):
    assert run(bench, model, "zero", {"test": validity("zero", NEVER)}).state == "failed"

    def attempt(phase, of=model, **more):
        bench.lab.register(protocol(bench, of, "again", {"test": phase}, **more))

    with refused("disclose", "zero/test/main"):
        attempt(validity("mean", ALWAYS))
    with refused("disclose"):
        attempt(validity("zero", ALWAYS), rows=(40, 60))
    with refused("disclose"):
        attempt(validity("mean", {"metric": "onset.layer", "at_most": 9}))
    with refused("no-retry"):
        attempt(validity("zero", ALWAYS, max_tokens=40, seed=5), rows=(29, 60))
    renamed = shutil.copytree(model, tmp_path / "another-name")
    (renamed / "config.json").write_text((renamed / "config.json").read_text() + "\n")
    with refused("no-retry"):
        attempt(validity("zero", ALWAYS), of=renamed)
    attempt(validity("zero", ALWAYS), of=save_tiny_model(tmp_path / "another-model", seed=1))
    assert "prospective" in bench.cell("again").labels


def test_arbiter_successor_controls_and_new_lens_work_all_register_with_no_reviewer(bench, model):
    run(bench, model, "zero", {"test": validity("zero", NEVER)})
    steps = {
        "lens": lens("$flavor", max_tokens=24),
        "patch": {"use": "patch", "model": "$lm", "documents": "$texts", "donors": "$calibration", "max_tokens": 24},
        "agreement": {"use": "rank_correlation", "x": "$lens.positions.depth", "y": "$patch.positions.depth"},
    }
    gate = {"cells": 1, "checks": [{"metric": "agreement.rho", "above": -1}]}
    contest = {"for_each": {"flavor": ["zero", "mean", "logit"]}, "steps": steps, "gate": gate}
    heard = run(bench, model, "arbiter", {"test": contest}, rows=(30, 60), after=after("zero", "arbiter"))
    rho = {name: cell.metrics["agreement.rho"].value for name, cell in heard.phases["test"].cells.items()}
    assert rho["mean"] > rho["zero"] > rho["logit"]

    relation = after("zero", "successor", arbiter="arbiter")
    with refused("disclose", "did not favour"):
        run(bench, model, "loser", {"test": validity("logit", ALWAYS)}, rows=(60, 80), after=relation)
    assert (
        run(bench, model, "mean", {"test": validity("mean", ALWAYS)}, rows=(60, 80), after=relation).state == "passed"
    )
    assert [*bench.claim("confirmed", "mean/test").challenges] == ["controls", "robustness"]

    controls = {"test": validity("mean", ALWAYS, control="shuffled_layers")}
    assert run(bench, model, "controls", controls, rows=(60, 80)).state == "passed"
    later = bench.lab.register(protocol(bench, model, "later", {"test": validity("mean", ALWAYS)}, rows=(80, 100)))
    assert (later.awaiting, later.related_failures[0].path) == ((), "zero/test/main")
    with refused("disclose"):
        bench.lab.register(protocol(bench, model, "old", {"test": validity("zero", ALWAYS)}, rows=(100, 120)))
    claim = bench.claim("confirmed", "mean/test", evidence=["controls/test", "zero/test"])
    assert (claim.state, claim.labels, claim.related_failures[0].path) == ("shipped", [], "zero/test/main")
    bench.lab.verify()


def test_later_work_need_not_repeat_a_successors_further_test_except_under_version_1(bench, model, monkeypatch):
    monkeypatch.setattr("lab.store.journal.RULES_VERSION", 1)
    run(bench, model, "zero", {"test": validity("zero", NEVER)})
    both = validity("mean", ALWAYS, max_tokens=24)
    both["steps"]["patch"] = {"use": "patch", "model": "$lm", "documents": "$texts", "donors": "$calibration"}
    both["steps"]["patch"] |= {"max_tokens": 24, "keep": "depth"}
    both["gate"]["checks"].append({"metric": "patch.depth_fraction", "at_most": 1})
    bench.lab.register(protocol(bench, model, "mean", {"test": both}, rows=(30, 50), after=after("zero", "successor")))
    bench.lab.approve("mean")
    assert bench.lab.run("mean").state == "passed"

    def register(flavor):
        return bench.lab.register(protocol(bench, model, "later", {"test": validity(flavor, ALWAYS)}, rows=(50, 70)))

    with refused("disclose"):
        register("mean")
    monkeypatch.setattr("lab.store.journal.RULES_VERSION", 2)
    for flavor in ("zero", "logit"):
        with refused("disclose"):
            register(flavor)
    assert register("mean").awaiting == ()
    assert "self-reviewed" in bench.cell("later").labels
    assert [entry.body["rules"] for entry in bench.lab.log("later")] == [1, 2, 2, 2]
    bench.lab.verify()
    monkeypatch.setattr("lab.store.journal.RULES_VERSION", 1)
    with pytest.raises(EnvironmentFailed, match="later release"):
        bench.lab.verify()


def test_a_power_cut_gives_no_verdict_and_resumes_to_identical_metrics_without_repeating_shards(bench, model, tmp_path):
    def shards(lab):
        return [entry.body["shard"] for entry in lab.log() if entry.kind == "shard_finished"]

    file = protocol(bench, model, "cut", {"test": validity("mean", ALWAYS)}, rows=(10, 400))
    bench.lab.register(file)
    runner = bench.start("run", "cut")
    until(lambda: shards(bench.lab))
    runner.kill()
    runner.communicate()
    before = shards(bench.lab)
    assert bench.lab.status("cut").state == "interrupted"
    bench.lab.run("cut")

    with Lab.init(tmp_path / "calm") as calm:
        (calm.root / "lab.toml").write_text("workers = 2\n")
        calm.run(calm.register(file).id)
        assert len(before) < len(shards(calm))
        assert sorted(shards(bench.lab)) == sorted(shards(calm))
        assert bench.cell("cut").metrics == Bench(calm, bench.folder).cell("cut").metrics
        for table in ("test.lens.readings", "test.onset.layers"):
            assert bench.lab.results("cut", table).equals(calm.results("cut", table))
    assert "resumed" in bench.cell("cut").labels
    bench.lab.verify()


def test_a_model_that_changed_does_not_start_until_it_is_restored(bench, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    bench.lab.register(protocol(bench, copy, "first", {"test": validity("zero", ALWAYS)}))
    save_tiny_model(copy, seed=1)
    with refused("frozen", "Restore the files of copy"):
        bench.lab.run("first")
    shutil.rmtree(copy)
    with refused("frozen"):
        bench.lab.run("first")
    assert str(tmp_path) not in json.dumps([entry.body for entry in bench.lab.log()])
    assert bench.lab.status("first").attempts == ()


def test_calibration_rows_that_overlap_are_refused_before_registration(bench, model):
    with pytest.raises(BadInput, match="calibration"):
        bench.lab.register(protocol(bench, model, "first", {"test": validity("mean", ALWAYS)}, rows=(9, 40)))
    assert len(bench.lab.log()) == 1


def test_check_needs_no_torch_and_advises_on_a_lens_gate_with_no_floor(bench, model):
    steps = {"lens": lens("mean"), "depth": {"use": "mean", "x": "$lens.positions.depth"}}
    gate = {"checks": [{"metric": "depth.estimate.low", "above": 1}]}
    file = protocol(bench, model, "first", {"test": {"steps": steps, "gate": gate}})
    assert any("no floor" in doubt for doubt in bench.lab.check(file).advice)
    assert not heavy_imports(bench, "check", file) & {"torch", "transformers"}


def test_the_lens_template_registers_on_gpt2(bench):
    registered = bench.lab.register(bench.lab.new("lens-validation")[0])
    assert (registered.advice, [*registered.phases["controls"].cells]) == (
        [],
        ["gpt2,random_init", "gpt2,shuffled_layers"],
    )


def test_the_demo_tells_what_the_lab_found_and_verifies(tmp_path):
    said = []
    lab = tell(tmp_path / "demo", None, lambda text, _style: said.append(text), lambda: nullcontext(lambda _: None))
    states = {one.id: one.state for one in lab.status().protocols}
    assert states == {"zero-lens": "failed", "patch-arbiter": "passed", "mean-lens": "passed"}
    assert lab.status("zero-lens").phases["depths"].state == "cancelled"
    assert [entry.body["rule"] for entry in lab.log() if entry.kind == "refused"] == ["no-retry", "disclose"]
    [claim] = lab.status().claims
    assert (claim.state, claim.related_failures[0].path) == ("shipped", "zero-lens/validity/main")
    assert lab.status().unreported == ()
    assert "The ledger verifies" in said[-1]


@pytest.mark.parametrize(
    ("training", "measured", "complaint"),
    [("$texts", "$lm", "the rows that the translators were trained on"), ("$calibration", "$other", "other weights")],
)
def test_translators_yet_to_be_trained_are_checked_at_registration(
    bench, model, tmp_path, training, measured, complaint
):
    steps = {
        "train": {"use": "train_translators", "model": "$lm", "calibration": training},
        "lens": lens("tuned", translators="$train.translators", model=measured),
    }
    file = protocol(bench, model, "tuned", {"test": {"steps": steps}}, kind="exploratory")
    draft = json.loads(file.read_text())
    draft["inputs"]["other"] = {"model": str(save_tiny_model(tmp_path / "other", seed=1))}
    with pytest.raises(BadInput, match=complaint):
        bench.lab.register(bench.write(file.name, draft))


def test_a_column_to_carry_that_the_data_lacks_is_refused_at_registration(bench, model):
    phases = {"test": validity("zero", ALWAYS, carry=["sorce"])}
    with pytest.raises(BadInput, match=r"lens\.carry: \$texts has no `sorce` column"):
        bench.lab.register(protocol(bench, model, "carried", phases))


def test_a_bundle_without_shards_keeps_the_tables_that_they_were_joined_into(bench, model, tmp_path):
    run(bench, model, "long", {"test": validity("zero", ALWAYS)}, rows=(10, 400))
    made = bench.lab.bundle(tmp_path / "out.zip", no_shards=True)
    assert {one.what for one in made.left_out.values()} == {
        f"a shard of the table long/test.lens.{table}" for table in ("readings", "positions")
    }
    with Lab.from_bundle(made.path) as lab:
        assert lab.results("long", "test.lens.readings").equals(bench.lab.results("long", "test.lens.readings"))


def test_a_lens_is_judged_on_sealed_documents(bench, model):
    file = protocol(bench, model, "sealed", {"test": validity("mean", ALWAYS)})
    lines = (bench.folder / "corpus.jsonl").read_text().splitlines(keepends=True)
    bench.lab.seal("texts", bench.write("sealed.jsonl", "".join(lines[100:164])), sample=4)
    written = json.loads(file.read_text())
    written["inputs"]["texts"] = {"holdout": "texts"}
    with pytest.raises(BadInput, match="would be learnt from"):
        bench.lab.check(
            bench.write("learns.json", written | {"phases": {"test": validity("mean", ALWAYS, calibration="$texts")}})
        )
    bench.lab.register(bench.write("sealed.json", written))
    assert bench.lab.run("sealed").state == "passed"
    assert bench.lab.results("sealed", "test.lens.positions")["document"].nunique() == 30
    assert "sealed" in bench.lab.report() and bench.lab.verify().ok
