"""A token bucket, which bounds the work that a flood of events can cause."""

from collections.abc import Callable


class TokenBucket:
    def __init__(self, clock: Callable[[], float], per_second: float, burst: float) -> None:
        self._clock, self._rate, self._burst = clock, per_second, burst
        self._tokens, self._at = burst, clock()

    def delay(self) -> float:
        """How long until there is a token to spend."""
        now = self._clock()
        self._tokens, self._at = min(self._burst, self._tokens + (now - self._at) * self._rate), now
        return max(0.0, (1 - self._tokens) / self._rate)

    def spend(self, tokens: float = 1) -> None:
        self.delay()
        self._tokens = max(0.0, self._tokens - tokens)
