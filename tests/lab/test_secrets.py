"""The secrets that a step declares."""

import pytest

from lab import BadInput, EnvironmentFailed
from lab.server.tokens import Tokens
from lab.store.secret_files import SecretFiles
from tests.lab.bench import SCORE, command, gated, until
from tests.lab.test_long_jobs import KEY, checkpoints, holders

READS = "import os; key = os.environ['ACME']\n"


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("ACME", KEY)


def needing(**options):
    return {"test": {**gated(), "steps": {"score": command(0.9, "$points", secrets=["ACME"], **options)}}}


@pytest.mark.parametrize(("value", "words"), [(None, "is not set"), ("short", "under 8")])
def test_a_missing_secret_is_refused_before_anything_is_spent(bench, monkeypatch, value, words):
    monkeypatch.delenv("ACME")
    bench.register("first", needing())
    if value:
        monkeypatch.setenv("ACME", value)
    draft = bench.protocol("draft", needing(), rows=range(20, 30))
    for start, given in ((bench.lab.run, "first"), (bench.lab.detach, "first"), (bench.lab.rehearse, draft)):
        with pytest.raises(EnvironmentFailed, match=words):
            start(given)
    assert bench.lab.log()[-1].kind == "registered"


def test_a_detached_run_stores_none_and_a_reproduction_needs_it_only_in_full(bench, monkeypatch):
    script = f"{READS}print(key); open('note.txt', 'w').write(key)\n{SCORE}"
    bench.register("first", needing(files=["note.txt"]), script=script)
    bench.lab.detach("first")
    until(lambda: not bench.lab.job("first"))
    assert bench.cell("first").state == "passed" and not holders(bench.lab)
    assert bench.lab.reproduce("first", full=True).agrees
    monkeypatch.delenv("ACME")
    assert bench.lab.reproduce("first").skipped == 1
    with pytest.raises(EnvironmentFailed, match="ACME is not set"):
        bench.lab.reproduce("first", full=True)


def test_an_output_from_which_it_cannot_be_struck_out_is_not_stored(bench):
    script = f"""{READS}import gzip, pickle, zipfile
with zipfile.ZipFile("logs.zip", "w", zipfile.ZIP_DEFLATED) as logs: logs.writestr("config.yaml", "key: " * 9 + key)
with gzip.open("t.csv.gz", "wt") as file: file.write("note\\n" + key)
pickle.dump([key], open("model.pkl", "wb"))
open("t.csv", "w").write(key + "\\n1")
{SCORE}"""
    outputs = {"tables": {"t": "t.csv.gz"}}, {"files": ["model.pkl"]}, {"files": ["logs.zip"]}, {"tables": ["t.csv"]}
    phases = {f"p{n}": {"steps": needing(**one)["test"]["steps"]} for n, one in enumerate(outputs)}
    cells = bench.run("first", phases, script=script, kind="exploratory").cells
    assert all(cell.state == "invalid" and "secret" in cell.grounds[0] for cell in cells)
    assert not holders(bench.lab) and "step_finished" not in {entry.kind for entry in bench.lab.log()}


def test_a_key_that_no_step_names_is_struck_out_of_a_table_and_a_mere_setting_is_not(bench, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", key := "Zq81mock-55aa77cc99")
    monkeypatch.setenv("CACHE_KEY", setting := "run-2027-baseline-v2")
    script = 'import os; open("t.csv", "w").write("a,b\\n{ACME_API_KEY},{CACHE_KEY}".format(**os.environ))'
    phases = {"p": {"steps": {"score": command(metrics=[], tables=["t.csv"])}}}
    assert bench.run("first", phases, script=script, kind="exploratory").state == "done"
    assert not holders(bench.lab, key) and holders(bench.lab, f"{'*' * len(key)},{setting}")


def test_a_draft_that_holds_its_secret_is_refused(bench):
    with pytest.raises(BadInput, match=r"first\.py holds the value of the secret ACME"):
        bench.register("first", needing(), script=f"# {KEY}")
    with pytest.raises(BadInput, match="the protocol holds the value") as caught:
        bench.register("first", needing(env={"OTHER": KEY}))
    assert KEY not in str(caught.value) and not holders(bench.lab)


def test_an_interrupted_run_leaves_none_in_its_checkpoint_which_a_withdrawal_removes(bench):
    script = f"{READS}open(os.environ['STATE'] + '/args', 'w').write(f'<{{key}}>'); os.kill(os.getppid(), 9)"
    bench.register("first", needing(env={"STATE": "$checkpoint"}), script=script)
    with pytest.raises(EnvironmentFailed):
        bench.lab.run("first")
    assert not holders(bench.lab) and len(holders(bench.lab, f"<{'*' * len(KEY)}>")) == 1
    bench.lab.withdraw("first")
    assert not checkpoints(bench.lab)


def test_none_is_left_in_a_checkpoint_while_a_step_waits_with_no_worker(bench):
    class Stop(Exception):
        pass

    def look(_update):
        if bench.lab.journal.head.kind == "step_retried":
            raise Stop(holders(bench.lab))

    leaves_a_child = "import subprocess; subprocess.Popen(['sleep', '600']); raise SystemExit(75)"
    script = f"{READS}with open(os.environ['STATE'] + '/args', 'w') as file: file.write(key)\n{leaves_a_child}"
    bench.register("first", needing(env={"STATE": "$checkpoint"}, retry={"on_exit": [75], "times": 1}), script=script)
    with pytest.raises(Stop, match=r"^\[\]$"):
        bench.lab.run("first", look)


def test_erasing_follows_no_link(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "keys").write_text(KEY)
    (inside := tmp_path / "inside").mkdir()
    (inside / "file").symlink_to(outside / "keys")
    (inside / "folder").symlink_to(outside)
    (inside / "own").write_text(KEY)
    (inside / "own").chmod(0o400)
    SecretFiles({"ACME": KEY}).erase_under(inside)
    assert ((outside / "keys").read_text(), (inside / "own").read_text()) == (KEY, "*" * len(KEY))


def test_a_served_lab_gives_only_what_its_keeper_lists_and_only_to_the_step_that_names_it(bench, monkeypatch):
    script = f"import os\nprint([os.environ.get(name) for name in ('ACME', 'OTHER')])\n{SCORE}"
    (phases := needing())["test"]["steps"]["after"] = command(0.9)
    bench.register("early", phases, script=script)
    Tokens(bench.lab.paths).issue("ada")
    monkeypatch.setenv("OTHER", "of the server")
    with pytest.raises(BadInput, match="does not give programs the secret ACME"):
        bench.lab.run("early")
    (bench.lab.root / "lab.toml").write_text('[serve]\nsecrets = ["ACME"]')
    bench.lab.run("early")
    logs = bench.lab.show("early", logs=True).logs
    assert logs == {"test/main score": "['[redacted]', None]\n", "test/main after": "[None, None]\n"}
    for name in ("OTHER", "ABSENT"):
        phases["test"]["steps"]["score"]["secrets"] = [name]
        with pytest.raises(BadInput, match=f"does not give programs the secret {name}"):
            bench.register("asks", phases, rows=range(20, 30))
