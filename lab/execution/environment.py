"""What a run records about the machine. No names, paths or environment variables."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from instruments.command.inside.probe import installed
from lab.execution.threads import cores
from lab.schema.plan import Plan


def describe(prices: Mapping[str, float]) -> dict[str, Any]:
    return {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "processor": _processor(),
        "cores": cores(),
        "memory_mib": memory_mib(),
        "gpus": gpus(),
        "packages": installed(sys.path)[0],
        "prices": dict(prices),
    }


def memory_mib() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 20


def devices_of(plan: Plan) -> set[str]:
    return {str(step.options.get("device", "cpu")) for _, cell in plan.cells() for step in cell.steps}


def wants_gpu(plan: Plan, available: int) -> bool:
    return any(device.startswith("cuda") or (device == "auto" and available) for device in devices_of(plan))


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor()


def gpus() -> list[str]:
    if shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.SubprocessError):
            query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
            return subprocess.run(query, capture_output=True, text=True, check=True, timeout=10).stdout.splitlines()
    return []
