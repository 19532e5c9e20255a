"""Each built-in instrument's cases, as a name and the step's options. `inputs.py` explains the `$references`.

A recorded case must stay as it is until its instrument's version is raised. To cover more, add a case.
"""

import sys

from tests.golden.files import AWKWARD

STYLES = ("csv", "semicolons", "tsv", "jsonl", "parquet")
CASES = {}


def in_styles(options, styles=("semicolons", "jsonl")):
    """The same case from each style of file, which takes the place of `{}` in a reference."""

    def styled(value, style):
        return value.format(style) if isinstance(value, str) else value

    return {f"from {style}": {name: styled(value, style) for name, value in options.items()} for style in styles}


def sharing(options, cases):
    return {name: options | own for name, own in cases.items()}


# Statistics. SOME makes even a rank or a count depend on how fractions and missing values are read.

SOME = {"where": {"delay": {"missing": False, "below": 0.9}}}
FILTER = {"site": ["a", "b"], "length": {"at_least": 4, "at_most": 10, "not": 7}, "dose": {"above": -1, "below": 2}}
TINY = {"where": {"document": [0, 1]}}
FEW = {"where": {"document": {"below": 9}}}
QUICK = {"resamples": 1000}
RESAMPLED = {"resamples": 2000, "seed": 7, "confidence": 0.9, "max_failed": 0.1}
CONDITIONS = {"between": "condition", "levels": ["new", "old"]}
SCORES = {"x": "$trials.score", **CONDITIONS}
PAIRED_FILE = {"x": "$trials:{}.score", **CONDITIONS, "pair": ["document", "item"], **SOME}

CASES["mean"] = {
    "defaults": {"x": "$trials.score"},
    "clusters": {"x": "$trials.score", "cluster": [["site", "item"]], "confidence": 0.9},
    "where": {"x": "$trials.score", "where": FILTER},
    "where, on text and fractions": {"x": "$trials.score", "where": {"site": {"not": "a"}, "rating": [0.1, 0.2]}},
    "where exactly": {"x": "$trials.score", "where": {"site": {"exactly": "a"}}},
    "where missing": {"x": "$trials.score", "where": {"delay": {"missing": True}}},
    "zeros and ones": {"x": "$trials.correct"},
    "metrics of cells": {"x": "$runs.loss", "where": {"optimiser": "sgd"}},
    "crossed": {"x": "$trials.score", "cluster": ["document", "item"]},
    "three clusters": {"x": "$trials.score", "cluster": "site"},
    "invalid: two clusters": {"x": "$trials.score", **TINY},
    "invalid: missing values": {"x": "$trials.delay"},
    "invalid: constant": {"x": "$trials.never"},
    **in_styles({"x": "$trials:{}.score", **SOME}, STYLES),
}

CASES["proportion"] = {
    "defaults": {"x": "$trials.correct"},
    "clusters": {"x": "$trials.correct", "cluster": "age", "confidence": 0.99},
    "where": {"x": "$trials.correct", "where": FILTER},
    "crossed": {"x": "$trials.correct", "cluster": ["document", "item"], "where": {"item": {"below": 3}}},
    "none": {"x": "$trials.never"},
    "all": {"x": "$trials.correct", "where": {"correct": True}},
    "invalid: not zeros and ones": {"x": "$trials.length"},
    **in_styles({"x": "$trials:{}.correct", **SOME}),
}

CASES["contrast"] = {
    "defaults": SCORES,
    "clusters": {**SCORES, "cluster": "age", "confidence": 0.9, "where": FILTER},
    "ties": {**SCORES, "x": "$trials.rating"},
    "binary pairs": {**SCORES, "x": "$trials.correct", "cluster": [["document", "item"]]},
    "crossed binary pairs": {**SCORES, "x": "$trials.correct", "cluster": ["document", "item"]},
    "crossed samples": {**SCORES, "paired": False, "cluster": ["document", "item"]},
    "binary clusters": {**SCORES, "x": "$trials.correct"},
    "binary samples": {"x": "$trials:csv.correct", **CONDITIONS, "paired": False},
    "two tables": {"x": "$new.score", "y": "$old.score"},
    "pairs that join clusters": {**SCORES, "x": "$crossed.score", "cluster": "rater"},
    "clusters of two tables": {"x": "$crossed_new.score", "y": "$crossed_old.score", "cluster": "rater"},
    "two columns": {"x": "$new.score", "y": "$new.dose"},
    "metrics of cells": {"x": "$runs.loss", "between": "optimiser", "levels": ["sgd", "adam"]},
    "unpaired cells": {"x": "$runs.loss", "between": "optimiser", "levels": ["sgd", "adam"], "paired": False},
    "unpaired, sharing clusters": {**SCORES, "paired": False},
    "unpaired, in separate clusters": {**SCORES, "between": "site", "levels": ["a", "c"], "paired": False},
    "unpaired rows": {**SCORES, "x": "$trials:csv.score", "paired": False},
    "invalid: repeated keys": {**SCORES, "pair": "document"},
    **in_styles(PAIRED_FILE),
}

