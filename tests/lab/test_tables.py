"""Tables on their way through a whole lab."""

import gzip
import io
import json
from hashlib import sha256

import pandas as pd

from instruments.data.codes import of_hashes
from lab.registration.pinning import Pinner
from lab.render.tables import print_csv
from lab.schema.draft import Input
from lab.store.row_lists import RowLists, encode_codes
from ledger import Blobs

WRITTEN = 'id,guess,note\r\nq0,1, Paris\r\nq1,,"1,000"\r\nq2,3.10,=1+1\r\nq3,3.1,None\r\n'
WRITE = f"open('guesses.csv', 'w', newline='').write({WRITTEN!r})"
COPY = "import shutil, sys; shutil.copy(sys.argv[1], 'copy.csv')"


def step(source, *arguments, table):
    return {"use": "command", "run": ["python3", "-Sc", source, *arguments], "tables": [table]}


def test_a_program_gets_what_the_last_one_wrote_and_so_does_the_reader(bench):
    steps = {"guess": step(WRITE, table="guesses.csv"), "judge": step(COPY, "$guess.guesses", table="copy.csv")}
    phases = {
        "each": {"for_each": {"arm": ["none", 0.5]}, "steps": steps},
        "both": {"needs": ["each"], "steps": {"judge": step(COPY, "$each/guess.guesses", table="copy.csv")}},
    }
    whole = {"id": "p", "title": "A test", "kind": "exploratory", "phases": phases}
    bench.lab.register(bench.write("p.json", whole))
    assert bench.lab.run("p").state == "done"
    stored = {
        table["sha256"]
        for entry in bench.lab.journal.ledger.entries()
        for table in entry.body.get("output", {}).get("tables", {}).values()
    }
    assert len(stored) == 2
    assert sha256(WRITTEN.encode()).hexdigest() in stored
    header, *rows = WRITTEN.replace("=", "'=").splitlines()
    expected = [f"{header},arm", *(f"{row},{arm}" for arm in ("none", 0.5) for row in rows)]
    for table in ("each.judge.copy", "both.judge.copy"):
        assert bench.cli("results", "p", table, "--format", "csv").stdout.splitlines() == expected
    shown = json.loads(bench.cli("results", "p", "each.guess.guesses", "--json").stdout)
    assert [row["guess"] for row in shown[:4]] == ["1", None, "3.10", "3.1"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_no_escapes_and_a_file_gets_the_values():
    frame = pd.DataFrame({"\x9bname": ["\x1b]0;title\x07"]})
    print_csv(frame, terminal := Terminal())
    print_csv(frame, file := io.StringIO())
    assert (terminal.getvalue(), file.getvalue()) == ("\\x9bname\n\\x1b]0;title\\x07\n", "\x9bname\n\x1b]0;title\x07\n")


def test_rows_that_an_earlier_release_hashed_otherwise_are_still_seen(tmp_path):
    (tmp_path / "a.csv").write_text("item,prompt\n1,cot\n2,cot\n3,plain\n4,plain\n")
    (tmp_path / "a.csv.gz").write_bytes(zipped := gzip.compress(b"id,x\na,1\nb,2\nc,3\n"))
    old = [sha256(content).hexdigest() for content in (b"cot", zipped)]
    lists = RowLists(blobs := Blobs(tmp_path / "blobs"))
    recorded = lists.whole_hashes(blobs.put_bytes("".join(f"{row}\n" for row in old).encode()))
    assert lists.whole_hashes(*blobs.put_all(encode_codes(of_hashes(old))[1].values())) == []
    (scratch := tmp_path / "scratch").mkdir()
    pinner = Pinner(tmp_path, scratch, (), None, lambda hashes: hashes.intersection(recorded))
    assert pinner.pin("a", Input(data="a.csv"))[0].rows.count == 3
    assert pinner.pin("b", Input(data="a.csv.gz", rows=(1, 3)))[0].rows == encode_codes(of_hashes(old[1:]))[0]


def test_check_says_what_a_program_must_know_of_its_data(bench):
    (bench.folder / "points.csv").write_bytes("Résultats\nid,x\né,1\nb,2\n".encode("cp1252"))
    bench.write("src/cases.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n")
    inputs = {"points": {"data": "points.csv"}, "src": {"code": "src"}}
    advice = " ".join(bench.lab.check(bench.protocol("p", inputs=inputs)).advice)
    for remark in ('encoding="cp1252"', "header of points.csv is on line 2", "cases.csv is only a Git LFS pointer"):
        assert remark in advice
