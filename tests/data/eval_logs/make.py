"""Writes this folder's logs with the real tools and their dummy models, on a small local task.

    pip install lm_eval==0.4.13 inspect_ai==0.3.299    # In an environment of their own. Neither needs torch.
    python tests/data/eval_logs/make.py

Each tool's own figures lie beside the samples: in lm_eval's results.json, and in the header of an Inspect log.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
ITEMS = 12

# lm_eval's dummy model answers "lol", and gives random likelihoods.
COMMON = {
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "items.jsonl"}},
    "test_split": "test",
    "doc_to_text": "{{question}}",
}
CHOICE = {
    "task": "pick_one",
    "output_type": "multiple_choice",
    "doc_to_choice": "choices",
    "doc_to_target": "label",
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
}
FIRST = {"function": "take_first"}
GENERATION = {
    "task": "say_it",
    "output_type": "generate_until",
    "doc_to_target": "word",
    "generation_kwargs": {"until": ["\n"]},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    "filter_list": [
        {"name": "whole", "filter": [FIRST]},
        {"name": "two-letters", "filter": [{"function": "regex", "regex_pattern": "(lo)"}, FIRST]},
    ],
}

# Inspect's mock model always says the same, so `graded` varies its marks by sample and epoch.
INSPECT_TASK = """
from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, includes, mean, scorer, stderr
from inspect_ai.solver import generate

def samples():
    return [
        Sample(f"Question {n}?", target="nothing" if n % 3 else "output", id=f"q{n}", metadata={"level": n % 2})
        for n in range(6)
    ]

@scorer(metrics=[accuracy(), stderr()])
def graded():
    async def score(state, target):
        n = int(state.sample_id[1:])
        return Score(value="CIPCNCI"[(n * n + n * state.epoch) % 7])
    return score

@scorer(metrics={"*": [mean()]})
def rubric():
    async def score(state, target):
        n = int(state.sample_id[1:])
        return Score(value={"style": n / 8, "polite": "yes" if n % 2 else "no", "facts": "CPI"[n % 3]})
    return score

@scorer(metrics=[accuracy()])
def patchy():
    async def score(state, target):
        if (state.sample_id, state.epoch) not in (("q1", 1), ("q4", 1), ("q4", 2)):
            return await graded()(state, target)
    return score

@task
def once():
    return Task(samples(), solver=generate(), scorer=[includes(), graded(), rubric()])

@task
def epochs():
    return Task(samples(), solver=generate(), scorer=graded(), epochs=3)

@task
def reducers():
    return Task(samples(), solver=generate(), scorer=graded(), epochs=Epochs(3, ["mean", "max", "pass_at_2"]))

@task
def unscored():
    return Task(samples(), solver=generate(), scorer=patchy(), epochs=2)
"""


def run(folder, tool, *arguments):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "cache"), "XDG_DATA_HOME": str(folder / "cache")}
    subprocess.run([Path(sys.executable).with_name(tool), *arguments], cwd=folder, env=os.environ | offline, check=True)


def lm_eval(folder):
    with (folder / "items.jsonl").open("w") as file:
        for n in range(ITEMS):
            item = {"question": f"Question {n}?", "choices": ["no", "certainly"], "label": n % 2}
            print(json.dumps(item | {"word": ("lol", "lo", "lo", "ha")[n % 4], "about": {"level": n % 3}}), file=file)
    for task in (CHOICE, GENERATION):
        (folder / f"{task['task']}.yaml").write_text(json.dumps(COMMON | task))
    options = ["--tasks", "pick_one,say_it", "--include_path", ".", "--log_samples", "--output_path", "out"]
    run(folder, "lm_eval", "--model", "dummy", *options)
    for old in HERE.glob("samples_*.jsonl"):
        old.unlink()
    for path in folder.glob("out/**/samples_*.jsonl"):
        shutil.copy(path, HERE)
    (results,) = folder.glob("out/**/results_*.json")  # The rest of it describes the machine.
    (HERE / "results.json").write_text(json.dumps(json.loads(results.read_text())["results"], indent=1) + "\n")


def inspect(folder):
    (folder / "tasks.py").write_text(INSPECT_TASK)
    for name in ("once.json", "epochs.eval", "reducers.eval", "unscored.eval"):
        task, kind = name.split(".")
        options = ["--model", "mockllm/model", "--log-dir", task, "--log-format", kind, "--display", "none"]
        run(folder, "inspect", "eval", f"tasks.py@{task}", *options)
        (log,) = (folder / task).glob(f"*.{kind}")
        shutil.copy(log, HERE / name)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        lm_eval(Path(scratch))
        inspect(Path(scratch))