CASES["rank_correlation"] = {
    "defaults": {"x": "$trials.score", "y": "$trials.dose"},
    "binary": {"x": "$trials.correct", "y": "$trials.dose", **QUICK},
    "perfect": {"x": "$trials.dose", "y": "$trials.dose", **QUICK},
    "ties": {"x": "$trials.rating", "y": "$trials.length", **RESAMPLED, "cluster": [["document", "item"]]},
    "two tables": {"x": "$new.score", "y": "$old.score", **QUICK},
    "two files": {"x": "$new:csv.score", "y": "$old:jsonl.score", "join": ["document", "item"], **QUICK},
    "near 1": {"x": "$trials.score", "y": "$trials.rating", "confidence": 0.999, "resamples": 10_200},
    "interval cut at 1": {"x": "$ordered.x", "y": "$ordered.y", **QUICK},
    "interval cut at -1": {"x": "$ordered.x", "y": "$ordered.z", **QUICK},
    "no interval": {"x": "$trials.score", "y": "$trials.dose", "resamples": 0, **FEW},
    "invalid: few clusters": {"x": "$trials.score", "y": "$trials.dose", "where": {"document": {"below": 19}}},
    **in_styles({"x": "$trials:{}.score", "y": "$trials:{}.dose", **QUICK, **SOME}),
}

CASES["logistic"] = {
    **sharing(
        {"table": "$trials"},
        {
            "defaults": {"formula": "correct ~ score"},
            "per sd": {"formula": "correct ~ dose + condition", "term": "dose", "per_sd": True, **RESAMPLED},
            "interaction": {
                "formula": "correct ~ condition * center(dose)",
                "term": "condition",
                "reference": {"condition": "old"},
                "cluster": [["document", "item"]],
                **QUICK,
            },
            "transforms": {
                "formula": "correct ~ C(item) + log(length) + sqrt(age) + scale(dose) - 1",
                "term": "log(length)",
                "resamples": 0,
            },
            "interval withheld": {
                "formula": "correct ~ score",
                "where": {"item": 0, "condition": "new"},
                "max_failed": 0,
                **QUICK,
            },
            "invalid: separated": {
                "formula": "correct ~ score",
                "where": {"document": 9},
                "cluster": "item",
                "resamples": 0,
            },
        },
    ),
    **in_styles({"table": "$trials:{}", "formula": "correct ~ score", **QUICK, **SOME}),
}

# The null simulation draws along eigenvectors whose signs, with several predictors, depend on the BLAS kernel.
# So it is recorded only for formulas with one.
CASES["mixed_model"] = {
    **sharing(
        {"table": "$trials", "group": "document"},
        {
            "defaults": {"formula": "score ~ dose"},
            "between groups": {"formula": "score ~ age", "null_refits": 500, **RESAMPLED},
            "several terms": {
                "formula": "score ~ condition * scale(dose) + log1p(length) + site",
                "term": "site[a]",
                "reference": {"site": "c"},
                "null_refits": 0,
                **QUICK,
            },
            "jackknife": {"formula": "score ~ condition", "null_refits": 500, **FEW},
            "no group variance": {"formula": "length ~ dose", "group": "age", "null_refits": 500, "resamples": 0},
            "invalid: few groups": {"formula": "score ~ dose", "where": {"document": {"below": 4}}},
        },
    ),
    **in_styles(
        {"table": "$trials:{}", "formula": "score ~ dose", "group": "age", "null_refits": 0, **SOME},
    ),
}

