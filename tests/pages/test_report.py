"""The report in Chromium. Its numbers are compared with those of the Python API."""

import json
import os
import struct
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from lab import Lab, VerificationFailed
from lab.cli import main
from tests.audit.support import log_in
from tests.lab.bench import SCORE, Bench, command
from tests.pages.browser import MARKUP, column, draw_all, figure, fits_its_width, is_only_text, numbers, tab
from tests.pages.study import build


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        log_in(patch, made / "account")
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        with Lab.init(made / "lab") as lab:
            build(Bench(lab, made / "files"))
            (made / "report.html").write_text(lab.report(), "utf-8")
    return made


@pytest.fixture
def lab(folder, _own_account, monkeypatch):
    log_in(monkeypatch, folder / "account")
    with Lab(folder / "lab") as opened:
        yield opened


@pytest.fixture
def page(browser, folder):
    with tab(browser, (folder / "report.html").as_uri()) as opened:
        draw_all(opened)
        yield opened


def test_claims_come_first_with_their_labels_and_the_failure_beside_them(page, lab):
    assert page.locator("h2").first.text_content() == "Claims"
    claim, view = page.locator(".claim"), lab.status("claim")
    expect(claim.locator(".sentence:not(.finding)")).to_contain_text(view.statements[0].text)
    assert claim.locator(".statement .label").all_text_contents() == view.statements[0].cells[0].labels
    expect(claim.locator("aside .cell")).to_have_attribute("data-path", "threshold/test/0.79999")
    expect(claim.locator("aside .check")).to_contain_text("0.79999")  # Not rounded up to its bar.
    expect(claim.locator("aside")).to_contain_text("Other failures in this lab: lenses/control/main")


def test_every_metric_shown_is_the_apis_and_leads_to_the_entry_that_holds_it(page, lab):
    log, seen = lab.log(), 0
    for protocol in ("lenses", "threshold"):
        for cell in (cell for phase in lab.status(protocol).phases.values() for cell in phase.cells.values()):
            links = page.locator(f'.phase [data-path="{cell.path}"] code + a')
            shown = links.evaluate_all("all => all.map(a => [a.previousElementSibling.textContent, a.text, a.hash])")
            assert {name for name, _, _ in shown} == set(cell.metrics)
            for name, text, address in shown:
                reading, body = cell.metrics[name], log[int(address[len("#entry-") :])].body
                ends = [end for end in (reading.value, reading.low, reading.high) if end is not None]
                assert [float(part.strip("[],")) for part in text.split()] == pytest.approx(ends, 1e-3)
                assert "{protocol}/{phase}/{cell}".format_map(body) == cell.path
                assert body["output"]["metrics"][name.split(".")[1]]["value"] == reading.value
                seen += 1
    assert seen > 40


def test_a_number_opens_its_entry_by_keyboard_and_a_mark_does_by_mouse(page, lab):
    page.locator(".sentence a").focus()
    page.keyboard.press("Enter")
    entry = next(one for one in lab.log("threshold") if one.kind == "step_finished")
    expect(page.locator("#entry-hash")).to_have_text(entry.hash)
    assert json.loads(page.locator("#entry-body").text_content()) == entry.body
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    figure(page, "test: score.accuracy").locator("[aria-label=dot] a").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(entry.hash)


def test_the_timeline_and_the_graph_show_verdicts_and_what_was_cancelled(page, lab):
    marks = [row for row in numbers(figure(page, "From registration")) if row["subject"] == "threshold"]
    assert [row["event"] for row in marks] == ["registered", "run started", "passed", "failed", "done"]
    assert int(marks[3]["entry"]) == lab.status("threshold").phases["test"].cells["0.79999"].entry
    graph = figure(page, "Phases")
    phases = {row["phase"]: (row["state"], row["needs"]) for row in numbers(graph)}
    assert phases["threshold/scaling"] == ("cancelled", "threshold/test")
    assert phases["threshold/autopsy"] == ("done", "threshold/test")
    expect(graph.locator("svg [aria-label=line] path")).to_have_count(3)


