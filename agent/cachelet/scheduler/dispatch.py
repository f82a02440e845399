"""The error dispatcher. Handlers run on its thread, one failure at a time, so they may do I/O."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from cachelet.kube.events import Events
from cachelet.scheduler.engine import DEFAULT_PROFILE, Engine, PluginError
from cachelet.scheduler.plugin import ErrorHandler, Failure, FailureKind, PostErrorHandler
from cachelet.scheduler.refusal import Unschedulable

log = logging.getLogger(__name__)

_BACKLOG = 1000


class ErrorDispatcher:
    def __init__(self, engine: Engine, events: Events, on_report: Callable[[FailureKind], object]) -> None:
        self._engine, self._events, self._on_report = engine, events, on_report
        self._queue: queue.Queue[Failure | None] = queue.Queue(_BACKLOG)

    def start(self) -> None:
        threading.Thread(target=self._run, name="errors", daemon=True).start()

    def stop(self) -> None:
        with suppress(queue.Full):
            self._queue.put_nowait(None)

    def report(self, failure: Failure) -> None:
        """Safe from any thread, and never blocks."""
        self._on_report(failure.kind)
        try:
            self._queue.put_nowait(failure)
        except queue.Full:
            log.warning("the error handlers are %d failures behind; skipping them for one", _BACKLOG)
            self._default(failure)

    def _run(self) -> None:
        while failure := self._queue.get():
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
