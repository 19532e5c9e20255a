import pytest

from tests.lab.bench import SCORE, SEARCHES, after, gated, refused


@pytest.fixture
def passed(bench):
    bench.run("first", score=0.875)
    return bench


def test_the_lab_fills_in_figures_and_prints_the_bar(passed):
    assert passed.lab.status().unreported == ("first",)
    text = "GPT-2 and Qwen2.5-0.5B score {first/test:score.accuracy}, over {first/test/main:score.accuracy.bar}."
    claim = passed.claim("confirmed", text=text)
    assert claim.state == "shipped"
    assert claim.statements[0].text == "GPT-2 and Qwen2.5-0.5B score 0.875, over 0.8 (the bar, not a result)."
    assert claim.statements[0].cells[0].checks[0].bar == 0.8
    assert passed.lab.status().unreported == ()


@pytest.mark.parametrize("typed", ["0.99", "99%", "(12)", "3x", "-0.5", "p<.05", "1,200", "1e-3", "90-95"])
def test_a_typed_number_is_refused(passed, typed):
    with refused("claim", "typed into the claim"):
        passed.claim("confirmed", "first/test", text=f"It reaches {typed} here.")


@pytest.mark.parametrize(
    ("status", "cites", "text", "cause"),
    [
        ("confirmed", [], "It works.", "cites nothing"),
        ("confirmed", ["frist/test"], "It works.", "Did you mean `first`?"),
        ("confirmed", ["first"], "It works.", "ID/phase"),
        ("failed", ["first/test"], "It fails.", "nothing that it cites failed"),
        ("confirmed", ["first/test"], "{first/test:score.acuracy}", "Did you mean `score.accuracy`?"),
        ("confirmed", ["first/test"], "{first/test:score.accuracy.low}", "no interval"),
        ("confirmed", ["first/test"], "{braces}", "not a figure"),
    ],
)
def test_a_claim_that_outruns_its_gates_is_refused(passed, status, cites, text, cause):
    with refused("claim", cause):
        passed.claim(status, *cites, text=text)


def test_a_confirmed_statement_cannot_borrow_a_figure_from_an_exploration(passed):
    passed.run("explore", kind="exploratory", score=0.99)
    with refused("claim", "does not cite"):
        passed.claim("confirmed", "first/test", text="It scores {explore/test:score.accuracy}.")
    with refused("claim", "exploratory"):
        passed.claim("confirmed", text="It scores {explore/test:score.accuracy}.")


def test_a_cell_that_has_not_run_cannot_be_cited(bench):
    bench.register("first")
    with refused("claim", "has not ended"):
        bench.claim("descriptive", "first/test")


def test_reused_cells_are_listed_beside_the_prospective_ones(passed):
    passed.run("again", score=0.9)
    assert passed.claim("confirmed", "first/test", "again/test").statements[0].reused == ["again/test/main"]
    text = "It is {again/test:score.accuracy}."
    figured = passed.claim("confirmed", "first/test", "again/test", name="figured", text=text)
    assert figured.challenges["reuse"].startswith("again/test/main is look 2")


def test_an_exploration_of_the_same_code_is_named_beside_the_claim(bench):
    bench.run("pilot", score=0.1, rows=range(20, 30), kind="exploratory")
    bench.run("real")
    assert bench.claim("confirmed", "real/test").earlier_runs == ["pilot (exploratory, failed)"]


def test_kin_that_never_ran_are_listed(passed):
    passed.register("sibling", score=0.1)
    passed.lab.withdraw("sibling")
    assert passed.claim("confirmed", "first/test").never_run == ["sibling/test/main"]


def test_a_replication_that_fails_later_shows_on_the_claim(bench):
    by_rows = SCORE.replace("float(sys.argv[1])", "0.9 if 'p1,' in open(sys.argv[2]).read() else 0.5")
    bench.run("first", script=by_rows)
    bench.claim("confirmed", "first/test")
    bench.run("second", script=by_rows, rows=range(20, 30), after=after("first", "replication"))
    assert [cell.state for cell in bench.lab.status("claim").statements[0].cells] == ["passed", "failed"]


def test_an_open_challenge_blocks_until_evidence_answers_it(passed):
    claim = passed.claim("confirmed", "first/test", prior_work=SEARCHES[1:])
    assert (claim.state, [*claim.challenges]) == ("blocked", ["prior-work"])
    assert passed.lab.status().attention[0].id == "claim"
    with refused("claim", "never edited"):
        passed.claim("confirmed", "first/test", text="It works very well.")
    assert passed.claim("confirmed", "first/test").state == "shipped"
    assert not passed.lab.status().attention
    passed.lab.verify()


def test_a_reviewer_waives_a_challenge_by_name(passed):
    key = passed.reviewer("ada")
    passed.claim("confirmed", "first/test", prior_work=[])
    for waive in ([], ["floors"]):
        with refused("review", "prior-work"):
            passed.lab.approve("claim", key=key, waive=waive)
    claim = passed.lab.approve("claim", "Not a claim of novelty.", key=key, waive=["prior-work"])
    assert (claim.state, claim.waived, claim.labels) == ("shipped", ("prior-work",), [])


def test_a_claim_is_narrowed_or_retracted_and_never_edited(bench):
    bench.run("two", {"test": gated("$s", "$points", for_each={"s": [0.9, 0.95]})})
    bench.claim("confirmed", "two/test/0.9")
    with refused("claim", "never edited"):
        bench.claim("descriptive", "two/test/0.9")
    with refused("claim", "no narrower"):
        bench.claim("confirmed", "two/test", name="wider", narrows="claim")
    bench.claim("descriptive", "two/test", name="narrow", narrows="claim")
    assert (bench.lab.status("claim").state, bench.lab.status().unreported) == ("narrowed", ())
    assert bench.lab.retract("narrow", "The rows were mislabelled.").state == "retracted"
    assert bench.lab.status().unreported == ("two",)
    with refused("claim", "retracted already"):
        bench.lab.retract("narrow", "Again.")
    bench.lab.verify()


def test_a_drafted_claim_reports_every_verdict(bench):
    bench.run("two", {"test": gated("$s", "$points", for_each={"s": [0.9, 0.1]})})
    [file] = bench.lab.new("claim", source="two")
    claim = bench.lab.claim(file)
    assert [(one.status, one.text) for one in claim.statements] == [
        ("confirmed", "Measured: score.accuracy was 0.9."),
        ("failed", "Measured: score.accuracy was 0.1."),
    ]
    assert [*claim.challenges] == ["prior-work"]


@pytest.mark.parametrize(("first_score", "standings"), [(0.9, ["confirmed"] * 2), (0.5, ["failed", "descriptive"])])
def test_a_claim_drafted_from_a_replication_cites_the_original_and_is_accepted(bench, first_score, standings):
    by_rows = SCORE.replace("float(sys.argv[1])", f"{first_score} if 'p1,' in open(sys.argv[2]).read() else 0.9")
    bench.run("first", script=by_rows)
    bench.run("second", script=by_rows, rows=range(20, 30), after=after("first", "replication"))
    [file] = bench.lab.new("claim", source="second")
    statements = bench.lab.claim(file).statements
    assert [one.cells[0].path for one in statements] == ["first/test/main", "second/test/main"]
    assert [one.status for one in statements] == standings
    assert bench.lab.status().unreported == ()
