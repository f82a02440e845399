"""An event loop for one thread. What runs in it needs no locks.

Work has three priorities: what other threads submit, then readable descriptors and timers, then background jobs. A
background job is a generator that runs one step at a time, so a container's start never waits behind a sweep.
"""

import logging
import os
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial

log = logging.getLogger(__name__)

Job = Callable[[], object]

_LONGEST_POLL = 86400  # `poll` refuses a timeout of more than 24 days.


class EventLoop:
    """It holds descriptors only while `run` runs, so it never needs closing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._submitted: deque[Job] = deque()
        self._timers: dict[Hashable, tuple[float, Job]] = {}
        self._background: dict[Hashable, Iterator[object]] = {}
        self._readers: dict[int, Job] = {}
        self._poll = select.poll()
        self._wakeup_fd: int | None = None
        self._wakeup_lock = threading.RLock()  # A signal handler may interrupt the thread that holds it.
        self._handles_signals = False
        self._busy_since: float | None = None
        self._stopping = False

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
        """Set a timer. If one with this key is set already, the earlier of the two is kept."""
        due = self.clock() + delay
        if key not in self._timers or due < self._timers[key][0]:
            self._timers[key] = (due, job)

    def every(self, key: Hashable, interval: float, job: Job) -> None:
        def again() -> None:
            self.every(key, interval, job)
            job()

        self.later(key, interval, again)

    def cancel(self, key: Hashable) -> None:
        self._timers.pop(key, None)

    def in_background(self, key: Hashable, slices: Iterator[object]) -> None:
        """Does nothing while a job with this key is still running."""
        self._background.setdefault(key, slices)

    def on_readable(self, fd: int, job: Job) -> None:
        self._readers[fd] = job
        self._poll.register(fd, select.POLLIN)

    def ignore(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._poll.unregister(fd)

    def handle_signals(self, jobs: Mapping[signal.Signals, Job] = {}) -> None:
        """Stop on SIGTERM and SIGINT, and run `jobs` on theirs. The main thread must call this, and then `run`."""
        self._handles_signals = True
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stop())
        for number in jobs:
            signal.signal(number, lambda received, _: self.submit(jobs[signal.Signals(received)]))

    def run(self) -> None:
        """Returns once `stop` has been called."""
        with ExitStack() as stack:
            read_end, self._wakeup_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            stack.callback(self._close_pipe, read_end, self._wakeup_fd)
            self.on_readable(read_end, partial(os.read, read_end, 4096))
            if self._handles_signals:  # The kernel may deliver a signal to any thread.
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._wakeup_fd))
            while not self._stopping:
                self.step(wait=True)

    def step(self, wait: bool = False) -> bool:
        """Run one iteration of the loop. Returns whether there was anything to do."""
        ready = self._poll.poll(self._poll_timeout() if wait else 0)
        busy = bool(ready or self._submitted)
        self._run_submitted()
        for fd, _ in ready:
            if fd in self._readers:
                self._run(self._readers[fd])
        now = self.clock()
        due = [key for key, (when, _) in self._timers.items() if when <= now]
        for key in due:
            self._run_submitted()
            if key in self._timers and self._timers[key][0] <= now:  # An earlier job may have cancelled it.
                self._run(self._timers.pop(key)[1])
        busy = busy or bool(due or self._background)
        self._run_submitted()
        if self._background:
            self._run(self._next_slice)
        return busy

    def log_error(self, error: Exception) -> None:
        """Every exception that a job did not expect ends here, and the loop goes on."""
        log.error("internal error", exc_info=error)

    def _poll_timeout(self) -> float | None:
        if self._submitted or self._background:
            return 0
        if not self._timers:
            return None
        wait = min(due for due, _ in self._timers.values()) - self.clock()
        return max(0, min(wait, _LONGEST_POLL)) * 1000

    def _wake(self) -> None:
        with self._wakeup_lock, suppress(BlockingIOError):  # A full pipe wakes the loop as well.
            if self._wakeup_fd is not None:
                os.write(self._wakeup_fd, b"\0")

    def _close_pipe(self, read_end: int, write_end: int) -> None:
        with self._wakeup_lock:
            self._wakeup_fd = None
        self.ignore(read_end)
        os.close(read_end)
        os.close(write_end)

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
                self._background[key] = slices  # The other background jobs come first.

    def _run(self, job: Job) -> None:
        self._busy_since = self.clock()
        try:
            job()
        except Exception as error:
            self.log_error(error)
        finally:
            self._busy_since = None
