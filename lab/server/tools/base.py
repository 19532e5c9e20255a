"""What the tools have in common."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field

from lab import Lab
from lab.server.workspace import AgentWorkspace

MAX_WAIT_SECONDS = 50  # Less than the patience that a call is given.

File = Annotated[str, Field(description="A path as given to `upload`.")]
Id = Annotated[str, Field(description="Of a protocol.")]
Offset = Annotated[int, Field(ge=0, le=1 << 26, description="An answer's `next_offset`.")]
Reason = Annotated[str, Field(description="Why. It stays on record.")]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for its end.")]


def changes(*, destructive: bool, idempotent: bool, open_world: bool) -> ToolAnnotations:
    """Clients ask for approval by these, so each is the worst that the tool may do."""
    return ToolAnnotations(
        read_only_hint=False, destructive_hint=destructive, idempotent_hint=idempotent, open_world_hint=open_world
    )


READS = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
DOWNLOADS = changes(destructive=False, idempotent=True, open_world=True)  # What a draft names, into the hub's cache.
RUNS_CODE = changes(destructive=True, idempotent=False, open_world=True)


class Tool(BaseModel):
    """A model of a tool's arguments, whose docstring is what an agent reads."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
    effects: ClassVar[ToolAnnotations]

    @abstractmethod
    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any: ...
