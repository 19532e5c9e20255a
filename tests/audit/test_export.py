import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lab import Lab
from lab.export.documents import Heading, Items, Table, latex, markdown
from tests.audit.support import cli, entries_of, first
from tests.lab.bench import Bench

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rows_under(text, heading):
    section = text.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


def test_the_supplement_has_every_gate_whatever_became_of_it(root, bundle):
    text = cli(root, "export").out
    assert {row[0]: row[-1] for row in rows_under(text, "Gates")} == {
        "good/test": "passed",
        "bad/test": "failed",
        "bad/later": "cancelled",
        "sequel/test": "withdrawn",
    }
    assert rows_under(text, "Checks")[1][:5] == [
        "bad/test/main",
        "score.accuracy at least 0.8",
        "0.5",
        "missed",
        "failed",
    ]
    assert [row[1] for row in rows_under(text, "Refusals")] == ["no-retry"]
    *each, total = (float(row[2]) for row in rows_under(text, "Cost"))
    assert total == pytest.approx(sum(each), rel=0.01) and total > 0
    assert cli(None, "export", "--bundle", bundle, "--json").json["text"] == text


def test_the_ledger_times_each_deviation(root):
    verdict = first(entries_of(root), "cell_finished", protocol="bad")["seq"]
    assert [row[2:] for row in rows_under(cli(root, "export").out, "Deviations")] == [
        [
            "registered after bad, as unrelated; changes: method, rows",
            "A test needs it.",
            f"after results of bad were known (entry {verdict})",
        ],
        ["admitted, by ada", "Another question.", "before sequel ran"],
        ["withdrawn", "Out of time.", "before sequel ran"],
    ]


def test_a_withdrawal_in_mid_run_is_timed_as_such(bench):
    def stop(_):
        raise KeyboardInterrupt

    bench.register("losing")
    with pytest.raises(KeyboardInterrupt):
        bench.lab.run("losing", stop)
    bench.lab.withdraw("losing", "Before it began, honestly.")
    found = [(row[2], row[4]) for row in rows_under(bench.lab.export(), "Deviations")]
    assert found == [
        (what, "after losing started (entry 3), before any verdict") for what in ("interrupted", "withdrawn")
    ]


def test_a_protocols_supplement_brings_the_failures_that_bear_on_it(root):
    assert [row[0] for row in rows_under(cli(root, "export", "sequel").out, "Protocols")] == ["bad", "sequel"]


@pytest.mark.parametrize(
    ("form", "heading"), [("osf", "### Inference criteria"), ("aspredicted", "## Question 5: Analyses")]
)
def test_a_form_gives_the_plan_and_admits_when_it_was_made(root, form, heading):
    text = cli(root, "export", "good", "--format", form).out
    assert "average.estimate.low above 0.5" in text.partition(heading)[2]
    for fact in (Lab(root).status("good").hash, "It works.", "10 distinct rows", "after the protocol first ran"):
        assert fact in text
    assert "0.857" not in text, "a form holds no result"
    assert "prior to analysis" in text and "following analysis" in cli(root, "export", "sequel", "--format", form).out
    assert cli(root, "export", "--format", form).status == cli(root, "export", "absent", "--format", form).status == 2


def test_the_latex_supplement_holds_a_users_text_as_text(root, tmp_path):
    Bench(Lab(root), tmp_path / "files").register(
        "odd_one", rows=range(50, 60), script="# other", title=r"50% & \input{x} λ ≤ 1"
    )
    text = cli(root, "export", "--format", "latex").out
    assert r"50\% \& \textbackslash{}input\{x\} $\lambda$ $\leq$ 1" in text
    assert text.count(r"\begin{longtable}") == text.count(r"\end{longtable}") == 6


def test_latex_gets_a_command_only_for_a_greek_letter_that_has_one():
    assert "$\\Lambda$ $\\Psi$ $\\omega$ \N{GREEK SMALL LETTER KOPPA}" in latex(["Λ Ψ ω \N{GREEK SMALL LETTER KOPPA}"])


PUNCTUATED = st.text(st.sampled_from("\\`*_[]()<>|&$~#{}-+=:.!%^/;1a \n"), min_size=1, max_size=14).filter(str.strip)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(PUNCTUATED)
def test_any_text_comes_through_markdown_as_it_went_in(text):
    tokens = PARSER.parse(markdown([Heading(text), text, Items([text]), Table(["a", "b"], [[text, "c"]])]))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    plain = " ".join(text.split())
    assert ["".join(child.content for child in children) for children in inline] == [*[plain] * 3, "a", "b", plain, "c"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(PUNCTUATED)
def test_no_text_leaves_a_latex_command_or_special_character(text):
    body = latex([text]).partition("\\raggedright\n")[2].removesuffix("\n\\end{document}\n")
    rest = re.sub(
        r"\\(?:text(?:backslash|asciicircum|asciitilde|less|greater|bar)|allowbreak)\{\}|\\[#$%&{}_]|\{[][*`-]\}",
        "",
        body,
    )
    assert not set(rest) & set("\\{}#$%&_^~[]")