CASES["confounds"] = {
    "defaults": {**SCORES, "covariates": ["dose", "length"]},
    "ties": {**SCORES, "x": "$trials.rating", "covariates": "length", "cluster": [["document", "item"]], **RESAMPLED},
    "two tables": {"x": "$new.score", "y": "$old.score", "covariates": "dose", **QUICK},
    "equal within pairs": {**SCORES, "covariates": "age", **QUICK},
    "too few clusters for rho": {**SCORES, "covariates": "dose", **FEW},
    **in_styles({**PAIRED_FILE, "covariates": "dose", "resamples": 0}),
}

CASES["match"] = {
    **sharing(
        {"table": "$trials", **CONDITIONS, "covariate": "dose"},
        {
            "defaults": {},
            "exact": {"exact": ["site", "item"], "caliper": 0.5, "units": "sd", "where": FILTER},
            "ties": {"covariate": "rating", "caliper": 0.1, "units": "raw", "seed": 7},
            "at the caliper": {"table": "$tenths", "covariate": "x", "caliper": 0.1, "units": "raw"},
            "invalid: no pair": {"caliper": 0, "exact": "document"},
        },
    ),
    **in_styles({"table": "$trials:{}", **CONDITIONS, "covariate": "dose", **SOME}),
}

METHODS = {"first": "$estimates", "between": "method"}
CASES["select"] = {
    "lowest, with a tie": {"table": "$sweep", "lowest": "loss", "over": "fold"},
    "highest": {"table": "$sweep", "highest": "loss", "over": "fold"},
    "two variables": {"table": "$sweep", "lowest": "loss"},
    "where": {"table": "$sweep", "lowest": "loss", "over": "fold", "where": {"seed": 1, "fold": 1}},
}

CASES["compare"] = {
    **{
        f"against {other}": {**METHODS, "levels": ["found", other]}
        for other in ("same", "smaller", "gone", "touching", "opposite", "noisy")
    },
    "negative finding": {**METHODS, "levels": ["opposite", "found"]},
    "no finding": {**METHODS, "levels": ["touching", "found"]},
    "ratios": {"first": "$ratios", "second": "$weaker_ratios", "term": "dose"},
    "ratios below 1": {"first": "$ratios", "second": "$weaker_ratios", "term": "age", "attenuated_below": 0.8},
    "invalid: two estimates": {"first": "$ratios", "second": "$weaker_ratios"},
    **in_styles({**METHODS, "first": "$estimates:{}", "levels": ["found", "smaller"], **SOME}),
}

CASES["onset"] = {
    "defaults": {"readings": "$readings"},
    "options": {"readings": "$readings", "resamples": 1000, "confidence": 0.8, "seed": 7},
    "from the start": {"readings": "$readings", "where": {"layer": {"below": 2}}, **QUICK},
    "invalid: few documents": {"readings": "$readings", **FEW},
    "invalid: a layer is absent": {"readings": "$readings", "where": {"layer": {"not": 1}}},
    **in_styles({"readings": "$readings:{}", **QUICK, **SOME}),
}

# Models. Cases of one model stand together, since only the last one stays loaded.
# Half precision has no case: its rounding differs between CPUs by more than the changes that are sought.

LLAMA = {"model": "$llama", "device": "cpu"}
DOCUMENTS = {"documents": "$documents", "carry": []}
FLOORS = {**DOCUMENTS, "calibration": "$calibration"}
TEXT_CASES = {
    "prompts": {"prompts": "$prompts:csv"},
    "prompts with a separator": {"prompts": "$prompts", "separator": "", "carry": ["answer"], "dtype": "float32"},
    "cut, in batches": {**DOCUMENTS, "max_tokens": 7, "batch_tokens": 14, "dtype": "tf32"},
}
RIGHT_ANSWERS = {"right answers": {"model": "$gemma2", "prompts": "$prompts", "calibration": "$calibration"}}
WIDE = {
    "wide head": {**DOCUMENTS, "model": "$wide", "calibration": "$single", "max_tokens": 6},
    "wide head, for depth": {
        "model": "$wide",
        "documents": "$long",
        "calibration": "$single",
        "keep": "depth",
        "max_tokens": 28,  # Fewer positions would not repay the 8-bit head.
    },
}
SWEEP_CASES = {
    "defaults": {"documents": "$documents", "calibration": "$calibration"},
    "seed": {**FLOORS, "seed": 7, "keep": "kl"},
    "one document": {**FLOORS, "documents": "$single"},
    "hits": {**DOCUMENTS, "keep": "hits"},
    "depth, with frequencies": {**DOCUMENTS, "keep": "depth", "frequencies": "$long"},
    **TEXT_CASES,
    **in_styles({"documents": "$documents:{}", "keep": "depth"}, ["semicolons", "folder"]),
}


