"""What `rev` and a built `environment` add to registering and running one step, on a project with real dependencies.

python -m benchmarks.environment_overhead hydra-core scikit-learn     (It needs a package index.)
"""

import argparse
import json
import os
import statistics
import subprocess
import sys

from uv import find_uv_bin

from benchmarks.common import scratch_account, timed
from lab import Lab

PROGRAM = """open("metrics.json", "w").write('{"score": 1}')"""
REPEATS = 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dependencies", nargs="+")
    dependencies = json.dumps(parser.parse_args().dependencies)
    with scratch_account() as folder, Lab.init(folder / "lab") as lab:
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        (project := folder / "project").mkdir()
        (project / "train.py").write_text(PROGRAM)
        about = f'[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {dependencies}\n'
        (project / "pyproject.toml").write_text(about)
        git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
        for line in ([find_uv_bin(), "lock"], [*git, "init"], [*git, "add", "-A"], [*git, "commit", "-m", "First"]):
            subprocess.run(line, cwd=project, check=True, capture_output=True)

        def attempt(name: str, built: bool) -> None:
            step = {"use": "command", "run": ["python" if built else sys.executable, "$code/train.py", name]}
            step |= {"metrics": ["score"]} | ({"environment": {"uv": "$code"}} if built else {})
            code = {"code": "project"} | ({"rev": "HEAD"} if built else {})
            whole = {"id": name, "title": "A try", "kind": "exploratory", "inputs": {"code": code}}
            (file := folder / "protocol.json").write_text(
                json.dumps(whole | {"phases": {"p": {"steps": {"it": step}}}})
            )
            lab.register(file)
            assert lab.run(name).state == "done"

        print(f"first run, with the build: {timed(attempt, 'first', True):.2f} s")
        times = [[timed(attempt, f"{built}-{n}", built) for built in (False, True)] for n in range(REPEATS)]
    plain, built = map(statistics.median, zip(*times, strict=True))
    print(f"median of {REPEATS}: {built:.2f} s with `rev` and `environment`, {plain:.2f} s with neither")


if __name__ == "__main__":
    main()
