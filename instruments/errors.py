"""What an instrument raises on purpose. Anything else that it raises is recorded as a crash."""

from collections.abc import Iterable
from difflib import get_close_matches


class InstrumentError(Exception):
    """The step cannot give a result, and running it again would not help. This is final."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


class InputError(InstrumentError):
    """An option or a file is wrong. `option` lets the lab point at the protocol's line."""

    def __init__(self, message: str, fix: str = "", *, option: str | None = None) -> None:
        super().__init__(message, fix)
        self.option = option


class Interruption(InstrumentError):
    """The machine failed (a full disk, a lost network), not the experiment. The step may be resumed."""


class Interference(Interruption):
    """What stopped the step may have been done on purpose, as when a process is killed. It may be resumed."""


class TryAgain(InstrumentError):
    """The step asks for another attempt, which it gets if `Instrument.retries` leaves one."""


class TryAgainAfterResult(TryAgain):
    """Likewise, though the attempt had given a result."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The fix for an unknown name: the near miss if there is one, else what there is to choose from."""
    names = list(dict.fromkeys(choices))
    by_folded = {name.casefold(): name for name in names}
    if near := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean `{by_folded[near[0]]}`?"
    if not names:
        return "There is nothing to choose from."
    shown, rest = names[:12], names[12:]
    return f"Choose from: {', '.join(shown)}{f' and {len(rest)} more' if rest else ''}."
