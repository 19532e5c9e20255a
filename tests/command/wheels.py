"""Tiny wheels, and projects that depend on them, so that no test needs a package index."""

import os
import subprocess
import zipfile

from uv import find_uv_bin

PYPROJECT = """[project]
name = "my-project"
version = "0.3"
requires-python = ">=3.11"
dependencies = ["tiny==1.0"]
optional-dependencies = {gpu = ["fast"]}
scripts = {train = "my_project:main"}
[dependency-groups]
dev = ["tool"]
docs = ["pages"]
[build-system]
requires = []
build-backend = "absent"
"""
PACKAGE = """import json, sys
from importlib.metadata import version
import tiny
GAIN = 10
def main():
    assert version("my-project") == "0.3"
    json.dump({"accuracy": (GAIN + tiny.VERSION) / 100}, open("metrics.json", "w"))
"""
PROJECT = {
    "pyproject.toml": PYPROJECT,
    "src/my_project/__init__.py": PACKAGE,
    "train.py": "import my_project; my_project.main()",
}


def wheel(folder, name, version="1.0", files=None, needs=()):
    folder.mkdir(parents=True, exist_ok=True)
    info, requires = f"{name}-{version}.dist-info", "".join(f"Requires-Dist: {one}\n" for one in needs)
    contents = {
        f"{name}.py": f"VERSION = {version}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in (contents | (files or {})).items():
            archive.writestr(zipfile.ZipInfo(path), text)


def use_wheels(folder, monkeypatch):
    """Makes `folder`/wheels the user's only index, and `folder`/cache their cache."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    for name in ("tiny", "fast", "tool", "pages"):
        wheel(folder / "wheels", name)
    wheel(folder / "wheels", "tiny", "2.0")
    (folder / "settings.toml").write_text(f'no-index = true\noffline = true\nfind-links = ["{folder / "wheels"}"]\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(folder / "settings.toml"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder


def lock(project):
    subprocess.run([find_uv_bin(), "lock", "-q"], cwd=project, check=True)
