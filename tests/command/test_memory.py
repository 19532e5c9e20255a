"""Running out of memory is an interruption, and saying so is not."""

import sys

import pytest

from instruments import InstrumentError, Interruption, shortage
from instruments.command import Command
from lab import EnvironmentFailed
from lab.execution.worker import _answer
from tests.command.programs import run
from tests.lab.bench import SCORE, gated

TOO_MUCH = "bytearray(1 << 60)"


def outcome(source, tmp_path, launcher=()):
    with pytest.raises(InstrumentError) as caught:
        run(Command(run=[*launcher, sys.executable, "-c", source]), tmp_path)
    return type(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        TOO_MUCH,
        "import mmap; mmap.mmap(-1, 1 << 60)",
        "import torch; torch.empty(1 << 58)",
        f"try: {TOO_MUCH}\nexcept MemoryError as error: raise ValueError from error",
    ],
)
def test_memory_that_is_refused_interrupts(tmp_path, source):
    assert outcome(source, tmp_path, ["sh", "-c", '"$@" || exit 4', "-"]) is Interruption


@pytest.mark.parametrize(
    "source",
    [
        "print('MemoryError: CUDA out of memory. Killed'); exit(137)",
        "raise MemoryError",
        "raise RuntimeError('CUDA out of memory.')",
        "int('CUDA error: out of memory')",
        "import os; os.kill(os.getpid(), 9)",
        f"try: {TOO_MUCH}\nexcept MemoryError: 1 / 0",
    ],
)
def test_a_programs_word_for_it_does_not(tmp_path, source):
    assert outcome(source, tmp_path) is InstrumentError


@pytest.mark.parametrize(
    ("membership", "counter", "expected"),
    [
        ("0::/job", "job/memory.events", Interruption),
        ("4:memory:/job\n0::/", "memory/job/memory.oom_control", Interruption),
        ("0::/", "vmstat", Interruption),
        ("0::/job", "vmstat", InstrumentError),
    ],
)
def test_a_kill_interrupts_if_the_kernel_counted_one_here(tmp_path, monkeypatch, membership, counter, expected):
    for name in ("job/memory.events", "memory/job/memory.oom_control", "vmstat"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("oom_kill_disable 0\noom_kill 3\n")
    (tmp_path / "cgroup").write_text(membership)
    for name, path in (("_CGROUPS", tmp_path), ("_MEMBERSHIP", tmp_path / "cgroup"), ("_MACHINE", tmp_path / "vmstat")):
        monkeypatch.setattr(shortage, name, path)
    source = f"import os; os.write(os.open({str(tmp_path / counter)!r}, os.O_WRONLY), b'oom_kill 4\\n'); os.kill(0, 9)"
    assert outcome(source, tmp_path) is expected


def test_a_command_that_runs_out_of_memory_resumes_however_often(bench, monkeypatch):
    phases = {"test": gated(0.9)}
    phases["test"]["steps"]["score"]["run"].remove("-S")
    bench.register("greedy", phases, script=f"import os\nif 'SHORT' in os.environ: {TOO_MUCH}\n{SCORE}")
    monkeypatch.setenv("SHORT", "")
    for _ in range(3):
        with pytest.raises(EnvironmentFailed, match="ran out of memory"):
            bench.lab.run("greedy")
    monkeypatch.delenv("SHORT")
    bench.lab.run("greedy")
    claim = bench.claim("confirmed", "greedy/test")
    assert claim.state == "shipped"
    assert "3 times, 3 by a fault of the machine" in claim.statements[0].findings[0].facts["Attempts"]
    bench.lab.verify()


class Failing:
    def __init__(self, error):
        self.error = error

    def carry_out(self, *_):
        raise self.error


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (RuntimeError("[enforce fail at alloc_cpu.cpp:127] DefaultCPUAllocator: can't allocate memory"), "interrupted"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "interrupted"),
        (RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"), "interrupted"),
        (RuntimeError("CUDA error: out of memory"), "interrupted"),
        (MemoryError(), "interrupted"),
        (RuntimeError("CUDA error: device-side assert triggered"), "crashed"),
        (InstrumentError("CUDA error: out of memory"), "crashed"),
    ],
)
def test_a_worker_tells_a_shortage_from_a_crash(tmp_path, error, kind):
    assert _answer(Failing(error), tmp_path, None)[0] == kind
