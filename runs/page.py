"""Prints docs/study.md, filling every figure of ours into study.md.jinja from the bundle: python runs/page.py"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lab import Lab
from lab.queries.claims import ClaimStatus
from lab.queries.status import CellStatus, MetricView, ProtocolStatus

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Study:
    """A cell is named ID/PHASE/CELL, or ID/PHASE if it is `main`."""

    lab: Lab

    @cache  # noqa: B019 - there is one study, for as long as the process lives.
    def protocol(self, name: str) -> ProtocolStatus:
        status = self.lab.status(name)
        assert isinstance(status, ProtocolStatus)
        return status

    def cell(self, path: str) -> CellStatus:
        protocol, phase, cell = _split(path)
        return self.protocol(protocol).phases[phase].cells[cell]

    def metric(self, path: str, name: str) -> MetricView:
        return self.cell(path).metrics[name]

    def table(self, path: str, name: str) -> pd.DataFrame:
        protocol, phase, cell = _split(path)
        return self.lab.results(protocol, f"{phase}.{name}", cell=cell)

    def figure(self, path: str, name: str, style: str = ",.0f") -> str:
        return format(self.metric(path, name).value, style)

    def interval(self, path: str, name: str, style: str = ".3f") -> str:
        found = self.metric(path, name)
        return f"{found.value:{style}} [{found.low:{style}}, {found.high:{style}}]"

    def predecessors(self, claim: str) -> int:
        status = self.lab.status(claim)
        assert isinstance(status, ClaimStatus)
        return len({work for search in status.prior_work for work in search.found})


def _split(path: str) -> list[str]:
    return f"{path}/main".split("/")[:3]


def page(lab: Lab) -> str:
    templates = Environment(
        loader=FileSystemLoader(FOLDER), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["as"] = format
    return templates.get_template("study.md.jinja").render(study=Study(lab), record=lab.verify())


if __name__ == "__main__":
    with Lab.from_bundle(FOLDER / "study.zip") as opened:
        print(page(opened), end="")
