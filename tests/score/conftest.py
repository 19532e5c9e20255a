import pytest

from tests.score.marking import Marking


@pytest.fixture
def marking(tmp_path):
    return Marking(tmp_path)
