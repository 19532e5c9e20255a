"""The example project, with real Hydra and scikit-learn. It needs a package index."""

import re
import shutil
import subprocess

from lab import Lab
from tests.docs.pages import ROOT, blocks, page, shows


def edit(file, diff):
    text = file.read_text()
    for hunk in diff.split("...\n"):
        old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != drop) for drop in "+-")
        assert text.count(old) == 1, text
        text = text.replace(old, new)
    file.write_text(text)


def run(block, folder):
    for line, shown in (commands := re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)):
        ran = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)
        status = int(line.partition("# exits with ")[2] or 0)
        assert (ran.returncode, shows(shown, ran.stdout)) == (status, True), f"$ {line}\n{ran.stdout}{ran.stderr}"
    return commands


def test_a_real_project_gets_from_a_sweep_to_a_bundle_that_reproduces_without_it(tmp_path, monkeypatch):
    downloads = subprocess.check_output(["uv", "cache", "dir"], text=True).strip()
    variables = {"UV_CACHE_DIR": downloads, "XDG_CACHE_HOME": str(cache := tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        variables |= {f"GIT_{role}_NAME": "Bo", f"GIT_{role}_EMAIL": "bo@example.org"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    project = shutil.copytree(ROOT / "examples/digits", tmp_path / "study/digits")

    setting_up, *steps, reproducing = blocks(page("project.md"))
    subprocess.run(["sh", "-ec", setting_up.text], cwd=project, check=True, capture_output=True)
    commands = []
    for lead, language, text in steps:
        if language == "console":
            commands += run(text, project)
        else:
            file = project / re.search(r"`([\w./-]+)`:\s*\Z", lead)[1]
            edit(file, text) if language == "diff" else file.write_text(text)
    assert len(commands) <= 15
    with Lab(project.parent) as lab:
        kinds, claim = [entry.kind for entry in lab.log()], lab.status("kernel-helps")
    assert (kinds.count("reviewed"), kinds.count("refused"), claim.waived, claim.labels) == (1, 0, (), [])
    assert all({"prospective", "corrected"} <= {*statement.cells[0].labels} for statement in claim.statements)
    assert claim.statements[0].text.startswith("Over 5 seeds it adds 0.0")
    assert [failure.path for failure in claim.failures] == [
        f"confirm-kernel-1/{one}/main" for one in ("compare", "ablation")
    ]

    (elsewhere := tmp_path / "elsewhere").mkdir()
    shutil.move(project.parent / "bundle.zip", elsewhere)
    for folder in (project.parent, cache):
        shutil.rmtree(folder)
    assert run(reproducing.text, elsewhere)
    assert any(cache.rglob("site-packages/sklearn")), "the environment was built again"
