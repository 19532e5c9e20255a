"""What the tools have in common."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from lab import Lab
from lab.server.workspace import AgentWorkspace

MAX_WAIT_SECONDS = 50  # Clients commonly give up on a call after 60.

File = Annotated[str, Field(description="A path as given to `upload`, such as protocols/my-test/protocol.yaml.")]
Id = Annotated[str, Field(description="A protocol's id.")]
Offset = Annotated[int, Field(ge=0, le=1 << 26, description="The `next_offset` of the answer before.")]
Reason = Annotated[str, Field(description="Why. It stays on record.")]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for a run to end.")]


class Tool(BaseModel):
    """A model of a tool's arguments, whose docstring is what an agent reads."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
    read_only: ClassVar[bool] = True

    @abstractmethod
    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any: ...
