"""The `lab` command under kills, a full disk and other writers. For the tests and benchmarks/audit_kills.py.

As a program, given the folder of a small file system, it runs a lab there out of space.
"""

import multiprocessing
import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from lab import Lab
from tests.audit.support import bare_repository, cli, configure_witness
from tests.lab.bench import SCORE, Bench
from tests.ledger.stress import fill_disk

# Forked from a server that has done the imports, so that a kill lands in the work and not in Python's start.
_PROCESSES = multiprocessing.get_context("forkserver")
_PRELOADED = [
    "tests.audit.stress",
    "lab.cli.auditing",
    "lab.registration.submission",
    "lab.execution.runner",
    "git",
    "sqlite_utils",
]


def _command(environment, root, arguments, pipe):
    os.setpgrp()
    os.environ.update(environment)
    pipe.send("ready")
    pipe.recv()
    pipe.send(cli(root, *arguments, "--json"))


def start(root, *arguments):
    _PROCESSES.set_forkserver_preload(_PRELOADED)
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_command, args=(dict(os.environ), root, arguments, theirs))
    process.start()
    theirs.close()
    assert ours.recv() == "ready"
    return process, ours


def answer_of(process, pipe):
    """None if it died first."""
    process.join()
    with pipe, suppress(EOFError, ConnectionError):
        return pipe.recv()
    return None


def own_protocol(bench, number):
    return bench.protocol(f"p{number}", script=f"{SCORE}# {number}", rows=[number])


def check_nothing_lost(root, acknowledged):
    """Each is a command with its answer."""
    verified = cli(root, "verify", "--json")
    assert verified.status == 0, verified
    with Lab(root) as lab:
        log = lab.log()
        for name, answer in acknowledged:
            if name == "register":
                assert lab.status(answer["id"]).hash == answer["hash"]
            elif name == "run":
                assert lab.status(answer["id"]).as_json()["phases"] == answer["phases"]
            elif name == "key":
                assert {"public_key": answer["public_key"]} in [entry.body for entry in log]
            else:
                assert answer["witnessed"][0]["hash"] in [entry.body.get("hash") for entry in log]
    return verified.json


def kill_commands(bench, kills, seed):
    """Kills `register`, `run`, `witness` and `key rotate` at random moments, half the time with their children."""
    root, chance, acknowledged, killed, longest = bench.lab.root, random.Random(seed), [], 0, {}
    configure_witness(root, git=bare_repository(root.parent / "witness.git"))
    for number in range(100 * kills):
        waiting = [one.id for one in bench.lab.status().protocols if one.state in ("registered", "interrupted")]
        work = ["run", waiting[0]] if waiting else ["register", own_protocol(bench, number)]
        arguments = chance.choice([work] * 4 + [["witness"], ["key", "rotate"]])
        process, pipe = start(root, *arguments)
        pipe.send("go")
        began = time.monotonic()
        # The first of each kind is timed. Of the rest, about one in three gets to finish.
        if not pipe.poll(chance.uniform(0, 1.5 * longest[arguments[0]]) if arguments[0] in longest else None):
            with suppress(ProcessLookupError):
                chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        if answer := answer_of(process, pipe):
            assert not answer.status, answer
            acknowledged.append((arguments[0], answer.json))
            longest[arguments[0]] = time.monotonic() - began
        elif (killed := killed + 1) == kills:
            return acknowledged
    raise AssertionError("the commands always finished first")


def run_out_of_space(disk, scratch):
    """Frees more and more pages, so that the disk fills at each stage of registering and running."""
    os.environ.update(XDG_DATA_HOME=str(disk / "data"), XDG_STATE_HOME=str(disk / "state"))
    bench, filler, acknowledged, stopped = Bench(Lab.init(disk / "lab"), scratch), disk / "filler", [], 0
    bench.lab.status()
    for arguments in (["register", own_protocol(bench, 0)], ["run", "p0"]):
        for pages in (0, 1, 2, 4, 7, 10, 14, 19, 25, 40, 2000):
            fill_disk(filler, pages)
            answer = cli(bench.lab.root, *arguments, "--json")
            assert answer.status in (0, 1) and "Unexpected" not in answer.out, answer
            acknowledged += [(arguments[0], answer.json)] * (answer.status == 0)
            check_nothing_lost(bench.lab.root, acknowledged)
            if answer.status == 0:
                break
            stopped += 1
    print(bench.lab.status("p0").state, stopped)


if __name__ == "__main__":
    run_out_of_space(*map(Path, sys.argv[1:]))
