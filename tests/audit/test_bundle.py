import hashlib
import json
import os
import shutil
import stat
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lab import EnvironmentFailed, Lab
from lab.bundle import archive
from lab.bundle.contents import NAMESPACE, entry_name
from ledger.entry import FORMAT
from tests.audit.support import cli, entries_of, first, log_in, members_of, overwrite, zipped

STOCK_TOOLS = "sh dirname mktemp rm sed grep cut head tee sort tr comm sha256sum ssh-keygen"


def check_with_stock_tools(bundle, folder, *arguments):
    """With nothing else on PATH: no Python, and no git."""
    with zipfile.ZipFile(bundle) as file:
        file.extractall(folder / "un zipped")
    (folder / "bin").mkdir(exist_ok=True)
    for tool in STOCK_TOOLS.split():
        if not (folder / "bin" / tool).exists():
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
    line = ["sh", folder / "un zipped/check.sh", *arguments]
    return subprocess.run(line, env={"PATH": str(folder / "bin")}, capture_output=True, text=True)


def table_in(members):
    return next(name for name, data in members.items() if data.startswith(b"PAR1"))


def signed_again(root, members):
    """As the holder of the key could."""
    listed = (name for name in members if not name.startswith(("ledger/", "SHA256SUMS")))
    sums = "".join(f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in listed).encode()
    ledger = Lab(root).journal.ledger
    return members | {"SHA256SUMS": sums, "SHA256SUMS.sig": ledger.sign(NAMESPACE, sums, ledger.public_key)}


