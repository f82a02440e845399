"""Letting hooks run during a long computation.

A thread that comes back from a system call waits up to 5 ms for one that computes to give up the interpreter's lock,
and a hook makes dozens of calls.
"""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def yield_gil(items: Iterable[T], every: int = 1) -> Iterator[T]:
    for count, item in enumerate(items, 1):
        yield item
        if count % every == 0:
            time.sleep(0)
