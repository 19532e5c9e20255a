"""Edited copies, pasted rows and exported results, through a real lab."""

import csv
import random
import subprocess
import sys

import pandas as pd
import pytest

from lab import BadInput
from tests.lab.bench import gated

# It writes its first argument's columns again, as a program that scores each row would.
ECHO = "import shutil, sys\nshutil.copy(sys.argv[1], 'a.csv')\n"


def save(bench, name, rows):
    with bench.write(name, "").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return name


def coins(count, seed):
    rng = random.Random(seed)
    return [{"id": f"r{seed}-{n}", "x": f"{rng.random():.6f}", "label": rng.randrange(2)} for n in range(count)]


def on(bench, name, given, step=None):
    """A protocol with a program of its own, or with one statistic."""
    phases = {"test": gated(0.9, "$d")}
    if step:
        phases = {"test": {"steps": {"s": step}, "gate": {"checks": [{"metric": "s.estimate.low", "above": -9}]}}}
    script = f"import json  # {name}\njson.dump({{'accuracy': 0.9}}, open('metrics.json', 'w'))\n"
    return bench.protocol(name, phases, script=script, rows=(), inputs={"d": given})


def reused(bench, name, **given):
    cell = bench.lab.check(on(bench, "next", {"data": name, **given})).phases["test"].cells["main"]
    return cell.reused.share if cell.reused else 0


def look_at(bench, given):
    bench.lab.register(on(bench, "first", given))
    bench.lab.run("first")


def questions(count, seed):
    rng, words = random.Random(seed), [f"{a}{b}o{c}" for a in "BdKmps" for b in "aeiu" for c in "lnrstvxz"]
    return [" ".join(rng.choices(words, k=14)) + "?" for _ in range(count)]


def test_edited_copies_of_seen_rows_are_seen_and_fresh_rows_are_not(bench):
    rows = coins(100, 1)
    look_at(bench, {"data": save(bench, "real.csv", rows)})
    edits = {
        "constant": lambda n, row: row | {"split": "test"},
        "new ids": lambda n, row: row | {"id": n},
        "no ids": lambda n, row: {"y": row["label"], "feature": row["x"]},
        "noise": lambda n, row: row | {"x": float(row["x"]) + 1e-12},
        "template": lambda n, row: {"text": f"Is  item {row['id']} fine? ", **row},
    }
    for name, edit in edits.items():
        assert reused(bench, save(bench, "edited.csv", [edit(*one) for one in enumerate(rows)][::-1])) == 1, name
    mixed = [row | {"id": n} for n, row in enumerate(rows[:30] + coins(70, 2))]
    assert reused(bench, save(bench, "mixed.csv", mixed)) == 0.3
    assert reused(bench, save(bench, "fresh.csv", coins(100, 2))) == 0


def test_ids_keep_rows_known_where_the_rest_says_too_little(bench):
    rows = coins(3000, 1)
    look_at(bench, {"data": save(bench, "real.csv", [row | {"split": "dev"} for row in rows])})
    assert reused(bench, save(bench, "test.csv", [row | {"split": "test"} for row in rows])) == 1
    assert reused(bench, save(bench, "bare.csv", rows)) == 1


def test_long_texts_are_known_in_any_column_folder_or_code_input(bench):
    texts = questions(40, 1)
    for number, text in enumerate(texts):
        bench.write(f"texts/{number}.txt", text)
    look_at(bench, {"data": "texts"})
    rows = [{"q": text.upper().replace(" ", "\n "), "score": n % 7} for n, text in enumerate(texts)]
    assert reused(bench, save(bench, "table.csv", rows)) == 1
    others = [{"item": text, "gold": n % 2} for n, text in enumerate(questions(40, 2))]
    assert reused(bench, save(bench, "others.csv", others)) == 0
    save(bench, "code/items.csv", others)
    bench.run("carrier", {"test": gated(0.9, "$code")}, rows=(), inputs={"code": {"code": "code"}})
    assert reused(bench, save(bench, "again.csv", [{"text": row["item"].lower()} for row in others])) == 1


def gains(count=20):
    rng = random.Random(5)
    return [{"id": f"p{n}", "gain": f"{rng.gauss(0, 1):.5f}"} for n in range(count)]


def test_a_statistic_takes_pasted_rows_as_one_cluster(bench):
    given = {"data": save(bench, "pasted-rows.csv", gains() * 50)}
    advice = bench.lab.register(on(bench, "p", given, {"use": "mean", "x": "$d.gain"})).advice
    found = bench.lab.run("p").phases["test"].cells["main"].metrics
    assert "980 of the 1,000 rows of pasted-rows.csv are copies of another, so it has 20 independent" in advice[0]
    assert (found["s.rows"].value, found["s.clusters"].value) == (1000, 20)
    assert found["s.estimate"].low < -0.5  # As 1,000 rows it would be -0.26.


@pytest.mark.parametrize(
    ("rows", "is_challenged"), [(gains() * 50, True), ([{"gain": n % 3 % 2} for n in range(999)], False)]
)
def test_pasted_rows_that_a_program_passes_on_are_challenged(bench, rows, is_challenged):
    steps = {
        "p": {"use": "command", "run": ["python3", "-S", "$script", "$d"], "tables": ["a.csv"]},
        "s": {"use": "mean", "x": "$p.a.gain"},
    }
    phase = {"steps": steps, "gate": {"checks": [{"metric": "s.estimate.low", "above": -0.9}]}}
    bench.run("p", {"test": phase}, script=ECHO, rows=(), inputs={"d": {"data": save(bench, "d.csv", rows)}})
    assert ('"units"' in bench.claim("confirmed", "p/test").model_dump_json()) == is_challenged


