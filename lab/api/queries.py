"""Reading the record."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from instruments.errors import suggest
from lab.advisor.state import State
from lab.api.base import LabBase, PathLike, known, valid_name
from lab.queries.activity import Activity, activities
from lab.queries.budget import QuestionView, question_view
from lab.queries.claims import ClaimStatus, claim_status
from lab.queries.diff import Diff, diff
from lab.queries.front_page import FrontPage, front_page
from lab.queries.log import LogEntry, log_entry
from lab.queries.registration import Shown, shown
from lab.queries.status import ProtocolStatus, protocol_status
from lab.schema.errors import BadInput
from lab.store.errors import public
from lab.store.outputs import result_table, table_names, table_path

if TYPE_CHECKING:
    import pandas as pd


class Queries(LabBase):
    @overload
    def status(self, subject: None = None, *, everything: bool = False) -> FrontPage: ...
    @overload
    def status(self, subject: str, *, everything: bool = False) -> ProtocolStatus | ClaimStatus: ...
    @public
    def status(self, subject: str | None = None, *, everything: bool = False) -> Any:
        """Of the lab, or of one protocol or claim."""

        def query(state: State) -> FrontPage | ProtocolStatus | ClaimStatus:
            if subject is None:
                head = self.journal.head
                assert head
                return front_page(state, head.hash, head.seq + 1, self._is_alive, everything)
            if state.claim(valid_name(subject)):
                return claim_status(state, subject)
            return protocol_status(state, known(state, subject), self._is_alive)

        return self.journal.read(query)

    @public
    def questions(self) -> list[QuestionView]:
        """Each with the try that its next gate would be."""
        return self.journal.read(lambda state: [question_view(state, name) for name in state.questions()])

    @public
    def show(self, protocol: str, *, logs: bool = False) -> Shown:
        """The plan as it was hashed, and each attempt with its environment. With `logs`, what the steps printed."""
        return self.journal.read(
            lambda state: shown(state, known(state, protocol), self.journal.ledger, self.blobs, logs)
        )

    @public
    def log(self, subject: str | None = None, *, last: int | None = None) -> list[LogEntry]:
        """The ledger's entries, oldest first: all, or those about one protocol or claim, refusals included."""
        ledger = self.journal.ledger
        if subject is None:
            return [log_entry(entry) for entry in ledger.entries(ledger.head().seq + 1 - last if last else 0)]
        numbers = self.journal.read(
            lambda state: state.listed(f"entries {valid_name(subject)}") or known(state, subject)
        )
        wanted = [int(number) for number in numbers[-(last or 0) :]]
        return [log_entry(entry) for entry in ledger.pick(wanted)]

    @public
    def results(self, protocol: str, table: str, *, cell: str | None = None, as_written: bool = False) -> pd.DataFrame:
        """`table` is PHASE.STEP.TABLE. Cells are stacked, with their variables as columns.

        `as_written` leaves the values of a program's CSV file as text.
        """

        def query(state: State) -> pd.DataFrame:
            known(state, protocol)
            if not (parts := table_path(table)):
                raise BadInput("Name a table as PHASE.STEP.TABLE.", suggest(table, _tables(state, protocol)))
            _, found = result_table(state, self.blobs, protocol, *parts, only=[cell] if cell else [])
            return found.written() if as_written else found.frame()

        return self.journal.read(query)

    @public
    def tables(self, protocol: str) -> list[str]:
        """The names that `results` takes."""
        return self.journal.read(lambda state: list(dict.fromkeys(_tables(state, known(state, protocol)))))

    @public
    def diff(self, old: str, new: PathLike) -> Diff:
        """`old` is a registered protocol, and `new` another or a file."""
        from lab.registration.submission import submitted

        before = self.journal.read(lambda state: state.plan(known(state, old)))
        if not self.journal.read(lambda state: state.has(str(new))) and Path(new).is_file():
            with submitted(Path(new), self.paths, self.journal) as it:
                return diff(before, it.plan, self._read_small(it.pinner.files))
        return diff(before, self.journal.read(lambda state: state.plan(known(state, str(new)))), self._read_small({}))

    @public
    def report(self) -> str:
        """The whole record as one HTML page, which needs nothing else. The same record gives the same page."""
        from lab.render.report import report

        def query(state: State) -> str:
            assert self.journal.head
            entries = islice(self.journal.ledger.entries(), self.journal.head.seq + 1)
            return report(state, [log_entry(entry) for entry in entries], self.blobs, self._is_alive)

        return self.journal.read(query)

    @public
    def activity(self, protocol: str | None = None) -> list[Activity]:
        """How far each run in progress has got, or that of one protocol. Empty if nothing is running."""
        return self.journal.read(lambda state: activities(state, protocol, self._is_alive))


def _tables(state: State, protocol: str) -> list[str]:
    outputs = ((cell.phase, *step) for cell in state.cells(protocol) for step in cell.steps.items())
    return [f"{phase}.{step}.{table}" for phase, step, output in outputs for table in table_names(output)]
