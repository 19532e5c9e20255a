"""The tools for exploring, with no protocol to write."""

from typing import Any

from lab import Lab
from lab.server import answers
from lab.server.tools.base import READS, RUNS_CODE, Offset, Tool, Wait
from lab.server.tools.reading import Status
from lab.server.workspace import AgentWorkspace

ROWS_PER_PAGE = 20


class Try(Tool):
    """Runs a command in a copy of `folder`, as exploratory, and records the numbers in its metrics.json.
    Rows that it is given count as seen."""

    effects = RUNS_CODE
    series: str
    command: list[str]
    folder: str
    sweep: dict[str, list[str]] = {}
    """Each value replaces {name} in the command, or is added as an option."""
    data: list[str] = []
    """Files that it opens unnamed."""
    secrets: list[str] = []
    wait: Wait = 20

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            workspace.require_a_turn(lab)
            folder = workspace.file(self.folder)
            checked = lab.register_try(
                self.series, self.command, folder, sweep=self.sweep, data=self.data, secrets=self.secrets
            )
            lab.detach(checked.id)
        advice = {"advice": checked.advice} if checked.advice else {}
        return Status(id=checked.id, wait=self.wait).answer(workspace, lab) | advice


class Leaderboard(Tool):
    """Ranks a series of `try` by a metric."""

    effects = READS
    name: str
    lowest: str | None = None
    highest: str | None = None
    offset: Offset = 0

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        board, stop = lab.leaderboard(self.name, lowest=self.lowest, highest=self.highest), self.offset + ROWS_PER_PAGE
        return answers.paged(answers.brief(board.replace(rows=board.rows[self.offset : stop])), stop, len(board.rows))
