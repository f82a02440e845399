"""A keyed work queue, like client-go's: a key is queued once, and one that fails comes back with back-off."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Generic, TypeVar

from cachelet.service.backoff import Backoff
from cachelet.service.loop import EventLoop

K = TypeVar("K", bound=Hashable)


class Retry(Exception):
    """An expected failure of a key. A message is logged once. `longest` overrides the back-off's longest delay."""

    def __init__(self, message: str = "", longest: float | None = None) -> None:
        super().__init__(message)
        self.longest = longest


class WorkQueue(Generic[K]):
    """A key names a thing to bring up to date, not a change: `process` looks at how things are when its turn comes.

    Keys are processed in the loop's background, one at a time. Only `add_threadsafe` may be called from another thread.
    """

    def __init__(
        self,
        loop: EventLoop,
        process: Callable[[K], object],
        backoff: Backoff[K] | None = None,
        pause: Callable[[], float] = lambda: 0.0,
    ) -> None:
        """`pause` says how long the whole queue must wait before its next key, as `TokenBucket.delay` does."""
        self._loop, self._process, self._pause = loop, process, pause
        self.backoff: Backoff[K] = backoff or Backoff(loop.clock)
        self._ready: dict[K, None] = {}  # oldest first
        self._errors: dict[K, tuple[type, str]] = {}  # the unexpected exception that was last logged for each key

    def __contains__(self, key: K) -> bool:
        return key in self._ready

    def add(self, key: K, delay: float = 0.0) -> None:
        """Of two delays for one key, the one that ends first is kept."""
        if delay:
            self._loop.later((self, "delayed", key), delay, partial(self.add, key))
        else:
            self._ready[key] = None
            self._resume()

    def add_threadsafe(self, key: K, delay: float = 0.0) -> None:
        self._loop.submit(partial(self.add, key, delay))

    def process_now(self, key: K) -> None:
        """Process a key ahead of the queue, whatever its back-off says. It is forgotten only if that succeeds."""
        self._ready.pop(key, None)
        try:
            self._process(key)
        except Retry as failure:
            self.retry(key, str(failure), failure.longest)
        except Exception as error:
            self.retry(key)
            if self._errors.get(key) != (logged := (type(error), str(error))):
                self._errors[key] = logged
                self._loop.log_error(error)
        else:
            self._forget_failure(key)

    def retry(self, key: K, message: str = "", longest: float | None = None) -> None:
        """Record a failure of a key, and add the key again when its back-off ends."""
        self._loop.later((self, "retry", key), self.backoff.failed(key, message, longest), partial(self.add, key))

    def discard(self, key: K) -> None:
        """Drop all that is known of a key whose thing is gone."""
        self._ready.pop(key, None)
        self._loop.cancel((self, "delayed", key))
        self._forget_failure(key)

    def _forget_failure(self, key: K) -> None:
        self.backoff.forget(key)
        self._errors.pop(key, None)
        self._loop.cancel((self, "retry", key))

    def _resume(self) -> None:
        self._loop.in_background(self, self._drain())

    def _drain(self) -> Iterator[None]:
        while self._ready:
            if pause := self._pause():
                self._loop.later(self, pause, self._resume)
                return
            self.process_now(next(iter(self._ready)))
            yield
