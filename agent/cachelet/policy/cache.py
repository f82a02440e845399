"""What was worked out from a pod's annotations, kept within a bound in bytes."""

from collections.abc import Callable, Hashable, Mapping
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cachelet.policy import limits
from cachelet.service.recent import Recent

V = TypeVar("V")

_CAPACITY_BYTES = 2 << 20
_PLAIN_BYTES = 6 << 10
_BYTES_PER_BYTE = 48  # Each 30 bytes of Koordinator's JSON become a setting, its notes and their text.


def estimated_bytes(annotations: Mapping[str, str]) -> int:
    """The memory of these annotations and of the request that they resolve to."""
    return _PLAIN_BYTES + _BYTES_PER_BYTE * limits.total_size(annotations)


class RequestCache(Generic[V]):
    """It has the newest values, and every one that is still in use. It takes no lock."""

    def __init__(self) -> None:
        self._recent: Recent[Hashable, V] = Recent(_CAPACITY_BYTES)
        # A stream of edits pushes everything out of `_recent`, but must not have other pods' annotations parsed again.
        self._alive: WeakValueDictionary[Hashable, V] = WeakValueDictionary()

    def get(self, annotations: Mapping[str, str], context: Hashable, compute: Callable[[], V]) -> V:
        """`context` is all that the value depends on besides the annotations."""
        key = (frozenset(annotations.items()), context)
        if (value := self._alive.get(key)) is None:
            value = self._alive[key] = compute()
            self._recent.put(key, value, estimated_bytes(annotations))
        return value
