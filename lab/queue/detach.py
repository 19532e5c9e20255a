"""Forks, so that the run is nobody's child: a client that ends its server's whole tree of processes misses it."""

import os
import sys

if __name__ == "__main__":
    if pid := os.fork():
        print(pid, flush=True)
        os._exit(0)
    os.dup2(2, 1)

    from lab.queue.job_process import wait_and_run

    wait_and_run(*sys.argv[1:])
