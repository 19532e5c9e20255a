"""`lab status --watch`. It only reads, and draws on stderr, so that stdout gets the last status alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lab import Lab
from lab.cli.shell import new_page, print_page
from lab.queries.claims import ClaimStatus
from lab.queries.front_page import FrontPage
from lab.queries.status import ProtocolStatus
from lab.render import notices, terminal
from lab.render.page import Page

Status = FrontPage | ProtocolStatus | ClaimStatus
POLL_SECONDS = 0.5


def follow(lab: Lab, subject: str | None) -> None:
    """Returns once a run has been seen to end, or at once if none is under way or registered."""
    seen_running = False
    with suppress(KeyboardInterrupt), _screen() as show:
        while True:
            running, status = lab.activity(subject), lab.status(subject)
            if not running and (seen_running or not _may_run(status)):
                return
            seen_running |= bool(running)
            notices.activity(page := new_page(), running)
            show(page, status)
            time.sleep(POLL_SECONDS)


def _may_run(status: Status) -> bool:
    views = status.protocols if isinstance(status, FrontPage) else [status]
    return any(view.state in ("registered", "running") for view in views)


@contextmanager
def _screen() -> Iterator[Callable[[Page, Status], None]]:
    """A terminal has the whole status redrawn in place. Anything else gets the progress, whenever that changes."""
    if not sys.stderr.isatty():
        printed = new_page()

        def print_if_changed(page: Page, _status: Status) -> None:
            if page.lines != printed.lines:
                printed.lines = page.lines
                print_page(page, sys.stderr)

        yield print_if_changed
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:

        def redraw(page: Page, status: Status) -> None:
            terminal.status(page, status)
            live.update(Text("\n").join(Text(*line) for line in page.lines), refresh=True)

        yield redraw
