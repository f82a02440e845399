"""Exponential back-off: when to try again after an error that persists."""

import logging
import random
import time
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)


class _Failure(NamedTuple):
    message: str
    delay: float
    retry_at: float


class Backoff(Generic[K]):
    """The keys that are failing, each with its message and the time of its next attempt. It sets no timer."""

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, first: float = 0.25, longest: float = 60.0, jitter: float = 0
    ) -> None:
        """`jitter` is the fraction by which a delay varies, so that a fleet does not call one server all at once."""
        self._clock, self._first, self._longest, self._jitter = clock, first, longest, jitter
        self._failures: dict[K, _Failure] = {}

    def failed(self, key: K, message: str = "", longest: float | None = None) -> float:
        """Returns how long to wait. A message is logged unless it is the same as last time, or empty."""
        before = self._failures.get(key)
        if message and (before is None or before.message != message):
            log.warning("%s; retrying with back-off", message)
        if before and self.remaining(key):  # It was tried early for another reason, which does not count.
            self._failures[key] = before._replace(message=message)
            return self.remaining(key)
        delay = min(before.delay * 2 if before else self._first, longest or self._longest)
        wait = delay * random.uniform(1 - self._jitter, 1 + self._jitter)
        self._failures[key] = _Failure(message, delay, self._clock() + wait)
        return wait

    def forget(self, key: K) -> None:
        self._failures.pop(key, None)

    def remaining(self, key: K) -> float:
        """How long until the key's next attempt; 0 if it may be tried now."""
        failure = self._failures.get(key)
        return max(0.0, failure.retry_at - self._clock()) if failure else 0.0

    def message(self, key: K) -> str:
        failure = self._failures.get(key)
        return failure.message if failure else ""

    def failing(self) -> list[K]:
        return list(self._failures)

    def next_retry(self, since: float | None = None) -> float | None:
        """How long until the first key may be tried, of those that still had to wait at `since`, by default now."""
        since = self._clock() if since is None else since
        waiting = (key for key, failure in self._failures.items() if failure.retry_at > since)
        return min(map(self.remaining, waiting), default=None)
