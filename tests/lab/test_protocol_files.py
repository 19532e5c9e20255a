"""Reading, pinning and hashing protocols, and what is said about bad ones."""

import json

import pytest
import rfc8785
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from instruments.data.identity import hash_bytes
from lab import BadInput, Refused
from tests.lab.bench import SCORE

PROTOCOL = """\
id: first
title: A test
hypothesis: It works.
inputs:
  script: {code: score.py}
  points: {data: points.csv}
phases:
  test:
    steps:
      score: {use: command, run: [python3, $script, 1e-3, no, $points], metrics: [accuracy]}
    gate:
      checks:
        - {metric: score.accuracy, at_least: 0.8}
"""


@pytest.fixture
def check(bench):
    bench.write("score.py", SCORE)
    bench.write("points.csv", "id,x\na,1\nb,2\n")

    def checked(text=PROTOCOL, name="first.yaml"):
        (bench.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return bench.lab.check(bench.folder / name)

    return checked


def test_comments_layout_defaults_and_the_way_of_saving_do_not_change_the_hash(check):
    expected, document = check().hash, YAML(typ="safe").load(PROTOCOL)
    assert check(f"# A comment\n\n{PROTOCOL}seed: 0\nkind: confirmatory\n").hash == expected
    assert check(PROTOCOL.replace("metrics:", "device: cpu, metrics:").replace("0.8", "0.80")).hash == expected
    for encoding in ("utf-8-sig", "utf-16"):
        assert check(PROTOCOL.replace("\n", "\r\n").encode(encoding)).hash == expected
        assert check(json.dumps(document, indent="\t", sort_keys=True).encode(encoding), "first.JSON").hash == expected


def test_the_hash_covers_bars_code_and_data(bench, check):
    hashes = {check().hash, check(PROTOCOL.replace("0.8", "0.7")).hash}
    bench.write("score.py", SCORE + "#")
    hashes.add(check().hash)
    bench.write("points.csv", "id,x\na,1\nb,3\n")
    assert len(hashes | {check().hash}) == 4


def test_what_show_gives_hashes_to_the_registered_hash(bench, check):
    check()
    registered = bench.lab.register(bench.folder / "first.yaml")
    shown = bench.lab.show("first").protocol
    (bench.folder / "canonical").write_bytes(rfc8785.dumps(shown))
    assert hash_bytes(bench.folder / "canonical") == registered.hash
    assert shown["phases"][0]["cells"][0]["steps"][0]["options"]["run"] == [
        "python3",
        "$script",
        0.001,
        "no",
        "$points",
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("score.accuracy", "score.acuracy", ["first.yaml:13: phases.test.gate.checks[0].metric", "`score.accuracy`?"]),
        ("at_least", "atleast", ["first.yaml:13:", "unknown key `atleast`", "`at_least`?"]),
        ("hypothesis", "Hypothesis", ["first.yaml:3:", "`hypothesis`?"]),
        ("hypothesis: It works.\n", "", ["`hypothesis` is missing"]),
        ("metrics:", "metric:", ["first.yaml:10: phases.test.steps.score.metric", "`metrics`?"]),
        ("use: command", "use: comand", ["steps.score.use", "`command`?"]),
        ("$points]", "$pionts]", ["first.yaml:10: phases.test.steps.score.run", "`points`?"]),
        ("$points]", "$points.y]", ["has no column `y`"]),
        ("$points]", "--data=$points]", ["is not filled in"]),
        ("$script", "score.py", ["would not be pinned"]),
        ("points.csv", "point.csv", ["first.yaml:6: inputs.points", "`points.csv`?"]),
        ("points.csv", "points.csv, rows: [0, 9]", ["inputs.points", "2"]),
        ("points.csv", "points.csv, rows: [1, 1]", ["selects nothing"]),
        ("code: score.py", "model: ./nowhere", ["inputs.script", "no model folder"]),
        ("0.8", "'0.8'", ["at_least: expected a number", "without quotes"]),
        ("id: first", "id: first\nbudget: 10", ["{minutes: ...}"]),
        ("0.8", ".nan", ["first.yaml:13:", "not finite"]),
        ("0.8", "0.8, below: 1", ["exactly one bar"]),
        ("title: A test", "title: A test\ntitle: Another", ["first.yaml:3:", "duplicate key"]),
        ("title: A test", "title: A: test", ["first.yaml:2:", "quote"]),
        ("title: A test", "title: !!python/object:os.system ls", ["first.yaml:2:"]),
        ("title: A test", "title: A test\nkind: exploratry", ["`exploratory`?"]),
        ("id: first", "id: ../first", ["cannot be an id"]),
        ("    steps:", "    needs: [tset]\n    steps:", ["first.yaml:9:", "`test`?"]),
        ("    steps:", "    needs: [test]\n    steps:", ["need each other"]),
        ("    steps:", "    needs: test\n    steps:", ["expected a list"]),
        ("    steps:", "    for_each: {v: [1, 1]}\n    steps:", ["two cells"]),
        ("    steps:", f"    for_each: {{a: &n {list(range(99))}, b: *n}}\n    steps:", ["5,000 cells"]),
        ("    gate:", "    gate:\n      cells: 2", ["only 1 cells"]),
        (PROTOCOL[PROTOCOL.index("    gate:") :], "", ["needs a gate", "kind: exploratory"]),
        (PROTOCOL, "", ["lab new"]),
        (PROTOCOL, f"```yaml\n{PROTOCOL}```", ["Markdown fence"]),
        (PROTOCOL, f"\ufeff```yaml\r\n{PROTOCOL}```", ["Markdown fence"]),
        ("title: A test", "title:\u00a0A test", ["first.yaml:2: a no-break space"]),
        ("  script:", "\u00a0 script:", ["first.yaml:5: a no-break space"]),
        ("title: A test", "title: 2024-02-31", ["day", "in quotes"]),
        (PROTOCOL, "[" * 5000, ["levels"]),
        (PROTOCOL, "#" * 300_000, ["256 KiB"]),
        (
            PROTOCOL,
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(15)),
            ["aliases"],
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_gives_the_place_the_cause_and_the_fix(bench, check, old, new, expected):
    with pytest.raises(BadInput) as caught:
        check(PROTOCOL.replace(old, new))
    assert caught.value.fix
    for part in expected:
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "id: a\r\ntitle: Café x".encode("cp1252"), "a.yaml:2: this is not UTF-8"),
        ("a.json", '{"id": "a",\r\n"title": "Café"}'.encode("cp1252"), "a.json:2: this is not UTF-8"),
        ("a.json", '{"id": "a",\n}', "no comma after a last item"),
        ("a.json", '{"id": "a", "id": "b"}', "'id' appears twice"),
    ],
)
def test_a_file_that_was_saved_or_typed_amiss_is_refused_with_the_cause(check, name, content, cause):
    with pytest.raises(BadInput) as caught:
        check(content, name)
    assert cause in str(caught.value)


