"""What an entry holds about shared rows, and what a selection of a file adds to the store."""

import json
import random

import pytest

from lab import Lab, VerificationFailed
from lab.advisor import RULES_VERSION
from lab.registration import overlaps
from ledger import canonical
from tests.audit.support import entries_of, forge, members_of, overwrite
from tests.lab.bench import SCORE, command, gated, refused, until

COPY = "import shutil, sys; shutil.copyfile(sys.argv[1], 'copy')"


@pytest.mark.parametrize("seed", range(60))
def test_regions_are_exact_while_few_and_otherwise_never_understate_what_was_seen(seed):
    chance = random.Random(seed)
    sets = {
        f"s{n:02}": set(chance.sample(range(200), chance.choice([1, 20, 150]))) for n in range(chance.randint(2, 30))
    }
    *registered, training, mine = sets
    own, rows = [mine, training], sets[mine]
    groups = overlaps.overlaps(mine, own, registered, registered, sets.__getitem__, RULES_VERSION)
    known = (*registered, *sorted(own))
    named = [({*one.sets, *(s for start, stop in one.numbered for s in known[start:stop])}, one.rows) for one in groups]

    def counted(some):
        return sum(count for holders, count in named if holders & set(some))

    def held(some):
        return len(rows & set().union(*map(sets.get, some)))

    assert sum(len(one.sets) for one in groups) <= overlaps.MOST_NAMED
    for some in (own, [training], registered):
        assert counted(some) == held(some)
    for some in (chance.sample(registered, chance.randint(0, len(registered))) for _ in range(20)):
        assert bool(counted(some)) == bool(held(some))
        assert counted(some) >= held(some) if any(one.numbered for one in groups) else counted(some) == held(some)


def test_entries_stay_small_over_many_random_splits_and_the_rules_still_bind(bench):
    chance, last = random.Random(0), None
    for number in range(30):
        last = chance.sample(range(2000), 1600)
        bench.register(
            f"p{number}", {"look": {"steps": {"score": command(1, "$points")}}}, rows=last, kind="exploratory"
        )
    sizes = [len(canonical(entry.body["overlaps"])) for entry in bench.lab.log()[1:]]
    assert max(sizes) < 10_000 and sizes[-1] < 300

    bench.lab.run("p29")
    bench.run("first", score=0.5, rows=[*last[:5], *range(5000, 5015)])
    assert bench.cell("first").reused.share == 0.25
    with refused("no-retry"):
        bench.register("twin", score=0.5, rows=chance.sample(range(2000), 1600) + last[:1])
    assert bench.lab.verify().protocols == 31

    entries = entries_of(bench.lab.root)
    [groups] = entries[30]["body"]["overlaps"].values()
    groups[-1]["numbered"] = [[0, 28]]
    forge(bench.lab.root, entries)
    with pytest.raises(VerificationFailed, match="misstates which of its rows"):
        Lab(bench.lab.root).verify()


def stored_bytes(lab):
    return sum(file.stat().st_size for file in lab.paths.blobs.rglob("*") if file.is_file())


def test_selections_of_a_file_share_what_is_stored_and_come_back_byte_for_byte(bench, tmp_path):
    lines = [f"r{row},{row * 7919 % 10007 / 13:.4f},{'x' * 30}\r\n" for row in range(100_000)]
    (bench.folder / "big.csv").write_bytes("".join(["id,x,pad\r\n", *lines]).encode())
    copying = {
        "test": {"steps": {"copy": {"use": "command", "run": ["python3", "$script", "$big"], "files": ["copy"]}}}
    }
    grown = []
    for name, rows in (("most", [10, 90_000]), ("some", [20_011, 77_777])):
        before, given = stored_bytes(bench.lab), {"big": {"data": "big.csv", "rows": rows}}
        bench.register(name, copying, script=COPY, rows=None, inputs=given, kind="exploratory")
        grown.append(stored_bytes(bench.lab) - before)
    assert grown[0] > 4_000_000 and grown[1] < 800_000
    overlaps = bench.lab.log("some")[0].body["overlaps"]
    assert {group["rows"] for groups in overlaps.values() for group in groups} == {77_777 - 20_011}

    bench.lab.run("some")
    [copied] = bench.lab.log("some")[-3].body["output"]["files"]["copy"]["files"].values()
    assert bench.lab.blobs.read(copied).decode() == "".join(["id,x,pad\r\n", *lines[20_011:77_777]])
    published = b"".join(members_of(bench.lab.bundle(tmp_path / "bundle.zip").path).values())
    assert b"r89999," in published and b"r90000," not in published and b"\nr9," not in published
    with Lab.from_bundle(tmp_path / "bundle.zip") as copy:
        assert copy.reproduce("some", full=True, run_code=True).agrees

    listing = bench.lab.show("some").protocol["inputs"]["big"]["listing"]
    overwrite(bench.lab.blobs.path(json.loads(bench.lab.blobs.read(listing))["big.csv"][2]), b"r0,0,x\r\n")
    with pytest.raises(VerificationFailed, match="was altered"):
        bench.lab.verify()


