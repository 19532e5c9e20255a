import pytest
from scipy import stats

from lab import BadInput
from tests.lab.bench import command

TABLE = {"score": command("$points", tables={"t": {"file": "t.csv", "keys": ["id"]}})}
SHARE = {"share": {"use": "proportion", "x": "$score.t.correct"}}
ABOVE = {"metric": "share.estimate.low", "above": 0.8}
CORRECT = {"correct": {"rate": 0.8, "effect": {"rate": 0.9}}}


def rehearse(bench, steps, checks, simulation, trials=10, *, phase=None, gate=None, **script):
    phases = {"test": {"steps": TABLE | steps, "gate": {"checks": checks, **(gate or {})}, **(phase or {})}}
    return bench.lab.rehearse(bench.protocol("a", phases), {"simulate": {"test": simulation}, **script}, trials=trials)


def agrees(rate, truth, trials):
    return stats.binomtest(rate.count, trials, truth).pvalue > 0.005


def test_a_gate_on_a_point_estimate_passes_as_often_as_the_binomial_says(bench):
    accuracy = {"score.accuracy": {"rate": 0.75, "effect": {"rate": 0.85}}}
    check = {"metric": "score.accuracy", "at_least": 0.8}
    report = rehearse(bench, {}, [check], {"rows": 40, "columns": accuracy}, 150)
    [gate] = report.gates
    assert agrees(gate.effect.passes, stats.binom.sf(31, 40, 0.85), 150)
    passes = gate.no_effect.passes
    assert agrees(passes, stats.binom.sf(31, 40, 0.75), 150)
    ends = stats.beta.ppf([0.025, 0.975], [passes.count, passes.count + 1], [151 - passes.count, 150 - passes.count])
    assert (passes.low, passes.high) == pytest.approx(tuple(ends))
    assert any("with no effect" in doubt for doubt in report.advice)
    assert report.cells[0].state == "skipped" and report.estimate is None


def test_the_power_of_a_proportion_is_that_of_the_exact_test(bench):
    report = rehearse(bench, SHARE, [ABOVE], {"rows": 60, "columns": CORRECT}, 30)
    needed = next(hits for hits in range(61) if stats.binom.sf(hits - 1, 60, 0.8) < 0.025)
    assert agrees(report.gates[0].effect.passes, stats.binom.sf(needed - 1, 60, 0.9), 30)
    assert agrees(report.gates[0].no_effect.passes, stats.binom.sf(needed - 1, 60, 0.8), 30)
    assert report.gates[0].effect.confirms == report.gates[0].effect.passes
    assert any("a real effect holds at the level of try 1 only" in doubt for doubt in report.advice)


def test_power_is_at_the_level_of_the_next_try(bench):
    for number in range(4):
        bench.register(f"open{number}", rows=range(10 * number, 10 * number + 10))
    gate = rehearse(bench, SHARE, [ABOVE], {"rows": 150, "columns": CORRECT}, 60).gates[0]
    needed = next(hits for hits in range(151) if stats.binom.sf(hits - 1, 150, 0.8) < 0.05 / 30)
    assert (gate.number, gate.level) == (5, 0.05 / 30)
    assert agrees(gate.effect.confirms, stats.binom.sf(needed - 1, 150, 0.9), 60)
    assert gate.effect.confirms.count < gate.effect.passes.count


def test_cells_are_drawn_apart_and_counted_as_the_gate_says_whatever_the_workers(bench):
    coin = {"rows": 1, "columns": {"score.accuracy": {"rate": 0.1, "effect": {"rate": 0.5}}}}
    guard = {"metric": "score.accuracy.low", "above": 0}

    def gate():
        check, phase = {"metric": "score.accuracy", "above": 0.5}, {"for_each": {"arm": [1, 2, 3]}}
        return rehearse(bench, {}, [check], coin, 30, phase=phase, gate={"cells": 3, "guards": [guard]}).gates[0]

    alone = gate()
    assert agrees(alone.effect.passes, 1 / 8, 30) and alone.assumed == ["score.accuracy.low above 0"]
    (bench.lab.root / "lab.toml").write_text("workers = 2\n")
    assert gate() == alone


def test_a_refit_guard_that_a_rare_level_would_break_shows_before_freezing(bench):
    fit = {"use": "mixed_model", "table": "$score.t", "formula": "depth ~ arm + rare", "term": "arm", "group": "id"}
    columns = {
        "rare": {"rate": 0.05, "sd": 0, "shared": {"id": 1}},
        "depth": {"shared": {"id": 2}, "effect": {"difference": {"arm=b": 2}}},
    }
    report = rehearse(
        bench,
        {"fit": fit | {"resamples": 1000, "null_refits": 0}},
        [{"metric": "fit.estimate.low", "above": 0}],
        {"rows": {"id": 60, "arm": ["a", "b"]}, "columns": columns},
        10,
        gate={"guards": [{"metric": "fit.bootstrap_failed", "at_most": 10}]},
    )
    effect = report.gates[0].effect
    [broke] = [tally for tally in effect.tallies if tally.kind == "guard broke"]
    # With k rare pairs, about e^-k of the resamples have none, which is over 1% up to k = 4.
    assert agrees(broke.rate, stats.binom.cdf(4, 60, 0.05), 10)
    assert effect.passes.count == 10 - broke.rate.count
    assert any("fit.bootstrap_failed at most 10` would cost the verdict" in doubt for doubt in report.advice)


