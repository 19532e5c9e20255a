"""The recorded study in runs/ verifies and reproduces, and its page says what it holds."""

import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from lab import Lab
from lab.advisor.records import OPEN
from runs.page import page
from tests.audit.support import cli

ROOT = Path(__file__).parents[2]
BUNDLE = ROOT / "runs" / "study.zip"


@pytest.fixture(scope="module")
def study():
    with Lab.from_bundle(BUNDLE) as lab:
        yield lab


def test_the_page_and_the_report_are_those_of_the_bundle(study):
    assert (ROOT / "docs" / "study.md").read_text() == page(study), "run `make docs`"
    assert (ROOT / "runs" / "report.html").read_bytes() == zipfile.ZipFile(BUNDLE).read("report.html")


def test_every_file_of_the_study_is_on_record_and_no_cell_is_left_open(study):
    front = study.status(everything=True)
    files = {YAML(typ="safe").load(file)["id"] for file in ROOT.glob("protocols/two-cores/*.yaml")}
    assert files == {one.id for one in (*front.protocols, *front.claims)}
    states = {cell.state for one in front.protocols for phase in one.phases.values() for cell in phase.cells.values()}
    assert states.isdisjoint(OPEN)


def test_the_bundle_is_small_and_holds_no_data_and_no_prompt(study):
    assert BUNDLE.stat().st_size < 25e6
    held = {name.removeprefix("files/") for name in zipfile.ZipFile(BUNDLE).namelist()}
    private = set()
    for entry in study.log():
        pins = entry.body.get("plan", {}).get("inputs", {}).values()
        private |= {sha256 for pin in pins if pin["kind"] == "data" for sha256 in pin["files"].values()}
        tables = entry.body.get("output", {}).get("tables", {}).values()
        private |= {
            table["sha256"] for table in tables if {"text", "prompt", "answer", "subject"} & {*table["columns"]}
        }
    assert private and private.isdisjoint(held)


def test_every_statistic_of_the_study_reproduces_with_other_matrix_kernels(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")  # The workers are new processes. Other CPUs ignore it.
    answer = cli(None, "reproduce", "--bundle", BUNDLE, "--json")
    assert answer.status == 0
    cells = [cell for protocol in answer.json["protocols"] for cell in protocol["cells"].values()]
    steps = [step for cell in cells for step in cell["steps"].values()]
    skipped = {step["use"] for step in steps if step["outcome"] == "skipped"}
    assert skipped == {"lens", "patch", "fact_prompts", "train_translators"}
    assert any(note.startswith("difference.low was 2.992, and is now") for step in steps for note in step["revisions"])
