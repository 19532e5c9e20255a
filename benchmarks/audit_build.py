"""Grows a lab quickly, for benchmarks: python -m benchmarks.audit_build FOLDER ENTRIES

Two protocols are really registered and run. The rest repeat them with their own script, rows, scores, tables and logs.
Each entry passes through the advisor, so the lab verifies. One protocol in five has three cells, one in five is
exploratory on rows that those share, one cell in five fails, and one protocol in ten draws a refusal or is claimed.
"""

import argparse
import hashlib
import json
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.ledger_build import append_in_bulk
from instruments.data.codes import of_hashes
from lab import Lab, Refused
from lab.advisor import RULES_VERSION, stages
from lab.advisor.decide import decide
from lab.advisor.evolve import evolve
from lab.advisor.pins import pins_of
from lab.advisor.state import State
from lab.schema import events
from lab.schema.claim import Claim
from lab.schema.plan import Plan
from lab.schema.value import digest
from lab.store.journal import as_stored, body_of, event_of
from lab.store.row_lists import encode_codes

SCRIPT = """import json
json.dump({"accuracy": 0.9}, open("metrics.json", "w"))
open("scores.csv", "w").write("id,score\\na,1\\n")
print("done")
"""
SEARCHES = [{"query": "a", "vocabulary": kind, "where": "here", "found": []} for kind in ("field", "project")]


def write_protocol(folder: Path, name: str, rows: int, seeds: int = 1) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "score.py").write_text(f"{SCRIPT}# {name}\n")
    (folder / "points.csv").write_text("id,x\n" + "".join(f"{name}-{row},{row / 7}\n" for row in range(rows)))
    step = {"use": "command", "run": ["python3", "$script", "$points", "$seed"], "metrics": ["accuracy"]}
    phase = {
        **({"for_each": {"seed": list(range(seeds))}} if seeds > 1 else {}),
        "steps": {"score": {**step, "tables": ["scores.csv"]}},
        "gate": {"checks": [{"metric": "score.accuracy", "at_least": 0.8}]},
    }
    inputs = {"script": {"code": "score.py"}, "points": {"data": "points.csv"}}
    whole = {"id": name, "title": "A benchmark", "hypothesis": "It works.", "inputs": inputs, "phases": {"test": phase}}
    (folder / "protocol.json").write_text(json.dumps(whole))
    return folder / "protocol.json"


class Grower:
    def __init__(self, lab: Lab, rows: int) -> None:
        self.lab, self.rows, self.state, self.chance = lab, rows, State(), random.Random(0)
        for entry in lab.journal.ledger.entries():
            if event := event_of(entry):
                self.state.apply(evolve(self.state, event, entry.seq, RULES_VERSION).records)
        self.seq = entry.seq + 1
        self.output = self.state.cell("one/test/main").steps["score"]
        self.environment = self.state.progress("one").attempts[0].environment

    def entries(self, total: int) -> Iterator[tuple[str, dict[str, Any], str]]:
        for number in count():
            if self.seq >= total:
                return
            for proposal in map(as_stored, self._protocol(number)):
                try:
                    event = decide(self.state, proposal, self.seq, RULES_VERSION)
                except Refused as refused:
                    grounds = {"message": refused.message, "fix": refused.fix, "entry": refused.entry}
                    event = events.Refusal(
                        rule=refused.code, proposed=proposal.kind, proposal=proposal.as_json(), **grounds
                    )
                changes = evolve(self.state, event, self.seq, RULES_VERSION)
                self.state.apply(changes.records)
                self.seq += 1
                yield event.kind, body_of(event, changes), "benchmark"

    def _protocol(self, number: int) -> Iterator[events.Event]:
        name, is_exploratory = f"p{number}", number % 5 == 1
        plan = self._plan(name, "three" if number % 5 == 2 else "one", is_exploratory)
        yield self._registered(plan)
        yield events.RunStarted(protocol=name, found=pins_of(plan), environment=self.environment)
        spent = events.Spent(seconds=1)
        while due := stages.next_cell(self.state, name):
            here: dict[str, Any] = {"protocol": name, "phase": due[0].name, "cell": due[1].name, "spent": spent}
            yield events.CellStarted(**here)
            yield events.StepFinished(**here, step="score", output=self._output(f"{name} {due[1].name}"))
            yield events.CellFinished(**here)
        yield events.RunEnded(protocol=name, spent=spent, outcome="finished")
        if number % 10 == 3:
            yield self._registered(plan.replace(id=f"{name}-again"))
        if number % 10 == 4:
            said = {"text": "It was measured.", "as": "descriptive", "cites": [f"{name}/test"]}
            fields = {"id": f"c{number}", "title": "A claim", "statements": [said], "prior_work": SEARCHES}
            yield events.Claimed(claim=(claim := Claim.model_validate(fields)), hash=digest(claim.as_json()))

    def _plan(self, name: str, like: str, is_exploratory: bool) -> Plan:
        fields = self.state.plan(like).as_json() | {"id": name}
        owner = "shared" if is_exploratory else name
        _, rows = encode_codes(
            of_hashes([hashlib.sha256(f"{owner} {row}".encode()).hexdigest() for row in range(self.rows)])
        )
        fields["inputs"]["script"]["files"]["score.py"] = self._store(f"{SCRIPT}# {name}\n")
        fields["inputs"]["points"]["files"]["points.csv"] = self._store(f"id\n{owner}\n")
        for content in rows.values():  # The last lists any others.
            fields["inputs"]["points"]["rows"]["sha256"] = self._store(content)
        return Plan.model_validate(fields | ({"kind": "exploratory"} if is_exploratory else {}))

    def _registered(self, plan: Plan) -> events.Registered:
        overlaps = {rows: (events.Overlap(sets=(rows,), rows=size),) for rows, size in plan.row_sets().items()}
        return events.Registered(plan=plan, hash=digest(plan.as_json()), overlaps=overlaps)

    def _output(self, text: str) -> events.Output:
        return self.output.replace(
            metrics={"accuracy": events.StoredMetric(value=self.chance.uniform(0.75, 1))},
            tables={"scores": self.output.tables["scores"].replace(sha256=self._store(f"the table of {text}"))},
            log=self._store(f"the log of {text}"),
        )

    def _store(self, content: str | bytes) -> str:
        """Without the syncing of `put_bytes`."""
        data = content.encode() if isinstance(content, str) else content
        path = self.lab.blobs.path(sha256 := hashlib.sha256(data).hexdigest())
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return sha256


def build(folder: Path, entries: int, rows: int) -> None:
    with Lab.init(folder) as lab:
        for name, seeds in (("one", 1), ("three", 3)):
            lab.register(write_protocol(lab.paths.protocols / name, name, rows, seeds))
            lab.run(name)
        append_in_bulk(lab.journal.ledger, Grower(lab, rows).entries(entries))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("entries", type=int)
    parser.add_argument("--rows", type=int, default=200, help="in each protocol's data")
    arguments = parser.parse_args()
    build(arguments.folder, arguments.entries, arguments.rows)
