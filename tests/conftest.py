import gc
import os
import signal
import sys
from pathlib import Path

import pytest

from lab import Lab
from tests.lab.bench import Bench

if os.environ.get("PYTEST_XDIST_WORKER"):  # Threads that wait for a core which another test holds would spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell starts a background job with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# They hold the longest tests, and one that started last would leave the other cores idle.
LONGEST = ("test_project.py", "test_lens_protocols.py", "test_study.py")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now lives to the end. Left to the collector, it would be searched at each change of model."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST)


@pytest.fixture(autouse=True)
def _own_account(tmp_path_factory, monkeypatch):
    """Keys and remembered heads go to a scratch folder, and `python3` is this interpreter."""
    account = tmp_path_factory.mktemp("account")
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(account / kind.lower()))
    for name in ("LAB_DIR", "LAB_ACTOR", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def bench(tmp_path):
    with Lab.init(tmp_path / "lab") as lab:
        yield Bench(lab, tmp_path / "files")
