import pytest

from tests.sandbox.programs import Programs


@pytest.fixture
def programs(bench):
    return Programs(bench.lab.paths)
