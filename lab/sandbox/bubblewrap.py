"""The bubblewrap sandbox: no network, no other processes, and no files but installed software and what is named."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from lab.sandbox.limits import Limits
from lab.schema.errors import EnvironmentFailed

if TYPE_CHECKING:  # Workers import this module, and have no need of a lab's settings.
    from lab.store.paths import LabPaths

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/etc/R")
# With a session of its own a program cannot signal the worker, whose death would earn it another attempt.
_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_INSTALL = "The lab's keeper must install bubblewrap, as with `sudo apt install bubblewrap`, on Linux."
_ALLOW_NAMESPACES = (
    "The lab's keeper must allow user namespaces: `sysctl user.max_user_namespaces` must be above 0, and a Docker "
    "container needs `--security-opt` with `seccomp=unconfined`, `apparmor=unconfined` and `systempaths=unconfined`."
)
_WARDEN = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from monitor.watching import main; main()"
_PASSED_ON = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: str | None
    software: tuple[Path, ...]
    secrets: tuple[Path, ...]  # Covered, should they lie inside the software.
    limits: Limits = field(default_factory=Limits)

    @classmethod
    def of(cls, paths: "LabPaths") -> "Sandbox | None":
        """A lab that has issued a token has one for every run, so that resuming an agent's by hand is safe too."""
        return cls.required(paths) if paths.served.exists() else None

    @classmethod
    def required(cls, paths: "LabPaths") -> "Sandbox":
        """Whether or not the lab is served. `refuse_unless_working` tells whether this machine can make it."""
        settings = paths.settings()
        software = [*map(Path, (*_SYSTEM, *_SYSTEM_SETTINGS, sys.base_prefix, sys.prefix)), *settings.serve.readable]
        account = (Path.home(), platformdirs.user_data_path(), platformdirs.user_state_path())
        secrets = (paths.root, paths.ledger, paths.runs, paths.served, paths.holdouts, *account)
        limits = Limits(**settings.sandbox.model_dump(exclude_none=True))
        return cls(shutil.which("bwrap"), tuple(software), secrets, limits)

    def refuse_unless_working(self) -> None:
        """Asked before a run, where a sandbox that cannot start would pass for a program that crashed."""
        trial = subprocess.run(self.around(["true"], {}, Path("/")), env={}, capture_output=True, text=True)
        if trial.returncode:
            why = trial.stderr.strip().rstrip(".")
            if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
                program = Path(self.bubblewrap or "").resolve()
                profile = f"abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}"
                raise _missing(
                    f"AppArmor restricts user namespaces here, as on Ubuntu 24.04 ({why})",
                    f"The lab's keeper must allow them to bubblewrap: `echo '{profile}' | sudo tee "
                    "/etc/apparmor.d/bwrap`, then `sudo apparmor_parser -r /etc/apparmor.d/bwrap`.",
                )
            raise _missing(why, _ALLOW_NAMESPACES)

    def around(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        *,
        writable: Iterable[Path] = (),
        readable: Iterable[Path] = (),
        software: Iterable[Path] = (),
        gpu: bool = False,
        report: Path | None = None,
    ) -> list[str]:
        """Start it with an empty environment: the monitor is outside, and would obey LD_PRELOAD."""
        if self.bubblewrap is None:
            raise _missing("`bwrap` is not installed", _INSTALL)
        variables = {**self._environment(), **environment}
        changeable = [*map(str, writable)]
        watched = {"limits": self.limits.for_the_monitor(), "writable": changeable, "gpu": gpu}
        return [
            *(sys.executable, "-ISc", _WARDEN, json.dumps({**watched, "report": report and str(report)})),
            self.bubblewrap,
            *_ISOLATION,
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
            *self._software_mounts(),
            *(_gpu_mounts() if gpu else ("--remount-ro", "/proc")),  # CUDA names its threads through /proc.
            *(word for path in (*readable, *software) for word in ("--ro-bind", str(path), str(path))),
            *(word for path in changeable for word in ("--bind", path, path)),
            *(word for name, value in variables.items() for word in ("--setenv", name, value)),
            *("--chdir", str(folder), "--", *arguments),
        ]

    def _environment(self) -> dict[str, str]:
        searched = [Path(sys.executable).parent, *map(Path, os.get_exec_path())]
        shown = dict.fromkeys(str(path) for path in searched if any(map(path.is_relative_to, self.software)))
        own = {"PATH": os.pathsep.join(shown), "HOME": "/tmp", "USER": "agent", "LANG": "C.UTF-8"}
        return {**own, "PYTHONUNBUFFERED": "1", **{name: os.environ[name] for name in _PASSED_ON if name in os.environ}}

    def _software_mounts(self) -> Iterator[str]:
        mounts = {path: ("--ro-bind", str(path)) for path in self.software if path.exists()}
        covers = {
            path / secret.resolve().relative_to(path.resolve()): ("--tmpfs",)
            for path in mounts
            for secret in self.secrets
            if secret.exists() and secret.resolve().is_relative_to(path.resolve())
        }
        # Outermost first: an environment may lie in the lab's folder, and a lab in an environment's.
        for path, how in sorted({**mounts, **covers}.items()):
            yield from (*how, str(path))


def _gpu_mounts() -> Iterator[str]:
    yield from ("--ro-bind", "/sys", "/sys")
    for device in Path("/dev").glob("nvidia*"):
        yield from ("--dev-bind", str(device), str(device))


def _missing(why: str, fix: str) -> EnvironmentFailed:
    message = f"In a served lab, and on a holdout, programs run only in a sandbox. This machine has none: {why}."
    return EnvironmentFailed(message, fix)
