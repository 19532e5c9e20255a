import pytest

from lab.store.paths import LabPaths
from tests.sandbox.programs import Programs


@pytest.fixture
def programs(tmp_path):
    (paths := LabPaths(tmp_path)).create_layout()
    return Programs(paths)