def test_a_forest_plot_puts_each_cell_on_its_side_of_the_bar(page, lab):
    forest = figure(page, "test: score.accuracy at least 0.8")
    bar = float(forest.locator("[aria-label=rule] line").first.get_attribute("x1"))
    places = forest.locator("[aria-label=dot] path").evaluate_all(
        "all => all.map(d => d.transform.baseVal[0].matrix.e)"
    )
    assert [place > bar for place in places] == [True, False]
    cells = lab.status("lenses").phases["flavors"].cells.values()
    shown = numbers(figure(page, "agreement.rho.low above"))
    for end in ("value", "low", "high"):
        assert column(shown, end) == pytest.approx([getattr(c.metrics["agreement.rho"], end) for c in cells], 1e-3)


def test_the_lens_figures_hold_the_stored_tables(page, lab):
    curves = lab.results("lenses", "flavors.onset.layers")
    for title, names in (("Excess by layer", ["excess", "low"]), ("Readouts and floors", ["kl", "kl_unigram"])):
        shown = numbers(figure(page, title))
        assert [row["label"] for row in shown] == curves["flavor"].tolist()
        for name in names:
            assert column(shown, name.replace("_", " ")) == pytest.approx(curves[name].tolist(), 1e-3)

    lens = lab.results("lenses", "flavors.lens.positions", cell="logit")
    both = lens.merge(lab.results("lenses", "reference.patch.positions"), on=["document", "position"])
    shown = numbers(figure(page, "logit lens against patch"))
    counts = {(int(row["depth by lens"]), int(row["depth by patch"])): int(row["positions"]) for row in shown}
    assert counts == both.groupby(["depth_x", "depth_y"]).size().to_dict()
    depths = [row for row in numbers(figure(page, "Depths")) if row["label"] == "logit"]
    assert {int(row["depth"]): int(row["positions"]) for row in depths} == lens["depth"].value_counts().to_dict()

    odds, shown = lab.results("lenses", "flavors.odds.metrics"), numbers(figure(page, "Odds ratios by flavor"))
    assert [row["label"] for row in shown] == odds["flavor"].tolist()
    assert column(shown, "high") == pytest.approx(odds["odds_ratio_high"].tolist(), 1e-3)


def test_a_control_is_drawn_beside_its_lens_without_the_interval_that_a_guard_withholds(page, lab):
    shown = numbers(figure(page, "Controls"))
    control = [row for row in shown if row["label"] == "mean, shuffled layers"]
    stored = lab.results("lenses", "control.onset.layers")
    assert column(control, "excess") == pytest.approx(stored["excess"].tolist(), 1e-3)
    assert {row["low"] for row in control} == {""} and all(row["low"] for row in shown if row not in control)


def test_figures_export_as_svg_and_png_that_need_nothing_of_the_page(page):
    page.get_by_role("button", name="light and dark").click()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 26)"
    saved = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            figure(page, "Excess by layer").get_by_role("button", name=kind).click()
        assert download.value.suggested_filename == f"excess-by-layer-tiny.{kind.lower()}"
        saved[kind] = download.value.path().read_bytes()
    svg = ElementTree.fromstring(saved["SVG"])
    assert "Excess by layer: tiny" in "".join(svg.itertext()) and b"var(--blue" not in saved["SVG"]
    assert b'stroke="rgb(0, 103, 163)"' in saved["SVG"]  # The light theme's blue, whatever the page's.
    assert struct.unpack(">II", saved["PNG"][16:24]) == (3 * int(svg.get("width")), 3 * int(svg.get("height")))


