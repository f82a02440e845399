"""Passes a runtime's events to the agent. An exception in the agent is logged, and never fails the runtime's call."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from cachelet.pod import Pod, RuntimeEvents, Source, is_safe_uid
from cachelet.service.recent import Recent
from cachelet.text import printable

log = logging.getLogger(__name__)

T = TypeVar("T")

# gRPC carries a reason in a trailer of at most 8 KiB, where a byte may take three.
_MAX_REASON_BYTES = 2048


class Reporter:
    def __init__(self, source: Source, events: RuntimeEvents) -> None:
        self._source = source
        self._events = events
        self._lock = threading.Lock()
        self._ignored: Recent[str, None] = Recent(256)

    def accepts(self, uid: str) -> bool:
        """Returns whether the uid can be part of a group's name, and warns once about each that cannot."""
        if is_safe_uid(uid):
            return True
        shown = uid[:160]
        with self._lock:
            known = shown in self._ignored
            self._ignored.put(shown, None)
        if not known:
            log.warning("%s: ignoring the pod with the uid %r, which cannot name a group", self._source, shown)
        return False

    def pod_running(self, pod: Pod, pid: int = 0) -> None:
        self._call(self._events.pod_running, pod, (pid,) if pid else ())

    def pod_stopped(self, uid: str) -> None:
        self._call(self._events.pod_stopped, uid)

    def container_creating(self, pod: Pod) -> str | None:
        """Returns why the container is refused, as text that both ttrpc and gRPC can carry, or None."""
        reason = self._call(self._events.container_creating, pod)
        if reason is None:
            return None
        return printable(reason).encode()[:_MAX_REASON_BYTES].decode(errors="ignore")

    def container_starting(self, pod: Pod, pid: int = 0) -> None:
        self._call(self._events.container_starting, pod, (pid,) if pid else ())

    def synchronize(self, pods: Sequence[Pod], idle: Sequence[Pod] = ()) -> None:
        self._call(self._events.synchronize, pods, idle)

    def link_changed(self, connected: bool, detail: str) -> None:
        self._call(self._events.link_changed, connected, detail)

    def _call(self, event: Callable[..., T], *arguments: object) -> T | None:
        try:
            return event(self._source, *arguments)
        except Exception:
            log.exception("%s: an event could not be handled, and the runtime goes on without it", self._source)
            return None
