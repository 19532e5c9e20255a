"""Every error that the lab raises on purpose names its cause and its fix, and has an exit status."""

from dataclasses import asdict
from typing import Any

from lab.schema.fixes import Action, Fix


class LabError(Exception):
    code: str
    exit_status: int

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = Fix(fix)

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()

    def as_json(self) -> dict[str, Any]:
        actions = [asdict(part) for part in self.fix.parts if isinstance(part, Action)]
        return {"code": self.code, "message": self.message, "fix": self.fix, "actions": actions}


class EnvironmentFailed(LabError):
    code = "environment"
    exit_status = 1


class BadInput(LabError):
    code = "bad-input"
    exit_status = 2


class _AboutAnEntry(LabError):
    def __init__(self, message: str, fix: str = "", entry: int | None = None) -> None:
        super().__init__(message, fix)
        self.entry = entry

    def as_json(self) -> dict[str, Any]:
        return {**super().as_json(), "entry": self.entry}


class Refused(_AboutAnEntry):
    """A rule forbids it. `code` is the rule's name, and `entry` the ledger entry that the refusal rests on."""

    exit_status = 3

    def __init__(self, rule: str, message: str, fix: str, entry: int | None = None) -> None:
        super().__init__(message, fix, entry)
        self.code = rule


class VerificationFailed(_AboutAnEntry):
    """`entry` is the first bad entry, where the fault lies in one."""

    code = "verification"
    exit_status = 5