def test_no_entry_names_the_files_of_a_data_folder_even_inside_a_folder_of_code(bench, tmp_path):
    bench.write("study/scans/Jane_Doe.png", "a private scan")
    bench.write(
        "study/score.py",
        f"{SCORE}import os; name = 'gnp.eoD_enaJ'[::-1]\n"
        "assert os.listdir(sys.argv[2]) == os.listdir(sys.path[0] + '/scans') == [name]",
    )
    phase = gated()
    phase["steps"]["score"] = command(0.9, "$scans", script="$code/score.py")
    inputs = {"code": {"code": "study"}, "scans": {"data": "study/scans"}}
    assert bench.run("first", {"test": phase}, rows=None, inputs=inputs).state == "passed"

    withheld = b"".join(members_of(bench.lab.bundle(tmp_path / "b.zip", no_data=True).path).values())
    assert b"Jane_Doe" not in withheld and b"a private scan" not in withheld
    with Lab.from_bundle(tmp_path / "b.zip") as copy:
        assert copy.status("first").state == "passed"
    with Lab.from_bundle(bench.lab.bundle(tmp_path / "b.zip").path) as copy:
        assert copy.reproduce("first", full=True, run_code=True).agrees


def test_a_file_of_code_that_is_also_declared_as_data_is_still_part_of_the_method(bench):
    bench.write("study/score.py", SCORE)
    phase = gated()
    phase["steps"]["score"] = command(0.5, "$points", script="$code/score.py")
    inputs = {"code": {"code": "study"}, "decoy": {"data": "study/helper.py"}}
    bench.write("study/helper.py", "BIAS = 0")
    bench.run("first", {"test": phase}, inputs=inputs)
    bench.write("study/helper.py", "BIAS = 1")
    replication = [{"protocol": "first", "as": "replication", "reason": "Again."}]
    with refused("disclose", "changes the method"):
        bench.register("again", {"test": phase}, rows=range(10, 20), inputs=inputs, after=replication)


def test_a_killed_registration_leaves_no_copy_of_the_data_outside_the_lab_or_for_long(bench, tmp_path, monkeypatch):
    (outside := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(outside))
    process = bench.start("register", bench.protocol("large", rows=range(400_000)))
    until(lambda: [*bench.lab.paths.runs.glob("temporary/*/points/large.csv")])
    process.kill()
    process.communicate()
    assert [*bench.lab.paths.runs.glob("temporary/*/points")] and not [*outside.iterdir()]
    bench.lab.check(bench.protocol("small"))
    assert not [*bench.lab.paths.runs.glob("temporary/*")]


def test_an_entry_about_one_cell_rewrites_a_bounded_part_of_the_index(bench, monkeypatch):
    phase = gated("$v", for_each={"v": [0.1 + n / 1e5 for n in range(450)]})
    bench.register("grid", {"test": phase}, rows=None)
    written, stop = [], bench.lab.journal._append

    def append(writer, state, event):
        put = writer._append
        writer._append = lambda kind, body, actor, records: written.append(records) or put(kind, body, actor, records)
        return stop(writer, state, event)

    monkeypatch.setattr(bench.lab.journal, "_append", append)
    status = bench.lab.run("grid")
    assert 0 < max(sum(map(len, records.values())) for records in written[:3]) < 8000
    assert Lab(bench.lab.root).status("grid") == status
    assert [cell.state for cell in status.phases["test"].cells.values()] == ["failed"] + ["cancelled"] * 449
