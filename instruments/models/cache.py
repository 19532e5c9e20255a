"""A cache bounded in bytes, which forgets what was used least recently."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class HasNbytes(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=HasNbytes)


class LruCache:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._values: dict[Hashable, Any] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value: Value = self._values.pop(key) if key in self._values else make()
        if value.nbytes <= self.most_bytes:
            self._values[key] = value
        while sum(kept.nbytes for kept in self._values.values()) > self.most_bytes:
            del self._values[next(iter(self._values))]
        return value

    def clear(self) -> None:
        self._values.clear()
