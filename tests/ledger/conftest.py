import shutil

import pytest

from ledger import Ledger
from tests.ledger.support import Notes, add


def use_account(monkeypatch, home):
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))


@pytest.fixture(autouse=True)
def log_in(tmp_path, monkeypatch):
    """Starts on the account "owner"; call it with another name to change account."""
    use_account(monkeypatch, tmp_path / "owner")
    return lambda name: use_account(monkeypatch, tmp_path / name)


@pytest.fixture(scope="session")
def ledger_template(tmp_path_factory):
    root = tmp_path_factory.mktemp("ledger-template")
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_account(monkeypatch, root / "owner")
        with Ledger.create(root / "ledger", "tester") as ledger:
            for number in range(1, 6):
                add(ledger, f"note{number}", f"text {number}")
    return root.rename(root.with_suffix(".moved"))  # Or each test's ledger would be a copy, and refuse writes.


@pytest.fixture
def ledger(ledger_template, tmp_path):
    """Entries 0 to 5, with the owner's key, remembered head and a current index."""
    shutil.copytree(ledger_template, tmp_path, dirs_exist_ok=True)
    with Ledger(tmp_path / "ledger") as opened:
        opened.write(Notes(), lambda writer: None)
        yield opened
