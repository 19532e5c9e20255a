"""A real lab with a reviewer, and one experiment in many variations: is a system right more often than chance?"""

from random import Random

from tests.lab.bench import Bench

# It stands for a system and its judge. The table says which answers will be right, so a test chooses its own luck.
MARKER = """import csv, json, sys
marks = [int(row["ok"]) for row in csv.DictReader(open(sys.argv[1]))]
open("marks.csv", "w").write("right\\n" + "".join(f"{mark}\\n" for mark in marks))
json.dump({"accuracy": sum(marks) / len(marks)}, open("metrics.json", "w"))
"""
OWN_WORK = "The author held the data and did the scoring"


def items(seed, right, of=100):
    random = Random(seed)
    marks = random.sample([1] * right + [0] * (of - right), of)
    return [{"id": f"r{seed}-{row}", "x": round(random.random(), 6), "ok": mark} for row, mark in enumerate(marks)]


def program(*arguments, script="$system", **options):
    return {"use": "command", "run": ["python3", "-S", script, *arguments], **options}


def gate(metric="score.estimate.low", **bar):
    return {"checks": [{"metric": metric, **(bar or {"above": 0.5})}]}


def by_table(*arguments, **more):
    """The lab works out the interval, from the program's table."""
    steps = {
        "mark": program("$items", *arguments, tables=["marks.csv"], metrics=["accuracy"]),
        "score": {"use": "proportion", "x": "$mark.marks.right"},
    }
    return {"steps": steps, "gate": gate(), **more}


def by_number(*arguments, bar=0.59, **more):
    """The program reports its own number."""
    steps = {"mark": program("$items", *arguments, metrics=["accuracy"])}
    return {"steps": steps, "gate": gate("mark.accuracy", at_least=bar), **more}


def by_column(**options):
    """No program runs."""
    return {"steps": {"score": {"use": "proportion", "x": "$items.ok", **options}}, "gate": gate()}


def ungated(phase):
    return {key: value for key, value in phase.items() if key != "gate"}


class Study(Bench):
    def __init__(self, bench):
        super().__init__(bench.lab, bench.folder)
        self.signer = self.reviewer("Ada")

    def table(self, name, rows):
        lines = (",".join(map(str, row)) for row in (rows[0], *(row.values() for row in rows)))
        return self.write(f"{name}.csv", "".join(f"{line}\n" for line in lines)).name

    def protocol(self, name, rows=None, phases=None, *, code=MARKER, edit="", inputs=None, **top):
        """`phases` may be the one phase, `test`. `edit` is a comment, which makes the code new by its hash."""
        phases = phases or by_table()
        given = {"items": {"data": self.table(name, rows)}} if rows else {}
        if "$system" in str(phases):
            self.write(file := f"{name}/system.py", f"# {edit}\n{code}")
            given["system"] = {"code": file}
        whole = {"id": name, "title": "A test", "hypothesis": "It beats chance.", "inputs": given | (inputs or {})}
        return self.write(f"{name}.json", {**whole, "phases": {"test": phases} if "steps" in phases else phases, **top})

    def check(self, *args, **kwargs):
        return self.lab.check(self.protocol(*args, **kwargs))

    def sign(self, subject, *waive, **how):
        return self.lab.approve(subject, "I have read it.", key=self.signer, waive=waive, **how)

    def confirm(self, protocol, cell="test", **more):
        return self.claim("confirmed", f"{protocol}/{cell}", **{"name": f"{protocol}-claim"} | more)

    def assert_confirmed(self, protocol, *, signatures, **more):
        claim = self.confirm(protocol, **more)
        assert (claim.state, claim.challenges) == ("shipped", {})
        assert sum(entry.kind in ("reviewed", "question_opened") for entry in self.lab.log()) == signatures
        return claim


def facts(claim):
    return claim.statements[0].findings[0].facts


def labels(status):
    return status.cells[-1].labels