def test_a_no_break_space_in_prose_is_kept(check):
    assert check(PROTOCOL.replace("A test", '"A:\u00a0test"')).title == "A:\u00a0test"


def test_a_spreadsheets_line_of_totals_is_refused_before_a_statistic_counts_it(bench, check):
    text = PROTOCOL.replace("score.accuracy", "score.estimate")
    text = text.replace(text[text.index("{use:") : text.index("\n    gate")], "{use: mean, x: $points.x}")
    for last in ("Total,7", "AVERAGE,2.33"):
        bench.write("points.csv", f"id,x\na,1\nb,2\nc,4\n{last}\n")
        with pytest.raises(BadInput, match=f"'{last[:5]}.*' of \\$points is a total of others.*end `rows` before it"):
            check(text)
    assert check(text.replace("points.csv", "points.csv, rows: [0, 3]")).state == "registered"
    bench.write("points.csv", "word,x\nthe,9\nof,5\ncat,4\ntotal,1\n")
    assert check(text).state == "registered"


@pytest.mark.parametrize(
    ("content", "cause"), [("", "no rows"), ('{"text": "a"}\n{"text": \n', "corpus.jsonl"), ("\n\n", "no rows")]
)
def test_an_empty_or_malformed_corpus_is_refused_before_registration(bench, content, cause):
    file = bench.protocol("first", inputs={"points": {"data": bench.write("corpus.jsonl", content).name}})
    with pytest.raises(BadInput, match=cause):
        bench.lab.register(file)
    assert len(bench.lab.log()) == 1


