"""The tool that tells an agent of holdouts."""

from typing import Any

from lab import Lab
from lab.queries.holdouts import HoldoutView
from lab.server import answers
from lab.server.tools.base import Tool, changes
from lab.server.workspace import AgentWorkspace


class Holdouts(Tool):
    """Lists the sealed test sets, with columns, level and tries left. With `name`, adds rows of its public sample."""

    effects = changes(destructive=False, idempotent=True, open_world=False)

    name: str | None = None
    sample: str | None = None
    """A new file among your uploads, to write the whole sample to, labels included."""

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            if target := self.sample and workspace.target(self.sample):
                workspace.require_room(0)
            views = lab.holdouts(self.name, sample=target or None)
        return {"holdouts": [_brief(view, [] if self.sample else view.sample) for view in views]}


def _brief(view: HoldoutView, sample: list[dict[str, Any]]) -> dict[str, Any]:
    """With as many whole rows as fit, since a row that is cut short may lose its label."""
    told: dict[str, Any] = answers.brief(view.replace(sample=[])) | {"tries_left": view.tries_left}
    rows = [[*row.values()] for row in sample]
    while rows and not answers.fits([told, [*sample[0]], rows]):
        rows.pop()
    return told | ({"sample": {"columns": [*sample[0]], "rows": rows}} if rows else {})