# Each table has a system's answers to the same items, drawn by the seed.
ANSWERS = """import json, random, sys
rng = random.Random(sys.argv[1])
def write(name, header, line, count):
    open(name + ".csv", "w").write(header + "\\n" + "".join(line(n) + "\\n" for n in range(count)))
write("keyed", "id,group,right", lambda n: f"{n},-g{n % 4},{int(rng.random() < 0.6)}", 400)
write("good", "id,right", lambda n: f"{n},{int(rng.random() < 0.97)}", 100)
write("perfect", "id,item,ok", lambda n: f"{n},Item {n * n},1", 100)
write("bare", "hit", lambda n: str(rng.randrange(2)), 200)
write("short", "flag", lambda n: str(n % 3 % 2), 12)
write("losses", "loss", lambda n: str(rng.random()), 50)
json.dump({"accuracy": rng.random()}, open("metrics.json", "w"))
"""
TABLES = ("keyed", "good", "perfect", "bare", "short", "losses")


def answered(bench, seeds):
    step = {"use": "command", "run": ["python3", "-S", "$script", "$seed"], "metrics": ["accuracy"]}
    steps = {"p": step | {"tables": [f"{name}.csv" for name in TABLES]}}
    bench.run(
        "first", {"test": {"for_each": {"seed": seeds}, "steps": steps}}, script=ANSWERS, rows=(), kind="exploratory"
    )


def exported(bench, frame=None, name="back.csv"):
    if frame is not None:
        frame.to_csv(bench.folder / name, index=False)
    checked = bench.lab.check(on(bench, "next", {"data": name}))
    named = [text.split()[6].rstrip(",") for text in checked.advice if "holds rows of the result" in text]
    assert bool(checked.phases["test"].cells["main"].reused) == bool(named)
    return named[0].removeprefix("first/test/p.") if named else None


def test_a_result_that_comes_back_as_data_is_seen(bench):
    answered(bench, [1, 2])
    for form in ("csv", "json", "parquet"):
        with (bench.folder / f"back.{form}").open("wb") as file:
            line = [sys.executable, "-m", "lab", "results", "first", "test.p.keyed", "--format", form]
            subprocess.run(line, cwd=bench.lab.root, stdout=file, check=True)
        assert exported(bench, name=f"back.{form}") == "keyed"
    keyed, bare, losses, metrics = (
        bench.lab.results("first", f"test.p.{n}") for n in ("keyed", "bare", "losses", "metrics")
    )
    assert exported(bench, keyed[keyed.group == "-g1"].sample(frac=1, random_state=0).assign(note="x")) == "keyed"
    assert exported(bench, keyed[keyed.seed == 2].drop(columns="seed")) == "keyed"
    assert exported(bench, bare[["hit"]]) == exported(bench, bare[20:120]) == "bare"
    assert exported(bench, losses[losses.loss > 0.8][["loss"]]) == "losses"
    assert exported(bench, metrics) == exported(bench, metrics[["accuracy"]]) == "metrics"


def test_another_systems_table_is_not_taken_for_a_result(bench):
    answered(bench, [1, 2])
    for seed in ("3", "4"):
        subprocess.run([sys.executable, "-S", "-c", ANSWERS, seed], cwd=bench.folder, check=True)
        assert [exported(bench, name=f"{name}.csv") for name in TABLES] == [None] * len(TABLES)
    same_errors = bench.lab.results("first", "test.p.good", cell="1")[:40]
    assert exported(bench, same_errors) is None
    assert exported(bench, pd.DataFrame({"accuracy": [0.25, 0.123456789]})) is None


def test_a_program_that_does_not_compile_is_refused(bench):
    for name, text in {"good.py": "", "unused.py": "(", "bad.py": "x = 1\nprnit('done'\n"}.items():
        bench.write(f"code/{name}", text)
    bench.write("code/tool/__init__.py", "")
    bench.write("code/tool/__main__.py", "\n\nreturn 1\n")
    bench.write("code/eager.py", f"open({str(bench.folder / 'ran')!r}, 'w')")

    def check(*arguments):
        step = {"use": "command", "run": ["python3", *arguments], "env": {"PYTHONPATH": "$code"}}
        inputs = {"code": {"code": "code"}}
        bench.lab.check(bench.protocol("p", {"t": {"steps": {"s": step}}}, rows=(), inputs=inputs, kind="exploratory"))

    for arguments, place in {
        ("-u", "$code/bad.py"): "code/bad.py, line 2,",
        ("-m", "bad"): "code/bad.py, line 2,",
        ("-mtool",): "code/tool/__main__.py, line 3,",
        ("$code/tool",): "code/tool/__main__.py, line 3,",
        ("-c", "print 1"): "after `-c`, line 1,",
    }.items():
        with pytest.raises(BadInput, match=f"{place} does not compile"):
            check(*arguments)
    check("$code/good.py", "$code/bad.py")
    check("-m", "eager")
    assert not (bench.folder / "ran").exists()
