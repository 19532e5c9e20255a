"""Files to start from: the templates, and a claim drafted from a protocol's verdicts."""

import io
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML

from instruments.errors import suggest
from lab.advisor import citations
from lab.advisor.records import BAD
from lab.advisor.rules.claim import can_confirm
from lab.advisor.state import State
from lab.queries.status import CellStatus, cell_status
from lab.schema.errors import BadInput
from lab.schema.fixes import advise

TEMPLATES = {
    "benchmark": "One score on one benchmark, from any program.",
    "compare-systems": "Several systems against a baseline, over a benchmark's items and seeds.",
    "paired-comparison": "Two ways of training, paired over seeds, with a confound check.",
    "lens-validation": "A lens against its floors, its controls and the patch test.",
    "confirmation": "A protocol that confirms an exploratory run, or a sweep's winner. Needs --from ID.",
    "claim": "A claim drafted from a protocol's verdicts. Needs --from ID.",
}

FOLDER = Path(__file__).with_name("templates")
_CLAIM_NOTES = """\
# Put each statement in your own words. The lab fills in every {figure}, and refuses typed numbers.
# `evidence` lists phases that answer challenges. `prior_work` needs a search in each vocabulary:
#   - {query: TEXT, vocabulary: field, where: TEXT, found: [TEXT]}
#   - {query: TEXT, vocabulary: project, where: TEXT, found: []}
"""


def copy_template(name: str, folder: Path) -> list[Path]:
    """The protocol comes first."""
    if name not in TEMPLATES:
        raise BadInput(f"There is no template `{name}`.", suggest(name, TEMPLATES))
    files = [path for path in (FOLDER / name).iterdir() if path.is_file()]
    ordered = sorted(files, key=lambda path: (path.suffix != ".yaml", path.name))
    return write_new({folder / path.name: path.read_bytes() for path in ordered})


def statements_on(state: State, protocol: str) -> list[dict[str, object]]:
    """One for each of its verdicts, and for those of their originals and replications. Oldest protocol first."""
    own = state.cells(protocol)
    tested = (cell for cell in own if cell.binding and cell.started and cell.ended)
    family = {cell.path: cell for cell in (*own, *(o for c in tested for o in citations.replications(state, c)))}
    ordered = sorted(family.values(), key=lambda cell: state.entry(cell.protocol))
    cells = [cell_status(state, cell) for cell in ordered if cell.ended]
    judged = [cell for cell in cells if cell.failure or (cell.state in ("passed", *BAD) and cell.checks)]
    statements = [_statement(state, cell) for cell in judged or cells if cell.failure or cell.metrics or cell.grounds]
    if not statements:
        raise BadInput(f"{protocol} has no result to report.", advise("{status} shows what is next.", id=protocol))
    return statements


def write_claim(protocol: str, statements: list[dict[str, object]], folder: Path) -> Path:
    name = f"{protocol[:70]}-claim"
    claim = {"id": name, "title": "What the results show", "statements": statements, "evidence": [], "prior_work": []}
    writer, text = YAML(), io.BytesIO()
    writer.width = 120
    writer.dump(claim, text)
    return write_new({folder / f"{name}.yaml": _CLAIM_NOTES.encode() + text.getvalue()})[0]


def _statement(state: State, cell: CellStatus) -> dict[str, object]:
    citation = cell.path.removesuffix("/main")
    usable = (check.metric for check in cell.checks if check.role == "check" and check.value is not None)
    checked = list(dict.fromkeys(metric.removesuffix(".low").removesuffix(".high") for metric in usable))
    measured = [] if cell.checks else [name for name, metric in cell.metrics.items() if metric.value is not None]
    figures = "; ".join(f"{name} was {{{citation}:{name}}}" for name in checked or measured) or "no usable result"
    if cell.failure or cell.state in BAD:
        kind = "failed"
    else:
        kind = "confirmed" if can_confirm(state, state.cell(cell.path)) else "descriptive"
    return {"text": f"Measured: {figures}.", "as": kind, "cites": [citation]}


def refuse_existing(files: Iterable[Path]) -> None:
    if taken := next((path for path in files if path.exists()), None):
        raise BadInput(f"{taken} exists already.", "Edit that one, or rename or delete it to start again.")


def write_new(files: dict[Path, bytes]) -> list[Path]:
    refuse_existing(files)
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(files)
