"""The one thread that reads counters. However many ask, there is one reading at a time, and it serves for a while."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cachelet.control.manager import Manager
from cachelet.control.view import NodeView, PodView
from cachelet.monitor.limits import LimitWatch, Verdict
from cachelet.monitor.reader import Reading, UsageReader
from cachelet.resctrl.port import Resctrl
from cachelet.service.loop import EventLoop

FRESH = 0.5  # seconds for which a reading serves, at least
PATIENCE = 5.0  # half of Prometheus's default timeout
# Every read takes resctrl's one mutex and interrupts a CPU, so a large node rests this many times as long as it read.
_REST = 9
_LONGEST_REST = 5.0


class Snapshot(NamedTuple):
    """The pods as they are now, and their counters as they just were."""

    node: NodeView
    views: Mapping[str, PodView]
    reading: Reading | None  # None if the kernel did not answer in time
    verdicts: tuple[Verdict, ...]

    def breaches(self) -> dict[str, str]:
        """By uid, for the pods whose limit has been judged. Empty text if it holds."""
        return {uid: verdict.breach for verdict in self.verdicts for uid in verdict.pods}

    def named(self) -> dict[str, str]:
        """The uid of each name. A StatefulSet's new pod can come before the old one has gone, and then has it."""
        pods = sorted((view.pod for view in self.views.values() if view.pod), key=lambda pod: pod.created)
        return dict(sorted({pod.key: pod.uid for pod in pods}.items()))


class Sampler:
    def __init__(self, fs: Resctrl, manager: Manager, warn: Callable[[str, str], object]) -> None:
        self._manager = manager
        self._loop = EventLoop()
        self._ledger = UsageReader(fs, time.monotonic)
        self.limits = LimitWatch(fs, time.monotonic, warn)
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

    def snapshot(self) -> Snapshot:
        """Safe from any thread."""
        with self._lock:
            if not self._pending and time.monotonic() >= self._fresh_until:
                self._pending = (threading.Event(), time.monotonic() + PATIENCE)
                self._loop.submit(self._read)
            pending = self._pending
        on_time = not pending or pending[0].wait(pending[1] - time.monotonic())
        return Snapshot(*self._current(), self._reading if on_time else None, self.limits.verdicts)

    def _current(self) -> tuple[NodeView, dict[str, PodView]]:
        return self._manager.node, dict(self._manager.views)

    def _check_limits(self) -> None:
        try:
            self.limits.check(*self._current())
        finally:
            self._loop.later("limits", self.limits.interval, self._check_limits)

    def _read(self) -> None:
        began, reading = time.monotonic(), None
        try:
            reading = self._ledger.read(*self._current())
        finally:
            ended = time.monotonic()
            with self._lock:
                assert self._pending
                done, self._pending, self._reading = self._pending[0], None, reading
                self._fresh_until = ended + min(max(FRESH, _REST * (ended - began)), _LONGEST_REST)
            done.set()
