import gzip
import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lab import Lab
from lab.bundle.leaks import Leaks
from tests.audit.support import cli, entries_of, members_of
from tests.data.files import workbook
from tests.lab.bench import SCORE, command, gated

TOKEN = "hf_" + "aB3d" * 9  # Made up, as are all here.
GOOD_LOG = "a log of good/test.score"
CARELESS = f"""import os
print("loss 0.25 in", os.getcwd(), "for", os.path.expanduser("~/notes.txt"))
print("logged in with", os.environ["GONE_LATER"])
print(os.environ)
open("where.csv", "w").write("id,path\\na," + os.path.expanduser("~/a.png") + "\\n")
{SCORE}"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "ada-lovelace"))
    return tmp_path / "ada-lovelace"


def readable(bundle):
    members = members_of(bundle).values()
    return b"".join(
        pd.read_parquet(io.BytesIO(one)).to_csv().encode() if one[:4] == b"PAR1" else one for one in members
    )


def test_what_a_program_printed_or_wrote_of_the_machine_stays_out(bench, home, tmp_path, monkeypatch):
    monkeypatch.setenv("GONE_LATER", TOKEN)
    monkeypatch.setenv("ALSO_GONE", "plain words")
    phases = {"test": {"steps": {"score": command(0.9, tables=["where.csv"])}}}
    bench.run("careless", phases, script=f"{CARELESS}# {TOKEN}", kind="exploratory")
    monkeypatch.delenv("GONE_LATER")
    monkeypatch.delenv("ALSO_GONE")
    made = bench.lab.bundle(tmp_path / "out.zip")
    everything = readable(made.path)
    keys = [key.read_text().splitlines()[3] for key in Path(os.environ["XDG_DATA_HOME"]).rglob("*.key")]
    for private in (TOKEN, "ada-lovelace", str(tmp_path), "plain words", os.environ["PATH"], keys[0]):
        assert private.encode() not in everything
    assert {gone.what: gone.redacted for gone in made.left_out.values()} == {
        "careless.py of careless/script": True,
        "the table careless/test.score.where": True,
        "a log of careless/test.score": True,
    }
    members = members_of(made.path)
    for sha256 in made.left_out:
        assert sha256 in bench.lab.blobs and f"files/{sha256}" not in members
        assert all(sha256.encode() in members[name] for name in ("README.md", "bundle.json", "ro-crate-metadata.json"))
    with Lab.from_bundle(made.path) as copy:
        assert copy.verify().left_out == made.left_out
        [log] = copy.show("careless", logs=True).logs.values()
        assert log.startswith("[A redacted copy") and "loss 0.25 in [redacted]" in log


@pytest.mark.parametrize("value", [TOKEN, "no known form", "~/cache"])
def test_an_entry_that_holds_something_private_is_published_only_on_request(bench, home, tmp_path, value):
    name = "CACHE" if value.startswith("~") else "SERVICE_TOKEN"
    step = command(0.9, env={name: os.path.expanduser(value)})  # noqa: PTH111
    bench.register("open", {"test": {"steps": {"score": step}}}, kind="exploratory")
    answer = cli(bench.lab.root, "bundle", "-o", tmp_path / "out.zip", "--json")
    assert answer.status == 2 and "entry 1 holds" in answer.error["message"] and value not in answer.out
    assert not (tmp_path / "out.zip").exists()
    assert cli(bench.lab.root, "bundle", "-o", tmp_path / "out.zip", "--publish-entry", 1).status == 0


@pytest.mark.parametrize(
    ("options", "gone"),
    [
        (["--leave-out", "good/points"], {"good.csv of good/points", GOOD_LOG}),
        (["--leave-out", "points"], {"good.csv of good/points", "bad.csv of bad/points", GOOD_LOG}),
        (["--no-data"], {"good.csv of good/points", "bad.csv of bad/points", GOOD_LOG}),
        (["--leave-out", "good/test.score"], {"the table good/test.score.scores", "a log of good/test.score"}),
        (["--leave-out", "good/test.average"], {"the table good/test.average.estimates"}),
    ],
)
def test_private_files_are_left_out_by_hash_and_the_bundle_says_so(root, tmp_path, options, gone):
    made = cli(root, "bundle", "-o", tmp_path / "out.zip", *options, "--json").json
    assert {one["what"] for one in made["left_out"].values()} == gone
    members = members_of(made["path"])
    for sha256 in made["left_out"]:
        assert Lab(root).blobs.read(sha256) not in b"".join(members.values())
        assert sha256 in json.dumps(entries_of(root))
    answer = cli(None, "verify", made["path"])
    assert answer.status == 0 and all(sha256[:12] in answer.out for sha256 in made["left_out"])


def test_data_that_only_looks_private_is_published_on_request(bench, tmp_path):
    bench.write("corpus.csv", "id,text\na,see ftp://anonymous:guest@example.org\n")
    bench.register("quoting", inputs={"corpus": {"data": "corpus.csv"}}, phases={"test": gated(0.9, "$corpus")})
    [sha256] = bench.lab.bundle(tmp_path / "out.zip").left_out
    assert cli(bench.lab.root, "bundle", "-o", tmp_path / "out.zip", "--publish", sha256[:12]).status == 0
    assert f"files/{sha256}" in members_of(tmp_path / "out.zip")


def test_a_misspelt_name_publishes_nothing(root, tmp_path):
    answer = cli(root, "bundle", "-o", tmp_path / "out.zip", "--leave-out", "good/point", "--json")
    assert answer.status == 2 and "good/points" in answer.error["fix"] and not (tmp_path / "out.zip").exists()


@pytest.mark.parametrize(
    ("line", "private"),
    [
        ('File "/home/grace/x.py", line 3', "grace"),
        ("saved to /Users/grace/out", "grace"),
        ("cloning https://grace:hunter2@example.org/x", "hunter2"),
        ("Authorization: Bearer abcdefghijkl.mnop", "abcdefghijkl"),
        ('{"api_key": "0123456789abcdef"}', "0123456789abcdef"),
        ("run --password=correct-horse", "correct-horse"),
        ("run --token 0123456789abcdef", "0123456789abcdef"),
        (f"as lab_{'Ab-' * 14}c", "Ab-"),
        ("using opensesame", "opensesame"),
        ("connecting to db.internal.example", "db.internal.example"),
        ("REGION=north", "north"),
        ("PATH=/bin\nOTHER=two words", "words"),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaA\n-----END OPENSSH PRIVATE KEY-----", "b3BlbnNzaA"),
        ("got Zx81kQpLm0aT5vWc9Rr2YbN7uEe4Hs6D back", "Zx81kQ"),
    ],
)
def test_a_log_loses_what_looks_private(tmp_path, line, private):
    leaks = Leaks(tmp_path, {"DB_PASSWORD": "opensesame", "DB_HOST": "db.internal.example", "REGION": "north"})
    text, kinds = leaks.redact(f"before\n{line}\n(after)".encode(), is_log=True)
    assert private.encode() not in text and kinds
    assert text.startswith(b"before\n") and text.endswith(b"\n(after)")


def test_an_ordinary_log_is_left_as_it_is(tmp_path):
    log = f"""LR=0.001 epoch 3: 1200 tokens: 12345678 accuracy=0.91 max_tokens=128 pad_token: <|endoftext|>
