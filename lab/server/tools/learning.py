"""The tools that tell an agent what it may write."""

from typing import Any, Literal

from lab import Lab
from lab.queries import reference
from lab.rehearsal.script import Simulation
from lab.scaffold.guide import GUIDE
from lab.server import answers
from lab.server.tools.base import READS, Tool
from lab.server.workspace import AgentWorkspace


class Guide(Tool):
    """Start here: how to take an experiment to a verdict and a claim, with a whole example. The same as AGENTS.md."""

    effects = READS

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        return GUIDE.read_text("utf-8")


class Schema(Tool):
    """The JSON Schema of a protocol, a claim, or a simulation for `rehearse`. For a step's, see `instruments`."""

    effects = READS
    of: Literal["protocol", "claim", "simulation"] = "protocol"

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        schema = Simulation.model_json_schema() if self.of == "simulation" else reference.schema_of(self.of)
        return answers.untitled(schema)


class Instruments(Tool):
    """Lists the instruments that a step can `use`. With `name`, gives that instrument's options."""

    effects = READS
    name: str | None = None

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        if self.name is None:
            return reference.summaries()
        view = reference.instrument(self.name)
        return {**view.as_json(), "options": answers.untitled(view.options)}