def on_families(options, *families):
    return {family: {**options, "model": f"${family}"} for family in families}


CASES["lens"] = sharing(
    LLAMA,
    {
        **sharing({"calibration": "$calibration"}, SWEEP_CASES),
        **{flavor: {**FLOORS, "flavor": flavor} for flavor in ("zero", "self", "logit")},
        "self, to the first miss": {**DOCUMENTS, "flavor": "self", "keep": "depth"},
        "tuned": {**DOCUMENTS, "flavor": "tuned", "translators": "$translators"},
        "shards": {"documents": "$long", "flavor": "logit", "keep": "depth"},
        **{
            control: {**FLOORS, "flavor": "mean", "control": control}
            for control in ("random_init", "shuffled_layers", "mismatched_calibration")
        },
        **on_families(FLOORS, "gpt2", "gpt_neox", "phi", "opt_post_norm", "olmo2", "mixtral", "gemma2"),
        "self, with a window and a cap": {**DOCUMENTS, "model": "$gemma2", "flavor": "self"},
        **RIGHT_ANSWERS,
        **WIDE,
    },
)

CASES["patch"] = sharing(
    {**LLAMA, "donors": "$training"},
    {
        **SWEEP_CASES,
        "among its donors": {**DOCUMENTS, "donors": "$among_donors"},
        **on_families(FLOORS, "gpt2", "gemma2"),
        **RIGHT_ANSWERS,
        **WIDE,
    },
)

CASES["attribution"] = sharing(
    LLAMA,
    {
        "defaults": {"documents": "$documents"},
        **TEXT_CASES,
        **in_styles({"documents": "$documents:{}", "max_tokens": 8}, ["tsv", "parquet"]),
        **on_families(DOCUMENTS, "gpt2", "phi", "gemma2"),
    },
)

CASES["fact_prompts"] = sharing(
    {**LLAMA, "model": "$gemma2", "facts": "$facts"},
    {
        "defaults": {},
        "filler": {"task": "retrieval", "filler": True, "competent": False, "single_token": False, "seed": 7},
        "multi-hop": {"task": "multi_hop", "competent": False, "single_token": False},
        "samples": {"relations": ["echo"], "candidates": 6, "pairs": 2, "competent": False, "batch_tokens": 64},
        "short": {"max_tokens": 32, "dtype": "tf32"},
        **in_styles({"facts": "$halves:{}", "single_token": False, "candidates": 2}),
    },
)

CASES["train_translators"] = sharing(
    {**LLAMA, "calibration": "$training"},
    {
        "defaults": {},
        "options": {
            "epochs": 2,
            "learning_rate": 0.2,
            "seed": 7,
            "max_tokens": 12,
            "batch_tokens": 96,
            "dtype": "tf32",
        },
        **in_styles({"calibration": "$documents:{}", "epochs": 0}, ["semicolons", "folder"]),
        **on_families({"epochs": 2}, "gemma2"),
    },
)

# Programs.


def python(source, *arguments):
    return [sys.executable, "-ISc", f"import json, os, sys; from pathlib import Path\n{source}", *arguments]


METRICS = """{
    "number": 0.30000000000000004, "whole": 3, "interval": {"value": 2, "low": 1.5, "high": 2, "n": 9},
    "boxed": {"value": -1e-3}, "outside": {"value": 3, "low": 1, "high": 2}, "half": {"value": 1, "low": 0},
    "nan": NaN, "huge": 1e999, "flag": true, "text": "0.5", "null": null, "list": [1], "twice": 1, "twice": 2
}"""
METRIC_NAMES = "number whole interval boxed outside half nan huge flag text null list twice absent"
WRITE_METRICS = "Path('metrics.json').write_text(sys.argv[1], sys.argv[2])"
SHOW_SETTINGS = "Path('seen.json').write_text(json.dumps([sys.argv[1:], os.environ['RATE'], os.environ['FLAG']]))"
COPY = "os.mkdir('out')\nfor n, name in enumerate(sys.argv[1:]): os.rename(name, f'out/{n}-{Path(name).name}')"
WRITE_LOGS = """for task, grades in enumerate(["CIP", ["N", "yes", 0.25]]):
    scores = [{"match": {"value": grade}} for grade in grades]
    shared = {"epoch": 1, "input": "?", "target": "!"}
    samples = [{"id": n, "metadata": {"n": n}, "scores": one, **shared} for n, one in enumerate(scores)]
    log = {"version": 2, "status": "success", "eval": {"task": f"t{task}"}, "samples": samples}
    Path(f"{1 - task}.json").write_text(json.dumps(log))
"""

