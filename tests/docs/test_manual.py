"""The manual against the product: its links, its indexes and the refusals that it quotes."""

import re
import tomllib

import pytest

from lab import Refused
from lab.cli.shell import draw_error
from lab.render.page import Page
from tests.docs.pages import ROOT, blocks, page, shows
from tests.lab.bench import SCORE, gated

OTHER = SCORE + "# another method\n"


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", one)).lower().replace(" ", "-") for one in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", path.read_text("utf-8")):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert not broken


def test_the_index_lists_every_built_in_instrument():
    built_in = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["prereg_lab.instruments"]
    assert set(re.findall(r"^\| \[`(\w+)`", page("instruments.md"), re.MULTILINE)) == set(built_in)


def register_first(bench):
    bench.register("first")
    return lambda: bench.lab.run("frist")


def frozen(bench):
    bench.register("first")
    return lambda: bench.register("first", bar=0.1)


def no_retry(bench):
    bench.run("first", score=0.5)
    return lambda: bench.register("second", score=0.5)


def disclose(bench):
    bench.run("typo", script="oops")
    return lambda: bench.register("mended")


def held_out(bench):
    bench.write("train.csv", "id,x\n" + "".join(f"p{row},{row / 7}\n" for row in range(5)))
    training = {"train": {"data": "train.csv", "training": True}}
    return lambda: bench.register("first", {"test": gated(0.9, "$points", "$train")}, inputs=training)


def cancel(bench):
    bench.run("first", score=0.5)
    return lambda: bench.register("second", {"scale": gated(1, needs=["first/test"])}, script=OTHER)


def surprise(bench):
    phase = gated(0.99, surprises=[{"metric": "score.accuracy", "above": 0.95}])
    bench.run("odd", {"test": phase})
    return lambda: bench.lab.run("odd")


def claim(bench):
    bench.run("sizes", {"test": gated("$size", for_each={"size": [0.9, 0.1]}, gate={"cells": 1})})
    return lambda: bench.claim("confirmed", "sizes/test")


def review(bench):
    bench.register("first")
    bench.reviewer("Ada")
    return lambda: bench.lab.approve("first")


QUOTED = {
    found[1]: block.text for block in blocks(page("rules.md")) if (found := re.match("Refused by `(.*?)`", block.text))
}


@pytest.mark.parametrize(
    "prepare", [register_first, frozen, no_retry, disclose, held_out, cancel, surprise, claim, review]
)
def test_the_rules_quote_the_refusals_that_the_lab_gives(bench, prepare):
    attempt = prepare(bench)
    with pytest.raises(Refused) as caught:
        attempt()
    draw_error(printed := Page(), caught.value)
    text = "\n".join(line for line, _ in printed.lines)
    assert shows(QUOTED[prepare.__name__.replace("_", "-")], text), text


def test_every_import_that_the_manual_shows_or_has_shown_works():
    shown = (
        line
        for path in ROOT.glob("docs/*.md")
        for line in re.findall(r"^from (?:lab|ledger|instruments)\b.*", path.read_text("utf-8"), re.MULTILINE)
    )
    earlier = "from lab.views.explorer import Explorer", "from instruments.data import survey, select_rows"
    names = {}
    exec("\n".join((*shown, *earlier)), names)
    assert {"Lab", "Ledger", "Instrument", "notebook", "Explorer"} <= names.keys()
