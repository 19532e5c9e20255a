"""A lab with a history worth auditing, the `lab` command in this process, and a forger who holds the key."""

import io
import json
import shutil
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from lab.cli import main
from ledger import Ledger, account, canonical, sshsig
from ledger.chain import StoredEntry
from ledger.entry import NAMESPACE, decode
from tests.lab.bench import after, command, refused
from tests.ledger.support import git

MEASURE = """import json, sys
rows = [(f"r{i}", 0.8 + i % 7 / 50) for i in range(40)]
open("scores.csv", "w").write("id,score\\n" + "".join(f"{name},{score}\\n" for name, score in rows))
json.dump({"accuracy": 0.9}, open("metrics.json", "w"))
print("measured", len(rows))
"""
MEASURED = {
    "test": {
        "steps": {
            "score": command("$points", tables={"scores": {"file": "scores.csv", "keys": ["id"]}}),
            "average": {"use": "mean", "x": "$score.scores.score"},
        },
        "gate": {"checks": [{"metric": "average.estimate.low", "above": 0.5}]},
    }
}


def write_history(bench):
    """A pass, a failure that cancels a phase, a refusal, an approved sequel that is withdrawn, and a claim."""
    key = bench.reviewer("ada")
    bench.run("good", MEASURED, script=MEASURE, rows=range(100, 110))
    gate = {"checks": [{"metric": "score.accuracy", "at_least": 0.8}]}
    phases = {
        "test": {"steps": {"score": command(0.5, "$points")}, "gate": gate},
        "later": {"needs": ["test"], "planned": "What a pass would allow."},
    }
    bench.run("bad", phases)
    with refused("no-retry"):
        bench.register("retry", score=0.5, bar=0.4)
    bench.register("sequel", score=0.7, after=after("bad", "unrelated"))
    bench.lab.approve("sequel", "Another question.", key=key)
    bench.lab.withdraw("sequel", "Out of time.")
    bench.claim("confirmed", "good/test")


@dataclass
class Answer:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        return self.json["error"]


def cli(root, *arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        status = main([*(["--lab", str(root)] if root else []), *map(str, arguments)])
    return Answer(status, *(stream.buffer.getvalue().decode() for stream in (out, err)))


def log_in(monkeypatch, folder):
    """Becomes the account that keeps its files in `folder`."""
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))


def entries_of(root):
    """Each entry's fields, to be changed and given to `forge`."""
    with Ledger(root / "ledger", as_stranger=True) as ledger:
        return [json.loads(stored.data) for stored in ledger.files()]


def first(entries, kind, **body):
    return next(e for e in entries if e["kind"] == kind and all(e["body"].get(k) == v for k, v in body.items()))


def forge(root, entries, key=None):
    """Replaces the ledger with a flawlessly signed chain of these entries, and has the account forget the old head."""
    with Ledger(root / "ledger", as_stranger=True) as old:
        key = key or account.load_key(old.id, old.public_key)
        account._head_path(old.id).unlink(missing_ok=True)
    files, prev = [], None
    for seq, fields in enumerate(entries):
        fields.update(seq=seq, prev=prev)
        data = canonical(fields)
        files.append(StoredEntry(seq, data, sshsig.sign(key, NAMESPACE, data).encode()))
        prev = decode(seq, data).hash
    shutil.rmtree(root / "ledger")
    Ledger.from_files(root / "ledger", files).close()


def overwrite(path, data):
    path.unlink()
    path.write_bytes(data)


def members_of(bundle):
    with zipfile.ZipFile(bundle) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return Path(path)


def configure_witness(root, **settings):
    lines = "".join(f"{name} = {json.dumps(str(value), ensure_ascii=False)}\n" for name, value in settings.items())
    (root / "lab.toml").write_text(f"[witness]\n{lines}", "utf-8")


def bare_repository(folder):
    git(folder, "init", "--quiet", "--bare")
    return folder