def test_a_bundle_verifies_on_another_account_with_no_lab(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log_in(monkeypatch, tmp_path / "stranger")
    found = cli(None, "verify", bundle, "--json").json
    assert (found["protocols"], found["verdicts"], found["left_out"]) == (3, 2, {})
    assert cli(None, "verify", bundle, "--head", found["head"]).status == 0
    assert cli(None, "verify", bundle, "--head", "0" * 64).status == 5
    assert list(tmp_path.iterdir()) == []


def test_an_older_bundle_still_verifies_for_its_authors(root, bundle):
    cli(root, "key", "rotate")
    assert (cli(root, "verify", bundle).status, cli(root, "verify").status) == (0, 0)


def test_stock_tools_alone_check_a_bundle_across_a_change_of_key(root, tmp_path):
    earlier = cli(root, "verify", "--json").json["head"]
    cli(root, "key", "rotate")
    made = cli(root, "bundle", "-o", tmp_path / "new.zip", "--no-logs", "--json").json
    done = check_with_stock_tools(made["path"], tmp_path, earlier[:12])
    assert done.stdout == f"OK: {made['entries']} entries, 1 files declared as left out, head {made['head']}\n", done
    assert check_with_stock_tools(made["path"], tmp_path, "0" * 12).returncode == 5


def test_stock_tools_take_a_head_in_either_case_and_refuse_one_too_short_to_prove_anything(bundle, tmp_path):
    head = json.loads(members_of(bundle)["bundle.json"])["head"]
    given = (head.upper(), head[:1], "")
    assert [check_with_stock_tools(bundle, tmp_path, one).returncode for one in given] == [0, 2, 2]


def test_a_bundle_is_an_ro_crate_that_describes_every_file(bundle):
    from rocrate.rocrate import ROCrate

    crate, members = ROCrate(bundle), members_of(bundle)
    assert all(crate.root_dataset.get(name) for name in ("name", "description", "datePublished", "license"))
    described = {part.id: part for part in crate.root_dataset["hasPart"]}
    assert {"ledger/" if name.startswith("ledger/") else name for name in members} == {*described, crate.metadata.id}
    assert described[table_in(members)]["sha256"] == hashlib.sha256(members[table_in(members)]).hexdigest()


def test_a_bundle_opens_as_a_lab_that_reads_the_same_and_takes_no_writes(root, bundle):
    members = members_of(bundle)
    with Lab.from_bundle(bundle) as copy, Lab(root) as lab:
        assert copy.status(everything=True) == lab.status(everything=True)
        assert copy.results("good", "test.score.scores").equals(lab.results("good", "test.score.scores"))
        assert members["report.html"].decode() == copy.report()
        assert hashlib.sha256(members["protocols/2-good.json"]).hexdigest() == lab.status("good").hash
        with pytest.raises(EnvironmentFailed):
            copy.withdraw("good")
    assert not copy.root.exists()


def test_a_bundle_that_was_unzipped_and_zipped_again_verifies(bundle, tmp_path):
    members = {f"my bundle/{name}": data for name, data in members_of(bundle).items()}
    again = zipped(tmp_path / "again.zip", {"my bundle/": "", "__MACOSX/._x": "", "my bundle/.DS_Store": "", **members})
    assert cli(None, "verify", again).status == 0


def test_only_an_earlier_bundle_of_the_same_lab_is_replaced(root, tmp_path):
    assert cli(root, "bundle", "-o", tmp_path / "bundle.zip").status == 0
    with Lab.init(tmp_path / "other") as other:
        theirs = Path(other.bundle(tmp_path / "theirs.zip").path)
    assert cli(None, "verify", theirs).status == 0
    for taken in (theirs, root / "lab.toml", root):
        before = taken.stat()
        assert (cli(root, "bundle", "-o", taken).status, taken.stat().st_mtime_ns) == (2, before.st_mtime_ns)


def test_a_lab_that_does_not_verify_is_not_bundled(root, tmp_path):
    overwrite(Lab(root).blobs.path(first(entries_of(root), "run_started")["body"]["environment"]), b"{}")
    assert cli(root, "bundle", "-o", tmp_path / "new.zip").status == 5
    assert not (tmp_path / "new.zip").exists()


def edit_an_entry(root, members):
    members[entry_name(3)] = members[entry_name(3)].replace(b"good", b"fine")


def drop_an_entry(root, members):
    del members[entry_name(3)]


def cut_the_tail_and_the_manifest(root, members):
    manifest = json.loads(members["bundle.json"])
    del members[entry_name(last := manifest["entries"] - 1)], members[f"{entry_name(last)}.sig"]
    manifest.update(entries=last, head=hashlib.sha256(members[entry_name(last - 1)]).hexdigest())
    members["bundle.json"] = json.dumps(manifest, indent=1)


def swap_a_table(root, members):
    members[table_in(members)] = b"PAR1"


def drop_a_table(root, members):
    del members[table_in(members)]


def polish_the_report(root, members):
    members["report.html"] = members["report.html"].replace(b"failed", b"passed")


def swap_a_table_with_the_key(root, members):
    members.update(signed_again(root, members | {table_in(members): b"PAR1"}))


def drop_a_table_with_the_key(root, members):
    del members[table_in(members)]
    members.update(signed_again(root, members))


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (edit_an_entry, "Entry 3 does not match its signature"),
        (drop_an_entry, "Entry 3 of"),
        (cut_the_tail_and_the_manifest, "bundle.json was altered"),
        (swap_a_table, "was altered"),
        (drop_a_table, "lacks files/"),
        (polish_the_report, "report.html was altered"),
        (swap_a_table_with_the_key, "was altered"),
        (drop_a_table_with_the_key, "is missing"),
    ],
)
def test_both_checkers_catch_a_changed_bundle(root, bundle, tmp_path, tamper, cause):
    tamper(root, members := members_of(bundle))
    answer = cli(None, "verify", changed := zipped(tmp_path / "changed.zip", members), "--json")
    assert answer.status == 5 and cause in answer.error["message"]
    done = check_with_stock_tools(changed, tmp_path)
    assert (done.returncode, done.stdout, done.stderr[:7]) == (5, "", "FAILED:")


def test_nothing_can_be_slipped_into_a_bundle(bundle, tmp_path):
    changed = zipped(tmp_path / "changed.zip", members_of(bundle) | {"results.md": "All passed."})
    assert "did not sign" in cli(None, "verify", changed, "--json").error["message"]


