"""A holdout of made-up tickets, and protocols on it."""

import random

# A ticket is urgent if its `x` is above a half. The first argument is the share of them that it gets wrong.
PREDICT = """import csv, sys
rows = list(csv.DictReader(open(sys.argv[2])))
with open("guesses.csv", "w") as out:
    out.write("id,guess\\n")
    for place, row in enumerate(rows):
        urgent = (float(row["x"]) > 0.5) != (place < float(sys.argv[1]) * len(rows))
        out.write(f"{row['id']},{'urgent' if urgent else 'calm'}\\n")
"""


def table(rows=420, seed=0, **more):
    """`more` are further columns, each made from a row's number."""
    draw = random.Random(seed)
    lines = [",".join(("id", "x", "label", *more))]
    for row in range(rows):
        x = draw.random()
        lines.append(",".join((f"t{row}", repr(x), "urgent" if x > 0.5 else "calm", *(f(row) for f in more.values()))))
    return "\n".join(lines) + "\n"


def steps(wrong=0.0, **changes):
    whole = {
        "predict": {"use": "command", "run": ["python3", "-S", "$program", wrong, "$test"], "tables": ["guesses.csv"]},
        "mark": {"use": "score", "predictions": "$predict.guesses.guess", "truth": "$test.label", "metric": "accuracy"},
        "share": {"use": "proportion", "x": "$mark.rows.score"},
    }
    return {name: whole.get(name, {}) | changes.get(name, {}) for name in whole | changes}


def phase(wrong=0.0, bar=0.7, changes=None, **more):
    gate = {"checks": [{"metric": "share.estimate.low", "above": bar}]}
    return {"steps": steps(wrong, **changes or {}), "gate": gate, **more}


def draft(name, phases=None, *, holdout="tickets", inputs=None, **top):
    given = {"program": {"code": f"{name}.py"}, "test": {"holdout": holdout}, **(inputs or {})}
    whole = {"id": name, "title": "Triage", "hypothesis": "It finds the urgent tickets.", "inputs": given}
    return {**whole, "phases": phases or {"test": phase()}, **top}


class Tickets:
    def __init__(self, bench):
        self.bench, self.lab = bench, bench.lab

    def seal(self, text=None, name="tickets", **options):
        return self.lab.seal(name, self.bench.write(f"{name}.csv", text or table()), **{"labels": ["label"], **options})

    def protocol(self, name, phases=None, *, program=PREDICT, **top):
        self.bench.write(f"{name}.py", program)
        return self.bench.write(f"{name}.json", draft(name, phases, **top))

    def register(self, name, *args, **kwargs):
        return self.lab.register(self.protocol(name, *args, **kwargs))

    def run(self, name, *args, **kwargs):
        self.register(name, *args, **kwargs)
        return self.lab.run(name)

    def parts(self, name="tickets"):
        return [(part.state, part.tries_left) for part in self.lab.holdouts(name)[0].parts]
