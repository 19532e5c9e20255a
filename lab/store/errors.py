"""Turns the errors of the ledger, the instruments and the system into the lab's own."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from instruments.errors import InputError, InstrumentError
from lab.schema.errors import BadInput, EnvironmentFailed, VerificationFailed
from ledger import LedgerError, Tampered, Unavailable

P = ParamSpec("P")
T = TypeVar("T")


def public(call: Callable[P, T]) -> Callable[P, T]:
    """Whatever goes wrong beneath reaches the caller as a `LabError`."""

    @wraps(call)
    def translated(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Tampered as error:
            raise VerificationFailed(error.message, error.fix, error.seq) from error
        except (LedgerError, InstrumentError) as error:
            theirs = isinstance(error, InputError | LedgerError) and not isinstance(error, Unavailable)
            raise (BadInput if theirs else EnvironmentFailed)(error.message, error.fix) from error
        except OSError as error:
            raise EnvironmentFailed(f"{error}.", "Check the free space and the permissions, then try again.") from error

    return translated