def test_what_the_rules_need_cannot_be_declared_left_out(root, bundle, tmp_path):
    members, rows = members_of(bundle), next(iter(first(entries_of(root), "registered")["body"]["overlaps"]))
    manifest = json.loads(members["bundle.json"]) | {"left_out": {rows: {"what": "rows", "why": "private"}}}
    changed = zipped(
        tmp_path / "changed.zip", signed_again(root, members | {"bundle.json": json.dumps(manifest).encode()})
    )
    assert "cannot be checked" in cli(None, "verify", changed, "--json").error["message"]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_altered_byte_of_any_entry_is_caught(bundle, tmp_path, data):
    members = {name: content for name, content in members_of(bundle).items() if name != "report.html"}
    name = data.draw(st.sampled_from([name for name in members if name.startswith("ledger/")]))
    altered = bytearray(members[name])
    altered[data.draw(st.integers(0, len(altered) - 1))] ^= data.draw(st.integers(1, 255))
    answer = cli(None, "verify", zipped(tmp_path / "changed.zip", members | {name: bytes(altered)}), "--json")
    assert (answer.status, answer.error["entry"]) == (5, int(Path(name).name[:8]))


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 6000), st.integers(1, 255))
def test_damage_to_the_zips_own_listing_is_refused_or_harmless(bundle, tmp_path, from_end, flip):
    damaged = bytearray(bundle.read_bytes())
    damaged[-from_end] ^= flip
    (tmp_path / "damaged.zip").write_bytes(damaged)
    answer = cli(None, "verify", tmp_path / "damaged.zip", "--json")
    assert answer.status in (2, 5) or answer.json["head"] == json.loads(members_of(bundle)["bundle.json"])["head"]


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (lambda outside: {"../../outside": "x"}, "leads out"),
        (lambda outside: {str(outside): "x"}, "leads out"),
        (lambda outside: {"..\\outside": "x"}, "leads out"),
        (lambda outside: {link("files/link"): str(outside)}, "is a link"),
        (lambda outside: {zipfile.ZipInfo("check.sh"): "x"}, "twice"),
        (lambda outside: {"bundle.json": "[" * 100_000}, "malformed"),
        (lambda outside: {"bundle.json": '{"format": 1}'}, "malformed"),
    ],
)
def test_a_malformed_bundle_is_refused_and_writes_nothing(bundle, tmp_path, monkeypatch, extra, cause):
    odd = zipped(tmp_path / "odd.zip", members_of(bundle) | extra(tmp_path / "outside"))
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    answer = cli(None, "verify", odd, "--json")
    assert answer.status == 2 and cause in answer.error["message"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["odd.zip", "scratch"]


def test_what_is_no_bundle_is_refused(bundle, tmp_path):
    (tmp_path / "half.zip").write_bytes(bundle.read_bytes()[:5000])
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "half.zip", tmp_path / "pipe", tmp_path / "absent", zipped(tmp_path / "o.zip", {"a": "b"})):
        assert cli(None, "verify", path).status == 2
    later = zipped(tmp_path / "later.zip", {"bundle.json": f'{{"format": {FORMAT + 1}}}'})
    assert "Upgrade" in cli(None, "verify", later, "--json").error["fix"]


def test_an_oversized_bundle_is_refused_before_it_is_unpacked(bundle, tmp_path, monkeypatch):
    bomb = zipped(tmp_path / "bomb.zip", {"bundle.json": bytes(128 << 20)})
    assert "The limits are" in cli(None, "verify", bomb, "--json").error["message"]
    for limit, value in (("MAX_MEMBERS", 5), ("MAX_MEMBERS", 50), ("MAX_BYTES", 1000), ("MAX_READ_BYTES", 1000)):
        with monkeypatch.context() as patch:
            patch.setattr(archive, limit, value)
            answer = cli(None, "verify", bundle, "--json")
        assert answer.status == 2 and "limit" in answer.error["message"]
