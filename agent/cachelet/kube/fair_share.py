"""Gives each namespace a bounded rate of edits, so that none can take the time that other pods wait for."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Generic, Protocol, TypeVar

from cachelet.kube.watch import Consumer
from cachelet.pod import Pod
from cachelet.policy import limits
from cachelet.service.loop import EventLoop
from cachelet.service.recent import Recent

_NAMESPACES = 4096  # One that is forgotten has its whole burst again.


class PodObject(Protocol):
    @property
    def uid(self) -> str: ...

    @property
    def pod(self) -> Pod: ...


T = TypeVar("T", bound=PodObject)


class FairShare(Generic[T]):
    """Stands between a watch of pods and its consumer, and delays the edits of a namespace that is over its share.

    Of a pod's delayed edits only the latest is kept. Nothing else waits: a new pod, or a container's start, must not
    escape a ceiling because its namespace is busy. Such a change is passed on with the annotations from before.
    """

    def __init__(self, consumer: Consumer[T], with_pod: Callable[[T, Pod], T], loop: EventLoop) -> None:
        """`with_pod` returns an item with another `pod`. Delayed edits reach the consumer on the loop's thread."""
        self._consumer, self._with_pod, self._loop = consumer, with_pod, loop
        self._lock = threading.Lock()
        self._passed: dict[str, T] = {}  # what the consumer has, by uid
        self._delayed: dict[str, dict[str, T]] = {}  # by namespace and then uid, the longest waiting first
        self._next_edit: Recent[str, float] = Recent(_NAMESPACES)  # the earliest time for each namespace

    def listed(self, items: list[T]) -> None:
        with self._lock:
            self._passed, self._delayed = {item.uid: item for item in items}, {}
            self._consumer.listed(items)

    def changed(self, item: T) -> None:
        namespace = item.pod.namespace
        with self._lock:
            before = self._passed.get(item.uid)
            if before is None or _edit_of(before.pod) == _edit_of(item.pod):
                self._delayed.get(namespace, {}).pop(item.uid, None)
                self._pass(item)
            elif namespace not in self._delayed and self._delay(namespace) <= 0:
                self._pass_edit(item)
            else:
                if namespace not in self._delayed:
                    self._loop.submit(partial(self._pass_delayed, namespace))
                self._delayed.setdefault(namespace, {})[item.uid] = item
                if (unedited := self._with_pod(item, _with_edit(item.pod, before.pod))) != before:
                    self._pass(unedited)

    def deleted(self, item: T) -> None:
        with self._lock:
            self._passed.pop(item.uid, None)
            self._delayed.get(item.pod.namespace, {}).pop(item.uid, None)
            self._consumer.deleted(item)

    def _delay(self, namespace: str) -> float:
        due = self._next_edit.get(namespace)
        return 0.0 if due is None else due - self._loop.clock()

    def _pass(self, item: T) -> None:
        self._passed[item.uid] = item
        self._consumer.changed(item)

    def _pass_edit(self, item: T) -> None:
        pod = item.pod
        cost = 1 / limits.EDITS_PER_SECOND + limits.total_size(pod.annotations) / limits.EDITED_BYTES_PER_SECOND
        unused = -self._delay(pod.namespace) if pod.namespace in self._next_edit else limits.EDIT_BURST_SECONDS
        self._next_edit.put(pod.namespace, self._loop.clock() - min(unused, limits.EDIT_BURST_SECONDS) + cost)
        self._pass(item)

    def _pass_delayed(self, namespace: str) -> None:
        with self._lock:
            if not (waiting := self._delayed.get(namespace)):
                self._delayed.pop(namespace, None)
                return
            try:
                if self._delay(namespace) <= 0:
                    self._pass_edit(waiting.pop(next(iter(waiting))))
            finally:
                self._loop.later((self, namespace), self._delay(namespace), partial(self._pass_delayed, namespace))


def _edit_of(pod: Pod) -> tuple[object, ...]:
    return pod.annotations, pod.labels, pod.over_limit


def _with_edit(pod: Pod, edited: Pod) -> Pod:
    return replace(pod, annotations=edited.annotations, labels=edited.labels, over_limit=edited.over_limit)
