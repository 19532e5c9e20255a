"""Pages for people."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from lab.advisor.state import State
from lab.api.base import LabBase
from lab.store.errors import public

if TYPE_CHECKING:
    from lab.queries.activity import Activity


class Pages(LabBase):
    @public
    def report(self) -> str:
        """The whole record as one HTML page, which needs nothing else. The same record gives the same page."""
        from lab.queries.log import log_entry
        from lab.render.report import report

        def query(state: State) -> str:
            assert self.journal.head
            entries = islice(self.journal.ledger.entries(), self.journal.head.seq + 1)
            return report(state, [log_entry(entry) for entry in entries], self.blobs, self._is_alive)

        return self.journal.read(query)

    @public
    def activity(self, protocol: str | None = None) -> list[Activity]:
        """How far each run in progress has got, or that of one protocol. Empty if nothing is running."""
        from lab.queries.activity import activities

        return self.journal.read(lambda state: activities(state, protocol, self._is_alive))
