"""Waits for a condition. The limits only end a test that has failed; nothing is judged by the clock."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 60.0


def _tries(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    pause = 0.02
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)  # under emulation, frequent polling slows down what it waits for
        yield


def wait_for(what: str, holds: Callable[[], T], seconds: float = PATIENCE) -> T:
    """Returns the first true value of `holds()`."""
    __tracebackhide__ = True
    for _ in _tries(seconds):
        if value := holds():
            return value
    raise AssertionError(f"not within {seconds:g} s: {what}")


def wait_until_equal(read: Callable[[], T], expected: T, seconds: float = PATIENCE) -> None:
    """Like `wait_for`, but a failure shows the last value read."""
    __tracebackhide__ = True
    for _ in _tries(seconds):
        if (actual := read()) == expected:
            return
    raise AssertionError(f"after {seconds:g} s\n  expected {expected!r}\n  but got  {actual!r}")
