"""What a program can reach, and what it can leave, in a lab that is not served."""

import os
import socket
from dataclasses import replace

import psutil
import pytest

from tests.sandbox.programs import Programs

WORKS = """
def works(act):
    try: act()
    except OSError: return False
    return True
"""


@pytest.mark.parametrize("lab_is_in_the_software", [False, True])
def test_it_reads_nothing_of_the_lab_or_of_another_step(bench, tmp_path, lab_is_in_the_software):
    programs = Programs(paths := bench.lab.paths)
    planted = [paths.root / "holdouts/a/labels", paths.blobs / "a", paths.run_scratch("a") / "b/work/guesses.csv"]
    for path in planted:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("secret")
    keys = [path for path in tmp_path.parent.glob("account*/data/**/*") if path.is_file()]
    files = [*planted, paths.ledger / "HEAD", paths.root / "lab.toml", *keys]
    (shown := tmp_path / "library").write_text("shown")
    if lab_is_in_the_software:
        programs.sandbox = replace(programs.sandbox, software=(*programs.sandbox.software, tmp_path))
    found = programs.run(f"{WORKS}print(*(name for name in sys.argv[1:] if works(lambda: open(name))))", shown, *files)
    assert keys and found.split() == [str(shown)] * lab_is_in_the_software


def test_it_has_no_network(programs):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0lab-test-{os.getpid()}")
        abstract.listen()
        source = f"""{WORKS}
print([name for _, name in socket.if_nameindex() if name != "lo" and name in open("/proc/net/route").read()])
print(works(lambda: socket.create_connection({server.getsockname()})))
print(works(lambda: socket.socket(socket.AF_UNIX).connect({abstract.getsockname()})))
print(works(lambda: socket.socket(socket.AF_VSOCK)))"""
        assert programs.run(source).split() == ["[]", "False", "False", "False"]


def test_it_leaves_no_file_memory_or_process_behind(programs):
    word = f"left-{os.getpid()}"
    places = f"places = [f'{{at}}/{word}' for at in ('/tmp', '/dev/shm', '/dev', '', {str(programs.paths.root)!r})]\n"
    segment = f"ctypes.CDLL(None).shmget({os.getpid()}, 1, int(sys.argv[2])) >= 0"
    leave = f"{places}for place in places: open(place, 'w')\nchildren(2, os.setsid); print({segment})"
    assert programs.run(leave, word, 0o1600) == "True"
    assert not [one for one in psutil.process_iter(["cmdline"]) if word in (one.info["cmdline"] or ())]
    look = f"{places}print(any(map(os.path.exists, places)), {segment})"
    assert programs.run(look, word, 0) == "False False"
    assert not (programs.paths.root / word).exists()


def test_it_can_change_nothing_that_the_machine_shares(programs):
    source = """
libc = ctypes.CDLL(None)
keyctl = {"x86_64": 250, "aarch64": 219}[os.uname().machine]
print(libc.syscall(keyctl, 0, -2, 1), libc.klogctl(10, None, 0), libc.unshare(0x10000000))
shared = ["/usr", sys.prefix, "/proc", *["/dev/null", "/dev/zero", "/dev/tty"] * (os.getuid() == 0)]
print([path for path in shared if not os.statvfs(path).f_flag & os.ST_RDONLY], open("/dev/null", "w").write("x"))"""
    assert programs.run(source).splitlines() == ["-1 -1 -1", "[] 1"]
