"""Slowing down: after an error that persists, and under a flood of events."""

import logging
from dataclasses import dataclass

from cachelet.control.reconciler import Job, Reconciler

log = logging.getLogger(__name__)

_FIRST_DELAY = 0.25
_LONGEST_DELAY = 60.0


@dataclass
class _Failure:
    message: str
    delay: float
    retry_at: float


class Backoff:
    """Failures by key. Each is logged once, and tried again ever more slowly."""

    def __init__(self, loop: Reconciler, retry: Job) -> None:
        self._loop, self._retry = loop, retry
        self._failures: dict[str, _Failure] = {}

    def failed(self, key: str, message: str = "") -> None:
        """Without a message, the failure is an expected one and is not logged."""
        before = self._failures.get(key)
        if message and (before is None or before.message != message):
            log.warning("%s; retrying with back-off", message)
        if before and self.must_wait(key):  # tried early for another reason
            before.message = message
            return
        delay = min(before.delay * 2, _LONGEST_DELAY) if before else _FIRST_DELAY
        self._failures[key] = _Failure(message, delay, self._loop.clock() + delay)
        self._loop.later(self, delay, self._due)

    def clear(self, key: str) -> None:
        self._failures.pop(key, None)

    def must_wait(self, key: str) -> bool:
        failure = self._failures.get(key)
        return failure is not None and failure.retry_at > self._loop.clock()

    def message(self, key: str) -> str:
        failure = self._failures.get(key)
        return failure.message if failure else ""

    def failing(self) -> list[str]:
        return list(self._failures)

    def _due(self) -> None:
        now = self._loop.clock()
        if waits := [failure.retry_at - now for failure in self._failures.values() if failure.retry_at > now]:
            self._loop.later(self, min(waits), self._due)
        self._retry()


class Budget:
    """A token bucket."""

    def __init__(self, loop: Reconciler, per_second: float, burst: float) -> None:
        self._clock, self._rate, self._burst = loop.clock, per_second, burst
        self._tokens, self._at = burst, loop.clock()

    def delay(self) -> float:
        """How long until there is a token to spend."""
        now = self._clock()
        self._tokens, self._at = min(self._burst, self._tokens + (now - self._at) * self._rate), now
        return max(0.0, (1 - self._tokens) / self._rate)

    def spend(self, tokens: float = 1) -> None:
        self.delay()
        self._tokens = max(0.0, self._tokens - tokens)
