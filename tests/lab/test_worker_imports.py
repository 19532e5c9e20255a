"""Every run starts a worker, so what it imports is paid for each time."""

import subprocess
import sys


def test_a_worker_that_runs_a_program_imports_neither_the_supervisor_nor_a_numerical_library():
    source = "import sys, lab.execution.worker, lab.execution.examine; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", source], text=True).split())
    assert "instruments.command" in loaded
    assert not loaded & {"ledger", "lab.advisor", "lab.store.paths", "lab.store.settings", "numpy"}
