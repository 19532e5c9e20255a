"""Erases secrets from what the programs of a run left on disk. A worker's parent starts it if the runner has died."""

import os
import sys
from pathlib import Path

from lab.store.secret_files import SecretFiles

JOB = "job-"  # Begins the name of each task's folder.
CHECKPOINTS = "checkpoints"


def erase_leftovers(scratch: Path, secrets: SecretFiles) -> None:
    for folder in (scratch / CHECKPOINTS, *scratch.glob(f"{JOB}*")):
        secrets.erase_under(folder)


if __name__ == "__main__":
    erase_leftovers(Path(sys.argv[1]), SecretFiles({name: os.environ[name] for name in sys.argv[2:]}))