see https://example.org/home/page at {"ab12" * 16} in /usr/lib/python3/site-packages/task-sk-learn.py
loaded GPTNeoXForSequenceClassificationWithLongName, loss per token 0.123456789""".encode()
    assert Leaks(tmp_path, {}).redact(log, is_log=True) == (log, [])


def test_a_token_is_found_across_the_pieces_in_which_a_large_file_is_read(tmp_path):
    (tmp_path / "large").write_bytes(b" " * ((8 << 20) - 10) + TOKEN.encode())
    assert Leaks(tmp_path, {}).in_file(tmp_path / "large") == ["a token"]


def test_a_token_is_found_in_a_table_that_is_compressed_or_in_utf_16(tmp_path):
    text = f"id,key\na,{TOKEN}\n" * 3
    book = workbook([["key"], [TOKEN]])
    for stored in (gzip.compress(text.encode()), book, text.encode("utf-16"), b"\xfe\xff" + text.encode("utf-16-be")):
        (tmp_path / "table").write_bytes(stored)
        assert Leaks(tmp_path, {}).in_file(tmp_path / "table") == ["a token"]
    (tmp_path / "table").write_bytes(b"\x1f\x8b is how it happens to begin")
    assert Leaks(tmp_path, {}).in_file(tmp_path / "table") == []


def test_random_weights_hold_nothing_private_but_text_among_them_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/app")
    weights = np.random.default_rng(0).standard_normal((20_000, 16), "f4").tobytes()
    # Each mark as often as it would come by chance in 300 GB or more.
    chance = b"".join(mark + weights[at : at + 64] for at in range(0, len(weights), 64) for mark in [b"://", b"/app"])
    (file := tmp_path / "weights").write_bytes(chance)
    assert Leaks(tmp_path, {}).in_file(file) == []
    for text, kind in (
        ("s3://ada:pä$s:w0rd@host", "a password"),
        ("redis://:hunter2@[::1]", "a password"),
        ("/app/notes", "a home path"),
    ):
        file.write_bytes(weights + b"\0" + text.encode() + weights)
        assert Leaks(tmp_path, {}).in_file(file) == [kind]


def test_leaving_out_a_step_also_withholds_what_it_printed_in_a_run_that_was_cut_short(bench, tmp_path):
    said = tmp_path / "said"
    script = f"import time\nprint('patient', 6 * 7)\nopen({str(said)!r}, 'w')\ntime.sleep(600)"
    bench.register("cut", script=script)

    def interrupt(_update):
        if said.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bench.lab.run("cut", interrupt)
    assert b"patient 42" in b"".join(members_of(bench.lab.bundle(tmp_path / "all.zip").path).values())
    made = bench.lab.bundle(tmp_path / "out.zip", leave_out=["cut/test.score"])
    assert b"patient 42" not in b"".join(members_of(made.path).values())