def test_markup_stays_text_and_the_page_fits_a_phone(browser, folder, lab):
    address = f"{(folder / 'report.html').as_uri()}#entry-{lab.status('threshold').entry}"
    with tab(browser, address, viewport={"width": 360, "height": 740}, color_scheme="dark") as page:
        assert json.loads(page.locator("#entry-body").text_content())["plan"]["title"] == MARKUP
        page.get_by_role("button", name="Close").click()
        draw_all(page)
        expect(page.locator(".claim h3")).to_contain_text(MARKUP)
        expect(page.locator("#protocol-threshold summary")).to_contain_text(MARKUP)
        assert is_only_text(page) and fits_its_width(page)


def test_a_large_lab_folds_its_protocols_and_filters_them(browser, bench, tmp_path):
    for number in range(13):
        bench.register(f"p{number}", rows=range(10 * number, 10 * number + 10), title=f"Title {number}")
    (tmp_path / "report.html").write_text(bench.lab.report(), "utf-8")
    with tab(browser, (tmp_path / "report.html").as_uri()) as page:
        expect(page.locator(".protocol[open]")).to_have_count(0)
        draw_all(page)
        assert [row["subject"] for row in numbers(figure(page, "2 of 2"))] == ["p12"]
        page.get_by_label("Filter").fill("TITLE 12")
        page.locator(".protocol:visible summary").click()
        expect(page.locator(".protocol[open]")).to_have_id("protocol-p12")


def test_an_empty_lab_has_a_report(browser, bench, tmp_path):
    (tmp_path / "report.html").write_text(bench.lab.report(), "utf-8")
    with tab(browser, (tmp_path / "report.html").as_uri()) as page:
        expect(page.locator("main")).to_contain_text("No protocol is registered.")


def test_an_invalid_onset_draws_no_empty_figure(bench):
    table = "document,position,layer,kl,kl_unigram,kl_mean_output,kl_shuffled_state\n0,1,0,1,2,2,2\n"
    steps = {"read": command(0.9, tables=["t.csv"]), "onset": {"use": "onset", "readings": "$read.t"}}
    script = f"{SCORE}open('t.csv', 'w').write({table!r})"
    bench.run("lone", {"test": {"steps": steps}}, script=script, kind="exploratory")
    assert "every layer" in bench.cell("lone").metrics["onset.layer"].reason
    assert '"kind":"excess"' not in bench.lab.report()


def test_a_bundle_gives_the_labs_own_report_and_names_a_table_that_it_left_out(lab, folder, tmp_path):
    lab.bundle(tmp_path / "whole.zip")
    assert main(["report", str(tmp_path / "whole.zip"), "--out", str(tmp_path / "report.html")]) == 0
    assert (tmp_path / "report.html").read_bytes() == (folder / "report.html").read_bytes()
    lab.bundle(tmp_path / "part.zip", leave_out=["lenses/flavors.onset"])
    with Lab.from_bundle(tmp_path / "part.zip") as bundled:
        assert "<code>lenses/flavors/mean onset.layers</code> is not stored here" in bundled.report()


def test_an_altered_table_is_never_drawn(lab):
    entry = next(one for one in lab.log("lenses") if one.kind == "step_finished" and one.body["step"] == "onset")
    path = lab.blobs.path(entry.body["output"]["tables"]["layers"]["sha256"])
    kept = path.read_bytes()
    path.chmod(0o644)
    path.write_bytes(kept + b" ")
    try:
        with pytest.raises(VerificationFailed, match="altered"):
            lab.report()
    finally:
        path.write_bytes(kept)


def test_the_command_replaces_an_earlier_page_and_nothing_else(bench, tmp_path, capsys):
    def report(name):
        return main(["report", "--lab", str(bench.lab.root), "--out", str(tmp_path / name), "--json"])

    assert report("new/report.html") == 0
    assert json.loads(capsys.readouterr().out) == {"path": str(tmp_path / "new/report.html")}
    assert report("new/report.html") == 0
    (tmp_path / "notes.html").write_text("<p>Mine</p>")
    assert report("notes.html") == report("new") == 2
    assert (tmp_path / "notes.html").read_text() == "<p>Mine</p>"
