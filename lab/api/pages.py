"""Pages for people."""

from itertools import islice

from lab.advisor.state import State
from lab.api.base import LabBase
from lab.queries.activity import Activity, activities
from lab.queries.log import log_entry
from lab.store.errors import public


class Pages(LabBase):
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
