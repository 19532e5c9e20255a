import os
import shutil
import sys
from pathlib import Path

import pytest

from lab import Lab
from tests.audit.support import log_in, write_history
from tests.lab.bench import Bench


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with pytest.MonkeyPatch.context() as patch:
        log_in(patch, folder / "account")
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        with Lab.init(folder / "lab") as lab:
            write_history(Bench(lab, folder / "files"))
            lab.bundle(folder / "bundle.zip")
    return folder.rename(folder.with_suffix(".moved"))  # Or each test's lab would be a copy, and refuse writes.


@pytest.fixture
def root(_original, _own_account, tmp_path, monkeypatch):
    """A copy of a lab with `write_history`, and of its owner's account."""
    shutil.copytree(_original, tmp_path, dirs_exist_ok=True, symlinks=True)
    log_in(monkeypatch, tmp_path / "account")
    Lab(tmp_path / "lab").status()
    return tmp_path / "lab"


@pytest.fixture
def bundle(_original):
    """Of that lab. Without `root`, the account is a stranger's."""
    return _original / "bundle.zip"
