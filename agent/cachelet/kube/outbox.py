"""Writes to the API server, off the caller's thread: merged by key, rate-limited and retried."""

import logging
import random
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from cachelet.control.pacing import Budget
from cachelet.control.reconciler import Reconciler
from cachelet.kube.api import ApiError

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_FIRST_DELAY = 0.25
_LONGEST_DELAY = 10.0
_LONGEST_DELAY_IF_REFUSED = 30.0


class Outbox(Generic[K]):
    """A key names a thing to bring up to date, not a change: `write` looks at how things are when its turn comes."""

    def __init__(self, what: str, write: Callable[[K], bool], per_second: float, burst: float) -> None:
        """`write` returns whether it made a request. If it raises ApiError, it is called again later."""
        self._what, self._write = what, write
        self._loop = Reconciler()
        self._budget = Budget(self._loop, per_second, burst)
        self._thread = threading.Thread(target=self._loop.run, name=f"write {what}", daemon=True)
        self._line: dict[K, None] = {}
        self._delays: dict[K, float] = {}
        self._pause = 0.0  # for all keys, while the API server is away
        self._last_status: int | None = None
        self.trouble = ""  # why writes are failing

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float = 0.0) -> None:
        """Drops what is waiting. Waits for a write that is under way for at most `patience` seconds."""
        self._loop.stop()
        if patience and self._thread.is_alive():
            self._thread.join(patience)

    def add(self, key: K, delay: float = 0.0) -> None:
        """Safe from any thread, and never blocks. Of two delays for one key, the one that ends first stands."""
        self._loop.submit(partial(self._later, key, delay))

    def _later(self, key: K, delay: float) -> None:
        self._loop.later(("due", key), delay, partial(self._join, key))

    def _join(self, key: K) -> None:
        if not self._line:
            self._loop.later("next", self._budget.delay(), self._next)
        self._line[key] = None

    def _next(self) -> None:
        key = next(iter(self._line))
        del self._line[key]
        try:
            self._attempt(key)
        finally:
            if self._line:
                self._loop.later("next", max(self._pause, self._budget.delay()), self._next)

    def _attempt(self, key: K) -> None:
        try:
            if self._write(key):
                self._budget.spend()
                self._pause = 0.0
        except ApiError as error:
            self._budget.spend()
            self._failed(key, error)
            return
        self._delays.pop(key, None)
        if self.trouble and not self._delays:
            self.trouble, self._last_status, self._pause = "", None, 0.0
            log.info("writing %s again", self._what)

    def _failed(self, key: K, error: ApiError) -> None:
        self.trouble = f"cannot write {self._what}: {error}"
        if error.status != self._last_status:
            self._last_status = error.status
            log.warning("%s; retrying with back-off", self.trouble)
        longest = _LONGEST_DELAY if error.transient else _LONGEST_DELAY_IF_REFUSED
        delay = self._delays[key] = min(max(self._delays.get(key, 0) * 2, _FIRST_DELAY), longest)
        self._pause = min(max(self._pause * 2, _FIRST_DELAY), _LONGEST_DELAY / 2) if error.transient else 0.0
        self._later(key, delay * random.uniform(0.75, 1.25))
