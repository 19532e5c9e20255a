"""The tools that add to the record."""

import threading
from typing import Any

from lab import Lab
from lab.registration.source import Source
from lab.schema.claim import Claim as WrittenClaim
from lab.server import answers
from lab.server.tools.base import RUNS_CODE, File, Id, Reason, Tool, Wait, changes
from lab.server.tools.reading import Status
from lab.server.workspace import AgentWorkspace

_one_claim_at_a_time = threading.Lock()  # So that whose a claim is cannot change between asking and recording.


class Register(Tool):
    """Copies a protocol's inputs and freezes it on the permanent record. `check` it first: refusals are recorded."""

    effects = changes(destructive=False, idempotent=False, open_world=True)
    file: File

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            return answers.protocol(lab.register(workspace.file(self.file)))


class Run(Tool):
    """Queues a registered protocol, or resumes an interrupted one, and gives its status. The run goes on without
    you: while the answer has `queue`, poll with `status`. Each cell gets one verdict, which is final."""

    effects = RUNS_CODE
    id: Id
    wait: Wait = 20

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            workspace.require_own(lab, self.id, "run")
            workspace.require_a_turn(lab)
            lab.detach(self.id)
        return Status(id=self.id, wait=self.wait).answer(workspace, lab)


class Withdraw(Tool):
    """Gives up a protocol, stopping its run. Free for cells that have not started; one that has counts as a failure."""

    effects = changes(destructive=True, idempotent=False, open_world=False)
    id: Id
    reason: Reason

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        workspace.require_own(lab, self.id, "withdraw")
        return answers.protocol(lab.withdraw(self.id, self.reason, stopping=True))


class Claim(Tool):
    """Puts a claim's file on record. It is `shipped`, or `blocked` until its challenges are answered. Its statements
    can never be edited, so try it first with `check`."""

    effects = changes(destructive=False, idempotent=False, open_world=False)
    file: File
    check: bool = False
    """Give the answer, and record nothing."""

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock, _one_claim_at_a_time:
            path = workspace.file(self.file)
            written = Source.read(path).parse(WrittenClaim)
            workspace.require_own(lab, written.id, "add to")
            if written.narrows:
                workspace.require_own(lab, written.narrows, "narrow")
            return {"recorded": not self.check, **answers.brief(lab.claim(path, check_only=self.check))}


class Retract(Tool):
    """Takes back a claim. It stays on view, marked as retracted."""

    effects = changes(destructive=True, idempotent=False, open_world=False)
    id: str
    """The claim's id."""
    reason: Reason

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with _one_claim_at_a_time:
            workspace.require_own(lab, self.id, "retract")
            return answers.brief(lab.retract(self.id, self.reason))
