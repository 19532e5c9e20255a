"""A referee for research done by AI agents. Start with `from lab import Lab`."""

from typing import TYPE_CHECKING, Any

from lab.schema.errors import BadInput, EnvironmentFailed, LabError, Refused, VerificationFailed

if TYPE_CHECKING:
    from lab.api import Lab

__all__ = ["BadInput", "EnvironmentFailed", "Lab", "LabError", "Refused", "VerificationFailed"]


def __getattr__(name: str) -> Any:
    # Workers and `lab --help` import this package too, and need none of the orchestrator.
    if name == "Lab":
        from lab.api import Lab

        return Lab
    raise AttributeError(name)
