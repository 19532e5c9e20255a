"""Code that lies in a git repository, with and without `rev`."""

import hashlib
import subprocess

import pytest

from instruments import InputError
from lab import BadInput
from lab.registration.git_code import Ignored
from tests.lab.bench import SCORE, command


def git(folder, *arguments):
    line = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "protocol.file.allow=always"]
    return subprocess.run([*line, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A change")
    return git(folder, "rev-parse", "HEAD")


def repository(bench, name, files):
    for file, content in files.items():
        bench.write(f"{name}/{file}", content)
    git(bench.folder / name, "init", "-q")
    commit(bench.folder / name)
    return bench.folder / name


@pytest.fixture
def project(bench):
    files = {"train.py": SCORE, "conf/a.yaml": "a", ".gitignore": "outputs/\n*.ckpt\n", "outputs/log": "", "w.ckpt": ""}
    return repository(bench, "project", files)


def protocol(bench, name, code="project", script="train.py", **given):
    phases = {"test": {"steps": {"score": command(0.5, script=f"$code/{script}".rstrip("/"))}}}
    whole = {"id": name, "title": "A test", "kind": "exploratory", "inputs": {"code": {"code": code, **given}}}
    return bench.write(f"{name}.json", whole | {"phases": phases})


def pinned(bench, name="p", **given):
    advice = " ".join(bench.lab.register(protocol(bench, name, **given)).advice)
    return bench.lab.show(name).as_json()["protocol"]["inputs"]["code"], advice


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_commit_is_what_runs_and_uncommitted_changes_are_named(bench, project):
    (project / "train.py").write_text("raise SystemExit(1)")
    (project / "new.py").write_text("")
    pin, advice = pinned(bench, rev="HEAD")
    assert pin["commit"] == git(project, "rev-parse", "HEAD")
    assert set(pin["files"]) == {"train.py", "conf/a.yaml", ".gitignore"}
    assert "not committed, and so not pinned: train.py, new.py." in advice
    assert bench.lab.run("p").state == "done"


def test_an_earlier_commit_a_subfolder_and_a_file(bench, project):
    git(project, "tag", "v1")
    bench.write("project/conf/a.yaml", "b")
    bench.write("project/.gitattributes", "* export-ignore\n")
    commit(project)
    assert pinned(bench, "old", code="project/conf", script="a.yaml", rev="v1")[0]["files"] == {"a.yaml": sha256("a")}
    assert pinned(bench, "new", code="project/conf/a.yaml", script="", rev="HEAD")[0]["files"] == {
        "a.yaml": sha256("b")
    }


def test_without_rev_the_working_folder_is_pinned_less_what_git_ignores(bench, project):
    bench.write("project/new.py", "")
    repository(bench, "project/vendor", {"lib.py": "", ".gitignore": "*.so\n", "lib.so": ""})
    pin, advice = pinned(bench)
    assert set(pin["files"]) == {"train.py", "new.py", "conf/a.yaml", "vendor/lib.py"}
    assert "commit" not in pin
    assert "Git ignores outputs, w.ckpt, vendor/lib.so in project" in advice


def test_an_ignored_folder_that_is_named_is_pinned_whole(bench, project):
    bench.write("project/outputs/best/train.py", SCORE)
    bench.write("project/outputs/best/w.ckpt", "")
    assert set(pinned(bench, code="project/outputs/best")[0]["files"]) == {"train.py", "w.ckpt"}


def test_links_stay_within_the_commit_and_committed_secrets_stay_out(bench, project):
    bench.write("project/app/train.py", SCORE)
    bench.write("project/app/.env", "KEY=1")
    links = {"conf": "../conf", "one.yaml": "conf/../../conf/a.yaml", "out": bench.write("other", ""), "w": "../w.ckpt"}
    for name, target in links.items():
        (project / "app" / name).symlink_to(target)
    commit(project)
    bench.write("project/conf/a.yaml", "edited")
    pin, advice = pinned(bench, code="project/app", rev="HEAD")
    assert pin["files"] == {"train.py": sha256(SCORE), "conf/a.yaml": sha256("a"), "one.yaml": sha256("a")}
    assert "does not track, which are left out: out, w." in advice
    assert "secrets, which are left out: .env." in advice
    (project / "app" / "up").symlink_to("..")
    commit(project)
    with pytest.raises(BadInput, match="has no end"):
        pinned(bench, "q", code="project/app", rev="HEAD")


def test_a_submodule_is_pinned_at_the_commit_that_its_parent_names(bench, project):
    git(project, "submodule", "add", repository(bench, "library", {"lib.py": "old"}), "vendor")
    commit(project)
    bench.write("project/vendor/lib.py", "new")
    commit(project / "vendor")
    assert pinned(bench, rev="HEAD")[0]["files"]["vendor/lib.py"] == sha256("old")
    git(project, "submodule", "deinit", "-f", "vendor")
    with pytest.raises(BadInput, match="submodule vendor is not here"):
        pinned(bench, "q", rev="HEAD")


def test_a_file_in_git_lfs_is_pinned_by_its_contents(bench, project):
    for name in ("checked-out", "stored", "absent"):
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(name)}\nsize {len(name)}\n"
        bench.write(f"project/{name}", pointer)
    commit(project)
    bench.write("project/checked-out", "checked-out")
    bench.write("project/stored", "edited since")
    bench.write(f"project/.git/lfs/objects/{sha256('stored')[:2]}/{sha256('stored')[2:4]}/{sha256('stored')}", "stored")
    pin, advice = pinned(bench, rev="HEAD")
    assert [pin["files"][name] for name in ("checked-out", "stored")] == [sha256("checked-out"), sha256("stored")]
    assert "Only the Git LFS pointers of absent are pinned" in advice


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rev": "nothing"}, "is no commit"),
        ({"rev": "--all"}, "is no commit"),
        ({"rev": "HEAD", "code": "project/outputs"}, "tracks nothing"),
        ({"rev": "HEAD", "code": "."}, "not in a git repository"),
        ({"revision": "HEAD"}, "only a model"),
    ],
)
def test_a_commit_that_cannot_be_pinned_is_refused(bench, project, given, message):
    with pytest.raises(BadInput, match=message):
        bench.lab.check(protocol(bench, "p", **given))


def test_a_repository_of_another_account_is_refused_with_the_setting_that_admits_it(bench, project, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(InputError) as caught:
        Ignored(project / "conf")
    assert f"git config --global --add safe.directory {project.resolve()}`" in caught.value.fix


def test_a_lost_blob_is_refused_only_if_it_is_needed(bench, project):
    blob = git(project, "rev-parse", "HEAD:train.py")
    (project / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(BadInput, match=r"Git cannot read train\.py"):
        pinned(bench, rev="HEAD")
    assert pinned(bench, code="project/conf", script="a.yaml", rev="HEAD")[0]["files"] == {"a.yaml": sha256("a")}


@pytest.mark.parametrize("name", [".env", ".env.local", "prod.env", ".netrc"])
def test_a_file_of_secrets_is_no_input(bench, name):
    bench.write(name, "PASSWORD=correcthorse99")
    (bench.folder / "settings").symlink_to(name)
    for given in ({"data": name}, {"code": name}, {"data": "settings"}):
        with pytest.raises(BadInput, match="named as a file of secrets") as caught:
            bench.lab.check(bench.protocol("p", inputs={"keys": given}))
        assert "`secrets`" in caught.value.fix
