"""A git repository as a witness. It is only ever added to, so it keeps what the lab might later wish away.

A lab has one branch there, and a further one after each recovery, so that a lost tail stays on view.
"""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from lab.schema.errors import BadInput, EnvironmentFailed
from lab.store.paths import LabPaths
from lab.witness.addresses import is_local, public_address
from ledger import Entry, Ledger, Tampered, locks
from ledger.chain import Checkpoint

TIMEOUT_SECONDS = 300
_KEPT_VARIABLES = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_CONFIG", "GIT_EXEC_PATH")
_ALWAYS = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_ALLOW_PROTOCOL": "file:ssh:https:http:git",
}
_PLAIN_PUSH = ("--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")


class Remote:
    def __init__(self, address: str, base: Path, ledger: Ledger, recovery: Entry | None) -> None:
        """`recovery` is the ledger's latest."""
        self.name = public_address(address)
        self._address, self._ledger, self._lock = address, ledger, LabPaths(base).run_lock("witness")
        if is_local(address):
            folder = (base / Path(address.removeprefix("file://")).expanduser()).resolve()
            if folder.is_relative_to(ledger.folder):
                raise BadInput("A ledger cannot be its own witness.", "Name a repository that somebody else keeps.")
            self._address = f"{folder}"
        self._stem = f"refs/heads/prereg-lab/{ledger.id[:16]}"
        # Named by time, so that a later recovery's branch sorts later.
        self._branch = self._stem + (f"-recovered-{re.sub('[-:.]', '', recovery.time)}" if recovery else "")

    def holdings(self) -> tuple[int, list[str]]:
        """The last entry of this history that it holds, or -1, and its branches with entries lost in a recovery.

        Raises `Tampered` if it holds entries that the ledger lacks, and no recovery has owned up to.
        """
        held, strays = self._compare()
        if lost := self._unexplained(strays):
            raise Tampered(
                f"The witness {self.name} holds entry {lost.seq} ({lost.hash}), which this ledger lacks: the ledger "
                "was cut short or rewritten, or is an older copy.",
                "Get the newest copy of the lab. If it is gone for good, its authors record that with `lab recover`.",
                seq=min(lost.seq, self._ledger.checkpoint().seq + 1),
            )
        return max(held, default=-1), [branch.removeprefix("refs/heads/") for branch in strays]

    def lost_head(self) -> Checkpoint | None:
        return self._unexplained(self._compare()[1])

    def push(self) -> Checkpoint:
        """Returns a head that it now holds."""
        with locks.holding(self._lock):  # Two pushes at once would fail on the branch's own lock.
            self.holdings()
            head = self._ledger.checkpoint()
            self._git(self._ledger.folder, "push", *_PLAIN_PUSH, "--", self._address, f"{head.commit}:{self._branch}")
        return head

    def _compare(self) -> tuple[list[int], list[str]]:
        """Where its branches stand in this history, and the branches that are not part of it."""
        listing = self._git(self._ledger.folder, "ls-remote", "--", self._address, f"{self._stem}*")
        tips = re.findall(rf"^([0-9a-f]{{40}})\t({self._stem}(?:-recovered-\w+)?)$", listing, re.MULTILINE)
        places = {branch: self._ledger.position(commit) for commit, branch in tips}
        return [seq for seq in places.values() if seq is not None], sorted(b for b in places if places[b] is None)

    def _unexplained(self, strays: list[str]) -> Checkpoint | None:
        if not strays or strays[-1] < self._branch:
            return None
        with TemporaryDirectory(prefix="lab-witness-") as folder:
            self._git(Path(folder), "init", "--quiet", "--bare", "--template=", "--object-format=sha1")
            self._git(Path(folder), "fetch", "--quiet", "--depth=1", "--no-tags", "--", self._address, strays[-1])
            commit = self._git(Path(folder), "cat-file", "commit", "FETCH_HEAD")
        if not (found := re.search(r"\n\nEntry (\d{1,12}) ([0-9a-f]{64})\n\Z", commit)):
            raise EnvironmentFailed(
                f"{strays[-1]} of the witness {self.name} ends with a commit that is no entry.",
                "Ask whoever keeps it to take that commit off.",
            )
        return Checkpoint(int(found[1]), found[2], commit="", key="")

    def _git(self, repository: Path, *arguments: str) -> str:
        with (
            _environment(is_local(self._address)) as environment,
            subprocess.Popen(
                [
                    "git",
                    "--no-replace-objects",
                    f"--git-dir={repository}",
                    "-c",
                    f"core.hooksPath={os.devnull}",
                    *arguments,
                ],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # With no terminal, ssh cannot prompt.
            ) as git,
        ):
            try:
                output, complaint = git.communicate(timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                output, complaint = "", f"no answer in {TIMEOUT_SECONDS} seconds"
            finally:
                if git.poll() is None:
                    os.killpg(git.pid, signal.SIGKILL)
        if git.returncode:
            raise self._failure(complaint)
        return output

    def _failure(self, complaint: str) -> EnvironmentFailed:
        cause = re.sub(r"(?<=://)[^/\s]*@", "", " ".join(complaint.split()))[:500]
        fix = (
            "Check that the repository exists and that git reaches it without a prompt. lab.toml names it as `git` "
            "under [witness]."
        )
        if "hash algorithm" in cause:
            cause = "it is a SHA-256 repository, and a ledger's commits are SHA-1, which git cannot push to one."
            fix = "Name a repository made with `git init --bare --object-format=sha1`."
        elif is_local(self._address) and (owned := re.search("dubious ownership in repository at '(.*)'", complaint)):
            cause = "another account owns it, and git's `safe.directory` does not list it."
            allow = shlex.join(["git", "config", "--global", "--add", "safe.directory", owned[1]])
            fix = f"If you trust that account, whose hooks will run as you: `{allow}`."
        return EnvironmentFailed(f"Cannot use the witness {self.name}: {cause}", fix)


@contextmanager
def _environment(local: bool) -> Iterator[dict[str, str]]:
    """Reaching a server takes the user's credentials and proxies, so only then are all their settings read."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
    } | _ALWAYS
    if not local:
        yield inherited
        return
    asking = ["git", f"--git-dir={os.devnull}", "config", "--null", "--get-all", "safe.directory"]
    folders = subprocess.run(asking, env=inherited, stdin=subprocess.DEVNULL, capture_output=True).stdout
    # In a file, since git keeps settings given in any other way from the process that opens the witness.
    with NamedTemporaryFile(prefix="lab-witness-", buffering=0) as settings:
        for folder in folders.split(b"\0")[:-1]:
            settings.write(
                b'[safe]\ndirectory = "%s"\n' % re.sub(rb'["\\]', rb"\\\g<0>", folder).replace(b"\n", b"\\n")
            )
        yield inherited | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": settings.name, "GIT_CONFIG_COUNT": "0"}
