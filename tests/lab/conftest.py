import pytest

from tests.lab.study import Study


@pytest.fixture
def study(bench):
    return Study(bench)