CASES["command"] = {
    "metrics": {"run": python(WRITE_METRICS, METRICS, "utf-8"), "metrics": METRIC_NAMES.split()},
    "every metric": {"run": python(WRITE_METRICS, METRICS, "utf-8"), "metrics": ["absent", "*"]},
    "metrics as trainers name them": {
        "run": python(WRITE_METRICS, '{"eval/loss": 1, "a": {"acc,none": 2, "b": 3}, "a.b": 4}', "utf-8"),
        "metrics": ["eval/loss", "a.acc,none", "a.b"],
    },
    "a first attempt that succeeds": {
        "run": python(WRITE_METRICS, METRICS, "utf-8"),
        "metrics": ["number"],
        "retry": {"on_exit": [75], "times": 2},
        "secrets": ["ACME_API_KEY"],
    },
    "an environment": {
        "run": ["python", "-c", "import own; print('{\"number\": %d}' % own.ANSWER, file=open('metrics.json', 'w'))"],
        "environment": {"requirements": "$project"},
        "metrics": ["number"],
    },
    "metrics in UTF-16": {"run": python(WRITE_METRICS, METRICS, "utf-16"), "metrics": ["number"], "device": "cuda"},
    "arguments": {
        "run": python(SHOW_SETTINGS, "a b", 3, 1e-05, 2.0, True),
        "env": {"RATE": 0.1, "FLAG": False},
        "files": ["seen.json"],
    },
    "tables that it is given": {"run": python(COPY, "$quoted", "$stacked", "$runs"), "files": ["out"]},
    "data that it is given": {
        "run": python(COPY, *(f"$documents:{style}" for style in (*STYLES, "folder"))),
        "files": ["out"],
    },
    "inputs": {
        "run": python(COPY, "in/table.csv", "table.parquet", "rows.tsv"),
        "inputs": {"in/table.csv": "$stacked", "table.parquet": "$quoted", "rows.tsv": "$halves:tsv"},
        "files": {"kept": "out"},
    },
    "a pattern over Inspect logs": {
        "run": python(WRITE_LOGS),
        "tables": {"samples": {"file": "**/*.json", "keys": ["task", "metadata.n"]}},
    },
    "an empty table": {
        "run": python("Path('empty.csv').write_text('id,x')"),
        "tables": {"empty": {"file": "empty.csv", "keys": ["id"]}},
    },
    **{
        f"writing {name}": {
            "run": python(f"os.rename('given/{name}', '{name}')"),
            "inputs": {"given": "$awkward"},
            "tables": [name],
        }
        for name in AWKWARD
        if name != "essays"  # It is no file.
    },
}


def scoring(prediction, truth, metric=None, source="forecasts", **more):
    return {"predictions": f"${source}.{prediction}", "truth": f"$forecasts.{truth}", "metric": metric, **more}


CASES["score"] = {
    "accuracy": scoring("guess", "label", "accuracy", id="item"),
    **{metric: scoring("reply", "words", metric) for metric in ("exact_match", "token_f1")},
    **{metric: scoring("chance", "label", metric) for metric in ("absolute_error", "squared_error")},
    **{
        f"{metric} of {prediction}": scoring(prediction, truth, metric)
        for metric in ("log_loss", "brier")
        for prediction, truth in (("chance", "first"), ("chances", "label"), ("named", "label"))
    },
    "careless": scoring("chance", "first", "log_loss", "careless"),
    "scorer": scoring("guess", "label", source="careless", scorer="$judge"),
    **in_styles({"predictions": "$forecasts:{}.chance", "truth": "$forecasts:{}.first", "metric": "brier"}),
}
