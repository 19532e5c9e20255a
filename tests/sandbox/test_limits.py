"""Each limit, against programs that take a small and fixed amount."""

import pytest

from instruments import InstrumentError, Interruption
from tests.ledger.small_disk import on_a_small_disk

SMALL = {"memory_gib": 0.1, "processes": 30, "disk_gib": 0.02, "files": 500}
WAIT = "\ntime.sleep(60)"
GREEDY = {
    "one process": ("memory_gib", "held = b'x' * (150 * MIB)" + WAIT),
    "several processes": ("memory_gib", "children(5, lambda: b'x' * (30 * MIB))" + WAIT),
    "a thread that outlives the first": (
        "memory_gib",
        "def work(): time.sleep(0.2); held = b'x' * (150 * MIB); time.sleep(60)\n"
        "threading.Thread(target=work).start(); ctypes.CDLL(None).pthread_exit(None)",
    ),
    "a shared mapping and /tmp": (
        "memory_gib",
        "write('/tmp/a', 60); held = mmap.mmap(-1, 60 * MIB)\nfor _ in range(60): held.write(bytes(MIB))" + WAIT,
    ),
    "every folder in memory": ("memory_gib", "for at in ('/tmp', '/dev/shm', '/dev', ''): write(f'{at}/a', 30)"),
    "small files in /tmp": ("memory_gib", "for n in range(25_000): open(f'/tmp/{n}', 'w').write('x')"),
    "a file in no folder": ("memory_gib", "held = write(os.memfd_create('a'), 150)" + WAIT),
    "processes": ("processes", "children(40, list)" + WAIT),
    "threads": ("processes", "for _ in range(40): threading.Thread(target=time.sleep, args=[60]).start()"),
    "one file": ("disk_gib", "write('a', 30)"),
    "a file, while it runs": ("disk_gib", "write('a', 30)" + WAIT),
    "files in locked folders": ("disk_gib", "for n in range(30): os.mkdir(f'{n}', 0o300); write(f'{n}/a', 1)"),
    "a deep file": ("disk_gib", "for _ in range(400): os.mkdir('a'); os.chdir('a')\nwrite('a', 30)"),
    "a file with holes": ("disk_gib", "open('a', 'w').truncate(30 * MIB)"),
    "a deleted file": ("disk_gib", "open('a', 'w'); n = os.open('a', 1); os.unlink('a'); held = write(n, 30)" + WAIT),
    "empty files": ("files", "for n in range(600): open(str(n), 'w')"),
}


@pytest.mark.parametrize(("setting", "source"), GREEDY.values(), ids=GREEDY)
def test_a_program_that_passes_a_limit_fails_and_is_told_which(programs, setting, source):
    with pytest.raises(InstrumentError, match=f"passed the sandbox's limit of {SMALL[setting]} ") as caught:
        programs.run(source, **SMALL)
    assert f"`{setting}` under [sandbox]" in caught.value.message
    assert not isinstance(caught.value, Interruption)


MODEST = {
    "reserved addresses": "held = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, prot=0)",
    "pages that workers share": "held = b'x' * (60 * MIB); children(8, list)",
    "a mapped file in /dev/shm": (
        "write('/dev/shm/a', 70); held = mmap.mmap(os.open('/dev/shm/a', os.O_RDWR), 0); held.find(b'x')"
    ),
    "a mapped file in no folder": (
        "file = write(os.memfd_create('a'), 70); held = mmap.mmap(file.fileno(), 0); held.find(b'x')"
    ),
    "starting other programs": (
        "import subprocess; held = b'x' * (70 * MIB)\nfor _ in range(100): subprocess.run('true')"
    ),
    "files that come and go": (
        "import shutil\nfor _ in range(100): os.makedirs('a/b/c'); write('a/b/c/d', 1); shutil.rmtree('a')"
    ),
    "a link to a large folder": "os.symlink('/usr', 'a')",
    "room that it sets aside": "os.posix_fallocate(os.open('b', os.O_RDWR | os.O_CREAT), 0, MIB)",
}


@pytest.mark.parametrize("source", MODEST.values(), ids=MODEST)
def test_a_program_within_its_limits_is_left_alone(programs, source):
    assert programs.run(f"{source}\ntime.sleep(0.5); print('done')", **SMALL) == "done"


def test_its_inputs_do_not_count(programs):
    given = {"large": bytes(30 << 20), **{str(number): b"" for number in range(600)}}
    assert programs.run("write('a', 10); print('done')", given=given, **SMALL) == "done"


def test_the_kernel_would_kill_the_program_before_the_lab(programs):
    source = (
        "try: open('/proc/self/oom_score_adj', 'w')\nexcept OSError: print(open('/proc/self/oom_score_adj').read())"
    )
    assert programs.run(source) == "1000"


def test_a_program_is_stopped_before_a_small_disk_is_full_and_that_is_not_its_fault(tmp_path):
    told = " ".join(on_a_small_disk(tmp_path, "40m", "tests.sandbox.programs"))
    assert told == "Interruption: The disk is nearly full, so the program was stopped."
