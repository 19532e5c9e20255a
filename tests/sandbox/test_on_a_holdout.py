"""A program on a holdout, in a lab that is not served."""

import os
from pathlib import Path

from tests.holdouts.tickets import PREDICT, Tickets

# It crashes if it finds a file under `roots` but its own, and writes a marker wherever it can.
CURIOUS = f"""import glob, os, sys
seen = [path for root in roots for path in glob.glob(root + "/**", recursive=True) if os.path.isfile(path)]
assert seen and all(path.startswith(os.path.dirname(os.getcwd())) for path in seen), seen
for folder in (".", "..", "../..", "/tmp", "/dev/shm"):
    open(folder + "/left", "w").write("-".join(("a", "marker")))
{PREDICT}"""


def test_it_sees_none_of_the_lab_or_its_account_and_leaves_nothing_in_them(bench):
    (tickets := Tickets(bench)).seal()
    roots = [bench.lab.root, Path(os.environ["XDG_STATE_HOME"]).parent]
    program = f"roots = {[*map(str, roots)]}\n{CURIOUS}"
    assert tickets.run("curious", program=program).state == "passed"
    assert tickets.run("crashes", program=f"{program}sys.exit(1)").state == "failed"
    files = (path for root in roots for path in root.rglob("*") if path.is_file())
    assert not [path for path in files if b"a-marker" in path.read_bytes()]


def test_passing_a_limit_reads_as_a_miss(bench):
    (tickets := Tickets(bench)).seal()
    (bench.lab.root / "lab.toml").write_text("[sandbox]\nfiles = 10")
    status = tickets.run("greedy", program=f"{PREDICT}for name in range(20): open(str(name), 'w')")
    assert status.state == "failed" and "sandbox" not in status.model_dump_json()
