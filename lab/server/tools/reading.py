"""The tools that read the record."""

import time
from typing import Any

from pydantic import Field

from instruments.errors import suggest
from lab import Lab
from lab.queries.status import ProtocolStatus
from lab.schema.errors import BadInput
from lab.schema.fixes import Fix
from lab.server import answers
from lab.server.tools.base import DOWNLOADS, READS, Id, Offset, Tool, Wait
from lab.server.workspace import AgentWorkspace

LOG_CHARACTERS = 3000
LOGS_SHOWN = 3


class Status(Tool):
    """Of a protocol: its state, each cell's checks beside what was measured, related failures and what to do next.
    Of a claim: its text and open challenges. Without `id`: the lab's latest work, and the queue."""

    effects = READS
    id: str | None = None
    """The id of a protocol or claim."""
    wait: Wait = 0
    offset: Offset = 0

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        if self.id is None:
            queue = {job.protocol: job.summary for job in lab.queue() if job.is_live}
            return answers.front_page(lab.status()) | ({"queue": queue} if queue else {})
        deadline = time.monotonic() + self.wait
        while (job := lab.job(self.id)) and job.is_live and time.monotonic() < deadline:
            time.sleep(0.1)
        status = lab.status(self.id)
        if not isinstance(status, ProtocolStatus):
            return answers.brief(status)
        answer = answers.protocol(status, self.offset)
        if job and job.is_live:
            return answer | {"queue": job.summary, "next": ["Call `status` with `wait` until the run has ended."]}
        return answer | ({"run_error": workspace.shown_error(job.error | {"fix": Fix(*job.fix)})} if job else {})


class Results(Tool):
    """A page of a table that a step yielded. Without `table`, lists the protocol's tables."""

    effects = READS
    id: Id
    table: str | None = None
    """PHASE.STEP.TABLE. Every step with metrics has the table `metrics`."""
    cell: str | None = None
    """One cell. By default all are stacked."""
    columns: list[str] | None = None
    offset: Offset = 0
    limit: int = Field(50, ge=1, le=1000)

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        from lab.render.tables import records

        if self.table is None:
            return {"tables": lab.tables(self.id)} | _if_sealed(lab.status(self.id))
        frame = lab.results(self.id, self.table, cell=self.cell)
        columns = list(dict.fromkeys(self.columns or map(str, frame.columns)))
        if unknown := [column for column in columns if column not in frame]:
            raise BadInput(f"The table has no column `{unknown[0]}`.", suggest(unknown[0], frame.columns))
        rows = [list(row.values()) for row in records(frame[columns].iloc[self.offset : self.offset + self.limit])]

        def page() -> dict[str, Any]:
            return answers.paged(
                {"total": len(frame), "columns": columns, "rows": rows}, self.offset + len(rows), len(frame)
            )

        while len(rows) > 1 and not answers.fits(page()):
            del rows[len(rows) // 2 :]
        return page()


class Logs(Tool):
    """The end of what a protocol's last steps printed, tracebacks included. With `name`, one log from its start."""

    effects = READS
    id: Id
    name: str | None = None
    """As listed under `names`."""
    offset: Offset = 0

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        status = lab.status(self.id)
        if not isinstance(status, ProtocolStatus):
            raise BadInput(f"{self.id} is a claim, which has no logs.", "Name a protocol.")
        logs = {f"attempt {place}": attempt.log for place, attempt in enumerate(status.attempts, 1) if attempt.log}
        logs |= {f"{cell.path} {step}": log for cell in status.cells for step, log in cell.logs.items()}

        def read(name: str) -> str:
            return lab.blobs.read(logs[name]).decode(errors="replace")

        if self.name is None:
            ends = {name: read(name)[-LOG_CHARACTERS:] for name in [*logs][-LOGS_SHOWN:]}
            return {"names": list(logs), "ends": ends} | _if_sealed(status)
        if self.name not in logs:
            raise BadInput(f"{self.id} has no log `{self.name}`.", suggest(self.name, logs))
        return answers.text_page(read(self.name), self.offset)


class Show(Tool):
    """A protocol as it was frozen, with its pins and every default filled in, and who registered it."""

    effects = READS
    id: Id

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        return answers.brief(lab.show(self.id).replace(attempts=[]))


class Log(Tool):
    """The ledger's latest entries, refusals included: all, or those about one protocol or claim."""

    effects = READS
    id: str | None = None
    last: int = Field(20, ge=1, le=100)

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        return [f"{e.seq} {e.time} {e.actor} {e.kind}: {e.summary[:150]}" for e in lab.log(self.id, last=self.last)]


class Diff(Tool):
    """What differs in method, bars, rows and code between a registered protocol and another, or a file."""

    effects = DOWNLOADS
    old: Id
    new: str
    """A protocol's id, or the path of a protocol's file."""

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            is_id = lab.journal.read(lambda state: state.has(self.new))
            return answers.brief(lab.diff(self.old, self.new if is_id else workspace.file(self.new)))


class Collect(Tool):
    """The answer of a call that said `working`, as one does that must fetch or hash a large model."""

    effects = READS
    ticket: int
    wait: Wait = 45

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        return workspace.slow_calls.collect(self.ticket, self.wait)


def _if_sealed(status: object) -> dict[str, Any]:
    is_sealed = isinstance(status, ProtocolStatus) and status.is_sealed
    return {"note": "Those of a try on a holdout are sealed until its part opens."} if is_sealed else {}
