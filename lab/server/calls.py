"""Work that may outlast a client's patience. It goes on, and its answer is collected by a ticket."""

import threading
from collections.abc import Callable
from concurrent import futures
from itertools import count
from typing import Any

from lab.schema.errors import BadInput, EnvironmentFailed

PATIENCE_SECONDS = 54.0  # Clients commonly give up on a call after 60.
MAX_TICKETS = 16


def in_background(work: Callable[[], Any]) -> futures.Future[Any]:
    outcome: futures.Future[Any] = futures.Future()

    def carry_out() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=carry_out, daemon=True).start()  # Unlike a pool's thread, it lets the server exit.
    return outcome


class SlowCalls:
    """Of one agent."""

    def __init__(self) -> None:
        self._calls: dict[int, futures.Future[Any]] = {}
        self._tickets, self._lock = count(1), threading.Lock()

    def answer(self, work: Callable[[], Any], *, may_pile_up: bool) -> Any:
        with self._lock:
            waiting = [ticket for ticket, call in self._calls.items() if not call.done()]
        if may_pile_up and len(waiting) >= MAX_TICKETS:
            fix = f"Wait for them, with `collect(ticket={waiting[0]})`."
            raise EnvironmentFailed(f"{len(waiting)} of your calls are still working.", fix)
        if futures.wait([call := in_background(work)], PATIENCE_SECONDS).done:
            return call.result()
        with self._lock:
            for old in [ticket for ticket, earlier in self._calls.items() if earlier.done()][:-MAX_TICKETS]:
                del self._calls[old]
            self._calls[ticket := next(self._tickets)] = call
        return self.collect(ticket, 0)

    def collect(self, ticket: int, seconds: float) -> Any:
        if (call := self._calls.get(ticket)) is None:
            raise BadInput(
                f"This server holds no ticket {ticket}.", "See what was recorded with `log`, then call again."
            )
        if futures.wait([call], seconds).done:
            return call.result()
        step = f"Do not repeat the call, which goes on. Get its answer with `collect(ticket={ticket})`."
        return {"state": "working", "ticket": ticket, "next": [step]}