def test_an_odds_ratio_is_simulated_and_a_surprise_is_counted(bench):
    fit = {"use": "logistic", "table": "$score.t", "formula": "hit ~ depth", "resamples": 1000}
    columns = {"depth": {}, "hit": {"rate": 0.3, "effect": {"odds_ratio": {"depth": 5}}}}
    check, surprise = {"metric": "fit.odds_ratio.low", "above": 1}, {"metric": "fit.odds_ratio", "above": 2}
    [gate] = rehearse(
        bench, {"fit": fit}, [check], {"rows": 200, "columns": columns}, 5, phase={"surprises": [surprise]}
    ).gates
    assert (gate.effect.passes.count, gate.no_effect.passes.count) == (5, 0)
    assert [(tally.kind, tally.rate.count) for tally in gate.effect.tallies] == [("surprise fired", 5)]


def test_a_statistic_that_crashes_in_a_trial_is_a_finding(bench):
    steps = {"share": SHARE["share"] | {"where": {"id": "first"}, "cluster": "correct"}}
    report = rehearse(bench, steps, [ABOVE], {"rows": 30, "columns": CORRECT}, 2)
    [crash] = report.gates[0].effect.tallies
    assert report.crashed and crash.rate.count == 2 and "never equals 'first'" in crash.example


def test_trials_stop_when_their_time_is_up(bench):
    report = rehearse(bench, SHARE, [ABOVE], {"rows": 30, "columns": CORRECT}, 100_000, minutes=1e-4, run=False)
    assert report.advice == ["test: time ran out after 0 of 100,000 trials. Raise `minutes`."]


@pytest.mark.parametrize(
    ("simulation", "said"),
    [
        ({"rows": 9, "columns": {"corect": CORRECT["correct"]}}, r"reads `\$score.t.correct`, which is not simulated"),
        ({"rows": 9, "columns": {"$scor.t.correct": CORRECT["correct"]}}, r"Did you mean `\$score.t.correct`"),
        ({"columns": CORRECT}, "the key `id` has no count"),
        ({"rows": {"id": [1, "a"]}, "columns": CORRECT}, "values of one kind"),
        ({"rows": {"id": 10**6, "arm": 10**6}, "columns": CORRECT}, "over 5,000,000 rows"),
        ({"rows": 9, "columns": {"correct": {"rate": 0.8}}}, "no column states an effect"),
        ({"rows": 9, "columns": {"correct": {"rate": 0.8, "effect": {"rate": 0.8}}}}, "changes nothing"),
        ({"rows": 9, "columns": {"correct": {"effect": {"rate": 0.8}}}}, "needs its `rate` at no effect"),
        ({"rows": 9, "columns": {"correct": {"rate": 0.8, "effect": {"mean": 1}}}}, "Use `odds_ratio`"),
        ({"rows": 9, "columns": {"correct": {"effect": {"rho": 0.5}}}}, "does not say with what"),
        ({"rows": 9, "columns": {"correct": {"effect": {"rho": {"id": 0.5}}}}}, "an earlier column of numbers"),
        ({"rows": 9, "columns": {"correct": {"efect": {}}}}, "Did you mean `effect`"),
        ({"rows": 9, "columns": {**CORRECT, "y": {"shared": {"ids": 1}}}}, r"columns\.y: `ids` is not a key"),
        ({"rows": 9, "columns": {**CORRECT, "y": {"difference": {"z": 1}}}}, "neither a key nor an earlier column"),
        ({"rows": {"id": ["a", "b"]}, "columns": {**CORRECT, "y": {"difference": {"id=c": 1}}}}, "is never `c`"),
        ({"rows": {"id": ["a", "b"]}, "columns": {**CORRECT, "y": {"difference": {"id": 1}}}}, "as in `id=a`"),
    ],
)
def test_a_simulation_that_does_not_fit_is_refused_with_its_fix(bench, simulation, said):
    with pytest.raises(BadInput, match=said):
        rehearse(bench, SHARE, [ABOVE], simulation)


def test_an_interval_that_a_program_works_out_cannot_be_simulated(bench):
    with pytest.raises(BadInput, match="such as `proportion`"):
        rehearse(bench, {}, [{"metric": "score.accuracy.low", "above": 0.8}], {"rows": 9, "columns": CORRECT})


def test_an_error_names_the_line_of_the_rehearsal_file(bench):
    file = bench.write("r.yaml", "trials: 5\nsimulate:\n  tests:\n    columns: {x: {effect: {mean: 1}}}\n")
    with pytest.raises(BadInput, match=r"r\.yaml:3: simulate\.tests: .* Did you mean `test`"):
        bench.lab.rehearse(bench.protocol("a"), file)
