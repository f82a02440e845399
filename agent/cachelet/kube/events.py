"""Events. They are best effort: a repeat raises a count, and a flood or a long outage loses the oldest."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from cachelet.kube.api import Api, ApiError, Json, format_time, path_of
from cachelet.kube.write_queue import WriteQueue

_MAX_MESSAGE_BYTES = 1024
_REMEMBERED = 1024
_REPEAT_PAUSE = 10.0


class Subject(NamedTuple):
    """What an event is about. `kubectl describe` finds events by the uid, so it must be the object's own."""

    api_version: str
    kind: str
    name: str
    uid: str
    namespace: str = ""


class _Event(NamedTuple):
    subject: Subject
    reason: str
    message: str
    warning: bool


@dataclass
class _Series:
    name: str
    first: float
    last: float
    count: int = 0
    written: int = 0  # the count that the API server has


def cut(text: str, limit: int = _MAX_MESSAGE_BYTES) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "..."


class Events:
    """Needs the rights to create and patch `events`."""

    def __init__(
        self, api: Api, component: str, host: str = "", on_problem: Callable[[str], object] = lambda problem: None
    ) -> None:
        self._api, self._component, self._host = api, component, host
        self._series: dict[_Event, _Series] = {}  # the most recent last
        self._lock = threading.Lock()
        self.queue: WriteQueue[_Event] = WriteQueue(
            "events", self._write, per_second=5, burst=50, on_problem=on_problem
        )

    def start(self) -> None:
        self.queue.start()

    def stop(self) -> None:
        self.queue.stop()

    def emit(self, subject: Subject, reason: str, message: str, warning: bool = False) -> None:
        """Safe from any thread, and never blocks."""
        event, now = _Event(subject, reason, cut(message), warning), time.time()
        with self._lock:
            series = self._series.pop(event, None) or _Series(_name(subject), now, now)
            repeating = series.count > 1 and now - series.last < _REPEAT_PAUSE
            series.count, series.last = series.count + 1, now
            self._series[event] = series
            if len(self._series) > _REMEMBERED:
                # The namespace with the most events loses one, so that its flood costs no other namespace theirs.
                [(busiest, _)] = Counter(each.subject.namespace for each in self._series).most_common(1)
                del self._series[next(each for each in self._series if each.subject.namespace == busiest)]
        self.queue.add(event, _REPEAT_PAUSE if repeating else 0)

    def _write(self, event: _Event) -> bool:
        series = self._series.get(event)
        if series is None or series.written == (count := series.count):
            return False
        namespace = event.subject.namespace or "default"
        count_fields = {"count": count, "lastTimestamp": format_time(series.last)}
        try:
            if series.written:
                self._api.patch(path_of("v1", "events", series.name, namespace), count_fields)
            else:
                self._api.create(path_of("v1", "events", namespace=namespace), self._body(event, series) | count_fields)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and series.written:  # events expire
                series.written = 0
                return self._write(event)
            # It exists if the answer to an earlier attempt was lost; or its namespace is gone, or going.
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND) and "being terminated" not in str(error):
                raise
        series.written = count
        return True

    def _body(self, event: _Event, series: _Series) -> Json:
        subject = event.subject
        return {
            "metadata": {"name": series.name},
            "involvedObject": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "name": subject.name,
                "uid": subject.uid,
                "namespace": subject.namespace,
            },
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "firstTimestamp": format_time(series.first),
            "source": {"component": self._component, "host": self._host},
            "reportingComponent": self._component,
            "reportingInstance": self._host,
        }


def _name(subject: Subject) -> str:
    return f"{subject.name[:230].rstrip('.-')}.{time.time_ns():x}"
