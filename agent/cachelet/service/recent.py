"""A memory of bounded size, for caches and for facts about pods that no later event is sure to clear."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """A map that forgets the entries which were written longest ago, once their sizes add up to over `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def __contains__(self, key: K) -> bool:
        return key in self._entries

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def values(self) -> Iterator[V]:
        return (value for value, _ in self._entries.values())

    def put(self, key: K, value: V, size: int = 1) -> None:
        self.pop(key)
        self._entries[key] = (value, size)
        self._used += size
        while self._used > self._capacity:
            self.pop(next(iter(self._entries)))

    def pop(self, key: K) -> V | None:
        value, size = self._entries.pop(key, (None, 0))
        self._used -= size
        return value
