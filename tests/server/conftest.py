import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import Lab
from lab.server.tokens import Tokens
from tests.server.clients import over_http, serving


@dataclass
class Served:
    lab: Lab
    url: str
    key: Path
    stack: ExitStack

    def token(self, name):
        return Tokens(self.lab.paths).issue(name)

    def agent(self, name, **options):
        return self.stack.enter_context(over_http(self.url, self.token(name), **options))

    def settings(self, text):
        (self.lab.root / "lab.toml").write_text(text)


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    """One for most tests, since it takes seconds to start. Each test has agents and protocols of its own."""
    folder = tmp_path_factory.mktemp("served")
    account = {f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("CONFIG", "DATA", "STATE")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with pytest.MonkeyPatch.context() as patch:
        for name, value in account.items():
            patch.setenv(name, value)
        with Lab.init(folder / "lab") as lab:
            Tokens(lab.paths).issue("first")
    with serving(lab.root, env={**os.environ, **account, "PATH": path, "A_SECRET": "of the server"}) as url:
        yield lab.root, url, account


@pytest.fixture
def served(_server, monkeypatch):
    root, url, account = _server
    for name, value in account.items():
        monkeypatch.setenv(name, value)
    with Lab(root) as lab, ExitStack() as stack:
        (root / "lab.toml").write_text("")
        yield Served(lab, url, next(Path(account["XDG_DATA_HOME"]).rglob("*.key")), stack)
