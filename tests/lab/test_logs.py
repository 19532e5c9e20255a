"""A log is bounded, and free of secrets, before it reaches the disk."""

import json
import random
from urllib.parse import quote

import pytest

from lab.execution import logs
from lab.execution.secrets import Redactor, secrets_in
from tests.lab.bench import SCORE, command, gated

KEY = "acme-" + "0123456789abcdef" * 5
TELLS = """import json, os, sys, time
key = os.environ["ACME_API_KEY"]
print({"auth": key}, file=sys.stderr)
sys.stdout.write("halves " + key[:9]); time.sleep(0.3); print(key[9:])
if sys.argv[1] == "reason": json.dump({"accuracy": key}, open("metrics.json", "w"))
if sys.argv[1] == "message": json.dump(key, open("metrics.json", "w"))
if sys.argv[1] == "name": os.mkdir("out"); open("out/" + key, "w")
"""


@pytest.mark.parametrize(
    ("where", "options"), [("reason", {}), ("message", {}), ("name", {"metrics": [], "files": ["out"]})]
)
def test_a_secret_of_the_run_is_stored_nowhere(bench, monkeypatch, where, options):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    bench.run("tells", {"test": {"steps": {"score": command(where, **options)}}}, script=TELLS, kind="exploratory")
    assert bench.lab.show("tells", logs=True).logs["test/main score"] == "{'auth': '[redacted]'}\nhalves [redacted]\n"
    entries = json.dumps([entry.body for entry in bench.lab.log()])
    assert "[redacted]" in entries and KEY[:16] not in entries
    assert not any(KEY[:16].encode() in path.read_bytes() for path in bench.lab.root.rglob("*") if path.is_file())


def test_secrets_are_known_by_name_or_by_form():
    secret = ["HF_TOKEN", "PGPASSWORD", "OPENAI_API_KEY_2", "SECRET_KEY_BASE", "GITHUB_PAT", "npm_config__auth"]
    plain = ["TOKENIZERS_PARALLELISM", "MAX_TOKENS", "PWD", "KEYBOARD", "GIT_AUTHOR_NAME", "PATH"]
    assert secrets_in({name: name for name in secret + plain}) == secret
    others = {"HF_TOKEN_PATH": __file__, "COMMIT": "ab12" * 10, "DB": "pg://me:p%40ss@host", "ACME": "x-" + "aB3" * 8}
    assert secrets_in(others) == ["p%40ss", "p@ss", "aB3" * 8]
    assert secrets_in({"API_KEYS": f"Bearer {KEY}"}) == [f"Bearer {KEY}", KEY]


def test_a_stream_is_redacted_alike_however_it_is_cut():
    values = [KEY, KEY[:20] + "another-end", 'pass"word\n with/marks', "éàü-пароль", "short"]
    redactor, draw = Redactor(values), random.Random(0)
    spellings = [spell(value) for value in values[:-1] for spell in (str, lambda v: json.dumps(v)[1:-1])]
    text = " short acme ".join([*spellings, quote(values[2], ""), KEY[:30], ""]).encode()
    for _ in range(200):
        written, held, rest = b"", b"", text
        while rest:
            size = draw.randint(1, 40)
            safe, held = redactor.part(held + rest[:size])
            written, rest = written + safe, rest[size:]
        assert written + redactor.whole(held) == b"[redacted] short acme " * 10


def test_a_log_keeps_its_two_ends_and_counts_the_rest(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "END_BYTES", 100)
    log, data = tmp_path / "log", random.Random(0).randbytes(5000)
    for start in range(0, len(data), 50):
        logs.append(log, data[start : start + 50])
        assert log.stat().st_size <= 300
    stored = bench.lab.blobs.read(logs.store_log(log, bench.lab.blobs))
    assert stored == data[:100] + b"\n[4,800 bytes left out]\n" + data[-100:]


def test_a_log_is_bounded_while_its_step_runs(bench, monkeypatch):
    monkeypatch.setattr(logs, "END_BYTES", 1000)
    script = """import glob, os, sys
for _ in range(100): print("x" * 100_000)
log = glob.glob(os.environ["ROOT"] + "/runs/work/*/log")[0]
while os.path.getsize(log) > 3000: pass
print("end")
"""
    phases = {"test": gated(0.9)}
    monkeypatch.setenv("ROOT", str(bench.lab.root))
    assert bench.run("loud", phases, script=script + SCORE, budget={"minutes": 1}).state == "passed"
    log = bench.lab.show("loud", logs=True).logs["test/main score"]
    assert "[9,998,104 bytes left out]" in log and log.endswith("x\nend\n")
