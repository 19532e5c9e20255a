"""What earlier releases stored."""

import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
FORMAT_1 = Path(__file__).with_name("format-1")
STUDY = ROOT / "runs" / "study.zip"


def extracted(name, folder):
    with tarfile.open(FORMAT_1 / f"{name}.tar.xz") as stored:
        stored.extractall(folder, filter="data")
    return folder
