"""The loop that a hook runs in. All of a hook's work happens on this one thread, so the hook needs no locks.

Work comes in three ranks: what other threads submit, then events and timers, then background jobs. A background job
is a generator and runs one slice at a time, so a container's start never waits behind a sweep.
"""

import logging
import os
import select
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial

log = logging.getLogger(__name__)

Job = Callable[[], object]


class Reconciler:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._submitted: deque[Job] = deque()
        self._timers: dict[Hashable, tuple[float, Job]] = {}
        self._background: dict[Hashable, Iterator[object]] = {}
        self._readers: dict[int, Job] = {}
        self._poll = select.poll()
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._busy_since: float | None = None
        self._stopping = False
        self.on_readable(self._woken, partial(os.read, self._woken, 4096))

    def __del__(self) -> None:
        os.close(self._woken)
        os.close(self._waker)

    def signal_fd(self) -> int:
        """For `signal.set_wakeup_fd`."""
        return self._waker

    def _wake(self) -> None:
        with suppress(BlockingIOError):  # it has been woken enough
            os.write(self._waker, b"\0")

    def submit(self, job: Job) -> None:
        """Safe from any thread."""
        self._submitted.append(job)
        self._wake()

    def stop(self) -> None:
        """Safe from any thread."""
        self._stopping = True
        self._wake()

    def stalled_for(self) -> float:
        """How long the current job has been running. Safe from any thread."""
        since = self._busy_since
        return 0.0 if since is None else self.clock() - since

    def later(self, key: Hashable, delay: float, job: Job) -> None:
        """Of two timers with one key, the earlier stands."""
        due = self.clock() + delay
        if key not in self._timers or due < self._timers[key][0]:
            self._timers[key] = (due, job)

    def every(self, key: Hashable, interval: float, job: Job) -> None:
        def again() -> None:
            self.every(key, interval, job)
            job()

        self.later(key, interval, again)

    def in_background(self, key: Hashable, slices: Iterator[object]) -> None:
        """Does nothing while a job with this key is still running."""
        self._background.setdefault(key, slices)

    def on_readable(self, fd: int, job: Job) -> None:
        self._readers[fd] = job
        self._poll.register(fd, select.POLLIN)

    def ignore(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._poll.unregister(fd)

    def run(self) -> None:
        while not self._stopping:
            self.step(wait=True)

    def step(self, wait: bool = False) -> bool:
        """One turn of the loop. Returns whether there was anything to do."""
        timeout: float | None = 0
        if wait and not self._background:
            timeout = (
                max(0, min(due for due, _ in self._timers.values()) - self.clock()) * 1000 if self._timers else None
            )
        ready = self._poll.poll(timeout)
        self._run_submitted()
        for fd, _ in ready:
            if fd in self._readers:
                self._run(self._readers[fd])
        now = self.clock()
        due = [key for key, (when, _) in self._timers.items() if when <= now]
        for key in due:
            self._run_submitted()
            self._run(self._timers.pop(key)[1])
        busy = bool(ready or due or self._background)
        self._run_submitted()
        if self._background:
            self._run(self._next_slice)
        return busy

    def _run_submitted(self) -> None:
        for _ in range(len(self._submitted)):
            self._run(self._submitted.popleft())

    def _next_slice(self) -> None:
        key, slices = next(iter(self._background.items()))
        unfinished = False
        try:
            unfinished = next(slices, self) is not self
        finally:
            del self._background[key]
            if unfinished:
                self._background[key] = slices  # to the back of the line

    def _run(self, job: Job) -> None:
        self._busy_since = self.clock()
        try:
            job()
        except Exception:
            log.exception("internal error; the next sweep tries again")
        finally:
            self._busy_since = None
