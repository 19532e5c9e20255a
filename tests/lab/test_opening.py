"""Opening a lab: its settings, and who is acting."""

import pytest

from lab import BadInput, Lab


@pytest.mark.parametrize(
    ("text", "place", "fix"),
    [
        ("worker = 2", "worker:", "Did you mean `workers`?"),
        ("[queue]\ncore = 2", "queue.core:", "Did you mean `cores`?"),
        ("[prices]\ncpu = 'cheap'", "prices.cpu:", "Correct that value."),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(bench, text, place, fix):
    (bench.lab.root / "lab.toml").write_text(text)
    with pytest.raises(BadInput, match=place) as caught:
        bench.lab.paths.settings()
    assert caught.value.fix == fix


def test_an_account_without_a_name_is_asked_for_one(bench, monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="LAB_ACTOR"):
        patch.setattr("os.getuid", lambda: 2**31 - 7)
        Lab(bench.lab.root)
