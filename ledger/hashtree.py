"""A hash tree of fixed depth over text records, so that reading one proves its value, or its absence. No I/O.

A record's address is the SHA-256 of its key. Each node is a JSON object from its children's names to their SHA-256s,
and a name is a prefix of the addresses below it: the root is "", under it lie 256 nodes, and under each of those
16 buckets of records.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

_NAME_LENGTHS = (0, 2, 3, 64)
_PARENT_LENGTH = {length: parent for parent, length in pairwise(_NAME_LENGTHS)}


class Altered(Exception):
    """The index does not match its seal."""


class TreeUpdate(NamedTuple):
    root: str | None
    nodes: dict[str, bytes]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def key_bytes(key: str) -> bytes:
    """A key to look up may come from a command line, and so need not be valid Unicode."""
    return key.encode(errors="surrogatepass")


class HashTree:
    def __init__(self, root: str | None, load_node: Callable[[str], bytes | None]) -> None:
        self.root = root
        self._load_node = load_node
        self._nodes: dict[str, dict[str, str]] = {}  # by digest, so no update makes one stale

    def check(self, key: str, value: bytes | None) -> None:
        """Raises `Altered` unless `value` is the record under `key`."""
        if self._digest_of(digest(key_bytes(key))) != (None if value is None else digest(value)):
            raise Altered(f"the record {key!r} was changed, added or deleted")

    def updated(self, changes: Mapping[str, str]) -> TreeUpdate:
        """The root and the nodes that `changes` would give. The tree itself stays as it is."""
        changed = {digest(key_bytes(key)): digest(value.encode()) for key, value in changes.items()}
        nodes: dict[str, bytes] = {}
        for length in reversed(_NAME_LENGTHS[:-1]):
            parents: defaultdict[str, dict[str, str]] = defaultdict(dict)
            for name, child in changed.items():
                parents[name[:length]][name] = child
            for name, children in parents.items():
                nodes[name] = json.dumps(
                    self._children(name) | children, sort_keys=True, separators=(",", ":")
                ).encode()
            changed = {name: digest(nodes[name]) for name in parents}
        return TreeUpdate(changed.get("", self.root), nodes)

    def addresses(self, name: str = "") -> Iterator[str]:
        """Every record's address, checking each node on the way."""
        if len(name) == _NAME_LENGTHS[-1]:
            yield name
        else:
            for child in self._children(name):
                yield from self.addresses(child)

    def _digest_of(self, name: str) -> str | None:
        return self._children(name[: _PARENT_LENGTH[len(name)]]).get(name) if name else self.root

    def _children(self, name: str) -> dict[str, str]:
        expected = self._digest_of(name)
        if expected is None:
            return {}
        if expected not in self._nodes:
            data = self._load_node(name)
            if data is None or digest(data) != expected:
                raise Altered("a node of its hash tree was changed or deleted")
            self._nodes[expected] = json.loads(data)
        return self._nodes[expected]
