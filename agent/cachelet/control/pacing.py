"""Back-off and a rate limit under the names that docs/hooks.md offers. cachelet itself uses `service/`."""

from cachelet.service import backoff
from cachelet.service.loop import EventLoop, Job
from cachelet.service.rate_limit import TokenBucket


class Backoff:
    """Failures by key. Each is logged once, and `retry` is called whenever one is due to be tried again."""

    def __init__(self, loop: EventLoop, retry: Job) -> None:
        self._loop, self._retry = loop, retry
        self._failures: backoff.Backoff[str] = backoff.Backoff(loop.clock)

    def failed(self, key: str, message: str = "") -> None:
        self._loop.later((self, key), self._failures.failed(key, message), self._retry)

    def clear(self, key: str) -> None:
        self._failures.forget(key)
        self._loop.cancel((self, key))

    def must_wait(self, key: str) -> bool:
        return self._failures.remaining(key) > 0

    def message(self, key: str) -> str:
        return self._failures.message(key)

    def failing(self) -> list[str]:
        return self._failures.failing()


class Budget(TokenBucket):
    def __init__(self, loop: EventLoop, per_second: float, burst: float) -> None:
        super().__init__(loop.clock, per_second, burst)
