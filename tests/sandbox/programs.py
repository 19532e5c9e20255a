"""Runs a bounded Python program in the real sandbox."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from instruments import InstrumentError
from lab.sandbox.bubblewrap import Sandbox
from lab.sandbox.limits import Limits, report_beside
from lab.store.paths import LabPaths

PRELUDE = """import ctypes, mmap, os, socket, sys, threading, time
MIB = 1 << 20
def write(name, mib):
    file = open(name, "wb", buffering=0)
    for _ in range(mib): file.write(bytes(MIB))
    return file
def children(count, work):
    for _ in range(count):
        if not os.fork():
            held = work(); time.sleep(60); os._exit(0)
"""


class Programs:
    def __init__(self, paths):
        self.paths = paths
        self.sandbox = Sandbox.required(paths)

    def run(self, source, *arguments, given=None, gpu=False, **limits):
        """What it printed. It raises as a step would."""
        scratch = Path(mkdtemp(dir=self.paths.runs))
        (own := scratch / "own").mkdir()
        for name, content in (given or {}).items():
            (own / name).write_bytes(content)
        sandbox = replace(self.sandbox, limits=Limits(**limits))
        program = [sys.executable, "-c", PRELUDE + source, *map(str, arguments)]
        line = sandbox.around(program, {}, own, writable=[own], gpu=gpu, report=report_beside(own))
        with sandbox.limits.enforced_under(scratch):
            done = subprocess.run(line, env={}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


if __name__ == "__main__":  # On a disk of 40 MiB.
    (paths := LabPaths(Path(sys.argv[1]))).create_layout()
    try:
        Programs(paths).run("write('a', 30); time.sleep(60)")
    except InstrumentError as error:
        print(f"{type(error).__name__}: {error}")
