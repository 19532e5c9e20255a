"""One token for each agent. Only its hash is kept, as the name of a file that holds the agent's name."""

import hashlib
import re
import secrets
from pathlib import Path

from instruments.errors import suggest
from lab.schema.errors import BadInput
from lab.store.paths import LabPaths
from ledger.files import sync, write_private


class Tokens:
    def __init__(self, paths: LabPaths) -> None:
        self._folder = paths.served / "tokens"

    def issue(self, agent: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,39}", agent):
            raise BadInput(f"{agent!r} cannot name an agent.", "Use up to 40 small letters, digits, `.`, `-` and `_`.")
        if agent in self.agents():
            raise BadInput(f"{agent} has a token.", f"To replace it, first `lab token {agent} --revoke`.")
        token = f"lab_{secrets.token_urlsafe(32)}"
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(self._file(token), agent.encode())
        return token

    def revoke(self, agent: str) -> None:
        if agent not in (agents := self.agents()):
            raise BadInput(f"{agent} has no token.", suggest(agent, agents))
        for file in self._files():
            if file.read_text() == agent:
                file.unlink()
        sync(self._folder)

    def agents(self) -> list[str]:
        return sorted(file.read_text() for file in self._files())

    def holder(self, token: str) -> str | None:
        try:
            return self._file(token).read_text()
        except FileNotFoundError:
            return None

    def _files(self) -> list[Path]:
        return list(self._folder.glob("[0-9a-f]*"))

    def _file(self, token: str) -> Path:
        return self._folder / hashlib.sha256(token.encode()).hexdigest()
