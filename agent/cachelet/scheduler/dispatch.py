"""The error dispatcher. Handlers run on its thread, one failure at a time, so they may do I/O."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from cachelet.kube.events import Events
from cachelet.scheduler.engine import DEFAULT_PROFILE, Engine, PluginError
from cachelet.scheduler.plugin import ErrorHandler, Failure, FailureKind, PostErrorHandler
from cachelet.scheduler.protocol import estimated_bytes
from cachelet.scheduler.refusal import Unschedulable

log = logging.getLogger(__name__)

_BACKLOG_BYTES = 32 << 20
_BYTES_PER_FAILURE = 32 << 10  # This also bounds their number.
_BYTES_PER_REFUSAL = 40  # an entry of a dict; the names and the refusals themselves are shared


class ErrorDispatcher:
    def __init__(self, engine: Engine, events: Events, on_report: Callable[[FailureKind], object]) -> None:
        self._engine, self._events, self._on_report = engine, events, on_report
        self._queue: queue.SimpleQueue[tuple[Failure, int] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._queued_bytes = 0

    def start(self) -> None:
        threading.Thread(target=self._run, name="errors", daemon=True).start()

    def stop(self) -> None:
        self._queue.put(None)

    def report(self, failure: Failure) -> None:
        """Safe from any thread, and never blocks."""
        self._on_report(failure.kind)
        size = _BYTES_PER_FAILURE + estimated_bytes(failure.cycle.manifest) + _BYTES_PER_REFUSAL * len(failure.refusals)
        with self._lock:
            if self._queued_bytes < _BACKLOG_BYTES:
                self._queued_bytes += size
                self._queue.put((failure, size))
                return
        log.warning("the error handlers are the limit of %d MiB behind; skipping them for one", _BACKLOG_BYTES >> 20)
        self._default(failure)

    def _run(self) -> None:
        while queued := self._queue.get():
            failure, size = queued
            with self._lock:
                self._queued_bytes -= size
            self.dispatch(failure)

    def dispatch(self, failure: Failure) -> None:
        try:
            profile = self._engine.profile(failure.cycle)
        except Unschedulable:
            profile = self._engine.profiles[DEFAULT_PROFILE]
        if not any(self._claims(plugin, plugin.handle_error, failure) for plugin in profile.at(ErrorHandler)):
            self._default(failure)
        any(self._claims(plugin, plugin.after_error, failure) for plugin in profile.at(PostErrorHandler))

    def _claims(self, plugin: object, handler: Callable[[Failure], bool], failure: Failure) -> bool:
        with suppress(PluginError, Unschedulable), self._engine.guard(plugin):
            return bool(handler(failure))
        return False

    def _default(self, failure: Failure) -> None:
        self._events.emit(failure.cycle.subject, failure.kind.value, failure.message, warning=True)
