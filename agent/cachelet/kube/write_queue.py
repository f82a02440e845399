"""Writes to the API server, on a thread of their own: merged by key, rate-limited and retried."""

import logging
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachelet.kube.api import ApiError
from cachelet.service.backoff import Backoff
from cachelet.service.loop import EventLoop
from cachelet.service.queue import Retry, WorkQueue
from cachelet.service.rate_limit import TokenBucket

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_LONGEST_DELAY = 10.0
_LONGEST_DELAY_IF_REFUSED = 30.0
_LONGEST_PAUSE = 5.0


class WriteQueue(Generic[K]):
    def __init__(
        self,
        what: str,
        write: Callable[[K], bool],
        per_second: float,
        burst: float,
        on_problem: Callable[[str], object] = lambda problem: None,
        loop: EventLoop | None = None,
    ) -> None:
        """`write` returns whether it made a request. If it raises, it is called again later.

        `on_problem` is given each new value of `problem`.
        """
        self._what, self._write, self._on_problem = what, write, on_problem
        self._loop = loop = loop or EventLoop()
        self._requests = TokenBucket(loop.clock, per_second, burst)
        self._outage: Backoff[None] = Backoff(loop.clock, longest=_LONGEST_PAUSE)  # This holds back every key.
        self._queue: WorkQueue[K] = WorkQueue(loop, self._attempt, Backoff(loop.clock, jitter=0.25), self._pause)
        self._thread = threading.Thread(target=loop.run, name=f"write {what}", daemon=True)
        self._logged_status: int | None = None
        self.problem = ""  # why writes are failing

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float = 0.0) -> None:
        """Drops what is waiting. Waits for a write that is under way for at most `timeout` seconds."""
        self._loop.stop()
        if timeout and self._thread.is_alive():
            self._thread.join(timeout)

    def add(self, key: K, delay: float = 0.0) -> None:
        """Safe from any thread, and never blocks. Of two delays for one key, the one that ends first is kept."""
        self._queue.add_threadsafe(key, delay)

    def _pause(self) -> float:
        return max(self._outage.remaining(None), self._requests.delay())

    def _attempt(self, key: K) -> None:
        try:
            if self._write(key):
                self._requests.spend()
                self._outage.forget(None)
        except ApiError as error:
            self._requests.spend()
            self._failed(error)
            raise Retry(longest=_LONGEST_DELAY if error.transient else _LONGEST_DELAY_IF_REFUSED) from error
        if self.problem and self._queue.backoff.failing() in ([], [key]):
            self._logged_status = None
            self._set_problem("")
            log.info("writing %s again", self._what)

    def _failed(self, error: ApiError) -> None:
        self._set_problem(f"cannot write {self._what}: {error}")
        if error.status != self._logged_status:
            self._logged_status = error.status
            log.warning("%s; retrying with back-off", self.problem)
        if error.transient:
            self._outage.failed(None)
        else:
            self._outage.forget(None)

    def _set_problem(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self._on_problem(problem)
