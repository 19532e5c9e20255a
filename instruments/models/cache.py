"""A cache bounded in bytes, which forgets what was used least recently."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")


class LruCache(LRUCache[Hashable, Any]):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(most_bytes, lambda value: value.nbytes)

    def fetch(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value: Value = self[key] if key in self else make()
        if self.getsizeof(value) <= self.maxsize:
            self[key] = value
        return value
