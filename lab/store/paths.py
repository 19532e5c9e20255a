"""A lab's folder: where things are."""

import os
from pathlib import Path

from lab.schema.errors import BadInput
from lab.store.settings import FIRST_SETTINGS, Settings, read_settings

SETTINGS_FILE = "lab.toml"


class LabPaths:
    def __init__(self, root: Path) -> None:
        self.root, self.ledger, self.protocols, self.runs = root, root / "ledger", root / "protocols", root / "runs"
        self.blobs, self.queue = self.runs / "sha256", self.runs / "queue"
        self.holdouts = root / "holdouts"  # Encrypted.
        self.served = root / "served"  # Exists once a token has been issued.
        self.uploads = self.served / "uploads"  # Holds a folder for each agent.

    @classmethod
    def find(cls, folder: str | os.PathLike[str] | None) -> "LabPaths":
        """The given folder, else LAB_DIR, else the nearest lab at or above the working directory."""
        named = folder or os.environ.get("LAB_DIR")
        start = Path(named or ".").expanduser().resolve()
        for candidate in [start] if named else [start, *start.parents]:
            if (candidate / SETTINGS_FILE).is_file():
                return cls(candidate)
        where = f"in {start}" if named else f"in or above {start}"
        raise BadInput(f"There is no lab {where}.", "Make one with `lab init`, or name one with `--lab DIR`.")

    def run_scratch(self, plan_hash: str) -> Path:
        """Scratch space of the protocol's run."""
        return self.runs / "work" / plan_hash[:16]

    def run_lock(self, plan_hash: str) -> Path:
        return self.runs / "locks" / plan_hash[:16]

    def model_link(self, sha256: str) -> Path:
        """Leads to a model's folder. It is kept out of the ledger, which should hold no path of this machine."""
        return self.runs / "models" / sha256

    def program_path(self, key: str) -> Path:
        """Holds the path of an interpreter, for the same reason."""
        return self.runs / "programs" / key

    def settings(self) -> Settings:
        return read_settings(self.root / SETTINGS_FILE)

    def refuse_if_taken(self) -> None:
        if (self.root / SETTINGS_FILE).exists():
            raise BadInput(f"{self.root} is a lab already.", "Use it as it is, or name another folder.")
        if self.root.is_file():
            raise BadInput(f"{self.root} is a file.", "Name a folder.")
        for folder in (self.ledger, self.protocols, self.runs):
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise BadInput(
                    f"{folder} holds something else.", "Move it away, or name another folder: `lab init DIR`."
                )

    def create_layout(self) -> None:
        self.protocols.mkdir(exist_ok=True)
        self.runs.mkdir(exist_ok=True)
        (self.root / SETTINGS_FILE).write_text(FIRST_SETTINGS)
