"""Witnesses' addresses."""

import re

_REMOTE = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*://)(?:[^/]*@)?(?P<rest>[^?#]*)|(?:[^/:]*@)?(?P<short>[^/:]+:.*)")


def is_local(address: str) -> bool:
    return address.startswith("file://") or not _REMOTE.match(address)


def public_address(address: str) -> str:
    """Fit for an entry: no credentials, and of a folder only the last name."""
    found = _REMOTE.match(address)
    if not found or is_local(address):
        return f"local:{address.removesuffix('/.git').rstrip('/').rpartition('/')[2]}"
    return re.sub(r"(?<=[:/])(?:/?home/|/?Users/|~)[^/]+", "~", found["short"] or found["scheme"] + found["rest"])
