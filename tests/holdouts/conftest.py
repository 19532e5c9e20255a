import pytest

from tests.holdouts.tickets import Tickets


@pytest.fixture
def tickets(bench):
    return Tickets(bench)
