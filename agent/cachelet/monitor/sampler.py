"""The one thread that reads counters. Concurrent callers share one reading, which is cached for a short time."""

import threading
import time

from cachelet.monitor.limits import LimitWatch
from cachelet.monitor.reader import Reading, UsageReader
from cachelet.resctrl.port import Resctrl
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore

FRESH = 0.5  # the least time for which a reading is cached, in seconds
TIMEOUT = 5.0  # half of Prometheus's default timeout
# Every read takes resctrl's one mutex and interrupts a CPU, so a large node rests this many times as long as it read.
_REST = 9
_LONGEST_REST = 5.0


class Sampler:
    def __init__(self, fs: Resctrl, status: StatusStore) -> None:
        self._status = status
        self._loop = EventLoop()
        self._reader = UsageReader(fs, time.monotonic)
        self._limits = LimitWatch(fs, time.monotonic)
        self._lock = threading.Lock()
        self._reading: Reading | None = None
        self._fresh_until = 0.0
        self._pending: tuple[threading.Event, float] | None = None  # the reading under way, and when to give up on it

    def start(self) -> None:
        self._loop.submit(self._check_limits)
        threading.Thread(target=self._loop.run, name="monitor", daemon=True).start()

    def stop(self) -> None:
        """Does not wait, as the thread may be stuck in the kernel."""
        self._loop.stop()

    def reading(self) -> Reading | None:
        """None if the kernel does not answer in time. Safe from any thread."""
        with self._lock:
            if not self._pending and time.monotonic() >= self._fresh_until:
                self._pending = (threading.Event(), time.monotonic() + TIMEOUT)
                self._loop.submit(self._read)
            pending = self._pending
        on_time = not pending or pending[0].wait(pending[1] - time.monotonic())
        return self._reading if on_time else None

    def _check_limits(self) -> None:
        try:
            self._status.set_limit_verdicts(self._limits.check(self._status.node()))
        finally:
            self._loop.later("limits", self._limits.interval, self._check_limits)

    def _read(self) -> None:
        began, reading = time.monotonic(), None
        try:
            reading = self._reader.read(self._status.node())
        finally:
            ended = time.monotonic()
            with self._lock:
                assert self._pending
                done, self._pending, self._reading = self._pending[0], None, reading
                self._fresh_until = ended + min(max(FRESH, _REST * (ended - began)), _LONGEST_REST)
            done.set()