def test_a_script_its_step_and_its_phase_may_share_a_name(bench, check):
    later = "  again: {needs: [script], steps: {s: {use: command, run: [cat, $script, $script/script.metrics]}}}\n"
    text = PROTOCOL.replace("  test:", "  script:").replace("score:", "script:").replace("score.acc", "script.acc")
    assert [*check(text + later).phases] == ["script", "again"]


def test_a_code_folder_is_pinned_without_secrets_caches_or_the_lab_itself(bench):
    for name in ("src/main.py", ".env", ".git/config", "__pycache__/x.pyc", "venv/pyvenv.cfg"):
        bench.write(name, SCORE)
    bench.register("first", inputs={"all": {"code": ".."}})
    files = bench.lab.show("first").protocol["inputs"]["all"]["files"]
    data = bench.lab.show("first").protocol["inputs"]["points"]["files"]["first.csv"]  # It goes by its hash.
    assert set(files) == {"files/src/main.py", "files/first.py", data, "files/first.json", "lab/lab.toml"}


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("at_least: 0.8", "at_least: 0", "cannot fail"),
        ("at_least: 0.8", "at_least: 0.8", "point estimate"),
        ("score.accuracy", "score.accuracy.high", "hopeful end"),
        (", $points]", "]", "No step uses the input `points`"),
    ],
)
def test_check_advises(check, old, new, advice):
    assert any(advice in doubt for doubt in check(PROTOCOL.replace(old, new)).advice)
    assert check(PROTOCOL.replace("score.accuracy", "score.accuracy.low")).advice == []


def test_diff_tells_bars_from_methods_and_shows_the_code(bench):
    bench.register("first")
    found = bench.lab.diff("first", bench.protocol("second", bar=0.5, script=SCORE + "print(1)\n", seed=4))
    kinds = {change.where: change.kind for change in found.changes}
    assert kinds == {
        "seed": "seed",
        "inputs.script": "method",
        "inputs.points": "rows",
        "test.checks: score.accuracy": "bar",
    }
    assert "+print(1)" in found.code["script"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("$ab./{} \n", max_size=6) | st.just("$points"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["any", "use", "data", "x"]), inner),
    max_leaves=4,
)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.data())
def test_whatever_one_value_becomes_the_answer_is_a_plan_or_a_named_error(check, data):
    document = holder = YAML(typ="safe").load(PROTOCOL)
    document["phases"]["test"] |= {"needs": [], "for_each": {"v": [1]}, "surprises": []}
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 4))):
            break
        holder = holder[key]
    holder[key] = data.draw(VALUES)
    try:
        assert len(check(json.dumps(document), "first.json").hash) == 64
    except (BadInput, Refused) as error:
        assert error.fix


def test_a_file_on_the_hub_is_pinned_like_a_local_one(bench):
    bench.register("first", inputs={"config": {"code": "hf://openai-community/gpt2/config.json"}})
    [sha256] = bench.lab.show("first").protocol["inputs"]["config"]["files"].values()
    assert json.loads(bench.lab.blobs.read(sha256))["model_type"] == "gpt2"


def test_a_comma_in_an_unquoted_reason_is_named_as_the_cause(check):
    with pytest.raises(BadInput, match="a comma cuts a text"):
        check(PROTOCOL + "after: [{protocol: old, as: unrelated, reason: It differs, and by much.}]\n")


def test_a_windows_path_is_told_to_use_slashes(check):
    with pytest.raises(BadInput, match="not a backslash"):
        check(PROTOCOL.replace("points.csv", "data\\points.csv"))


def test_diff_shows_a_change_of_mode_or_of_anything_else_that_changes_the_hash(bench):
    bench.register("first")
    file = bench.folder / "first.json"
    assert bench.lab.diff("first", file).changes == []
    (bench.folder / "first.py").chmod(0o755)
    [change] = bench.lab.diff("first", file).changes
    assert (change.where, change.old, change.new) == ("inputs.script.executable", None, ["first.py"])
    (bench.folder / "first.py").chmod(0o644)
    (bench.folder / "first.py").rename(bench.folder / "renamed.py")
    file.write_text(file.read_text().replace("first.py", "renamed.py"))
    changes = {change.where: change.new for change in bench.lab.diff("first", file).changes}
    assert changes["inputs.script.name"] == "renamed.py"
