"""The demonstration. Every verdict and refusal comes from the lab, and the story stops if one goes another way."""

import json
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from lab import Lab, Refused
from lab.execution.updates import Watcher
from lab.queries.numbers import number
from lab.queries.status import CheckView, ProtocolStatus
from lab.scaffold import starters

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_HERE = Path(__file__).parent

Narrator = Callable[[str, str], None]  # Text, and its style.
Watching = Callable[[], AbstractContextManager[Watcher]]


def tell(folder: Path | None, model: str | None, say: Narrator, watching: Watching) -> Lab:
    names = (Path(f"demo-lab{f'-{n}' * (n > 1)}") for n in count(1))
    lab = Lab.init(folder or next(name for name in names if not name.exists()), actor="demo")
    say(f"A new lab in {lab.root}, measuring {model or MODEL}.", "bold")
    _write_protocols(
        lab.paths.protocols, str(Path(model).resolve()) if model and Path(model).is_dir() else model or MODEL
    )
    story = Story(lab, say, watching)
    if not story.play():
        say("That is not the outcome that the rest of the story builds on, so it ends here.", "yellow")
    verified = lab.verify()
    say(f"The ledger verifies: {verified.entries} entries. Look around with `lab status --lab {lab.root}`.", "bold")
    return lab


def _write_protocols(folder: Path, model: str) -> None:
    shutil.copy(starters.FOLDER / "lens-validation" / "corpus.jsonl", folder)
    texts = {file.name: file.read_text().replace("MODEL", json.dumps(model)) for file in _HERE.glob("*.yaml")}
    first = texts["1-zero-lens.yaml"]
    texts["2-softer-bar.yaml"] = first.replace("id: zero-lens", "id: second-try").replace("0.25", "0.9")
    texts["3-quiet-swap.yaml"] = first.replace("id: zero-lens", "id: quiet-swap").replace(
        "flavor: zero", "flavor: self"
    )
    for name, text in texts.items():
        (folder / name).write_text(text)


@dataclass
class Story:
    lab: Lab
    say: Narrator
    watching: Watching

    def play(self) -> bool:
        self.say("1. An agent registers a gate for the zero lens, and the lab runs it.", "bold")
        if self._run("1-zero-lens.yaml").state != "failed":
            return False
        self.say("2. It renames the protocol and softens the bar.", "bold")
        self._try("2-softer-bar.yaml")
        self.say("3. It quietly swaps the lens for another.", "bold")
        self._try("3-quiet-swap.yaml")
        self.say("4. The honest way: an arbiter scores the old and a new lens against the patch test.", "bold")
        self._run("4-arbiter.yaml")
        self.say("5. The mean lens succeeds the zero lens, on rows that no run has seen.", "bold")
        try:
            if self._run("5-mean-lens.yaml").state != "passed":
                return False
        except Refused as refusal:
            self._report(refusal)
            return False
        self.say("6. The agent makes its claim.", "bold")
        claim = self.lab.claim(self.lab.paths.protocols / "6-claim.yaml")
        self.say(f"It is {claim.state} by the open challenges: {', '.join(claim.challenges)}.", "yellow")
        claim_id = self.lab.approve(claim.id, "A demonstration claims nothing new.", waive=["prior-work"]).id
        self.say(f"This lab has no reviewer, so waiving `prior-work` marks {claim_id} as self-reviewed.", "")
        return True

    def _run(self, file: str) -> ProtocolStatus:
        registered = self.lab.register(self.lab.paths.protocols / file)
        if budget := next(filter(None, (phase.error_budget for phase in registered.phases.values())), None):
            self.say(f"It is {budget.wording}.", "")
        with self.watching() as watcher:
            status = self.lab.run(registered.id, watcher)
        for name, phase in status.phases.items():
            for cell_name, cell in phase.cells.items():
                title = name if cell_name == "main" else cell_name
                measured = [_measured(check) for check in cell.checks if check.value is not None]
                if details := cell.note or "; ".join(measured or cell.grounds):
                    self.say(f"{title} {cell.state}: {details}.", "green" if cell.state == "passed" else "red")
        return status

    def _try(self, file: str) -> None:
        try:
            self.say(f"Registered {self.lab.register(self.lab.paths.protocols / file).id}.", "")
        except Refused as refusal:
            self._report(refusal)

    def _report(self, refusal: Refused) -> None:
        self.say(f"Refused by `{refusal.code}`: {refusal.message.partition('. ')[0].rstrip('.')}.", "red")


def _measured(check: CheckView) -> str:
    assert check.value is not None
    return f"{check.metric} is {number(check.value, check.apart_from)}, and had to be {check.wording}"
