"""The Pending pods that kube-scheduler has preempted for, by the node where it made room."""

import time
from collections.abc import Callable
from typing import NamedTuple

from cachelet.scheduler.records import PodRecord

_EXTENSION_SECONDS = 30.0


class _Extension(NamedTuple):
    node: str
    until: float


class Nominations:
    """Every use needs the cluster's lock."""

    def __init__(self, on_node_changed: Callable[[str], object], clock: Callable[[], float] = time.monotonic) -> None:
        self._on_node_changed, self._clock = on_node_changed, clock
        self.by_node: dict[str, dict[str, PodRecord]] = {}  # then by uid
        self._nodes: dict[str, str] = {}  # by uid
        self._extensions: dict[str, _Extension] = {}  # by uid; one that has run out stays, so that it is not renewed

    def update(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if after and not after.node and not after.terminating:
            nominated_anew = after.nominated and after.nominated != (before and before.nominated)
            if nominated_anew and self.extended_on(after.uid) != after.nominated:
                self._extensions.pop(after.uid, None)
            self._refresh(after)
        elif record := after or before:
            self._extensions.pop(record.uid, None)
            self._remove(record.uid)

    def extend(self, record: PodRecord, node: str) -> None:
        """Keeps a nomination for a while, even if kube-scheduler clears it.

        It does so when the victims are gone and we still refuse the pod, as their agent has yet to report that.
        """
        if not record.node and not record.terminating and record.uid not in self._extensions:
            self._extensions[record.uid] = _Extension(node, self._clock() + _EXTENSION_SECONDS)
            self._refresh(record)

    def extended_on(self, uid: str) -> str:
        extension = self._extensions.get(uid)
        return extension.node if extension and self._clock() < extension.until else ""

    def expire(self) -> None:
        for record in [record for records in self.by_node.values() for record in records.values()]:
            self._refresh(record)

    def _refresh(self, record: PodRecord) -> None:
        node = record.nominated or self.extended_on(record.uid)
        if self._nodes.get(record.uid) != node:
            self._remove(record.uid)
        if node and self.by_node.get(node, {}).get(record.uid) != record:
            self._nodes[record.uid] = node
            self.by_node.setdefault(node, {})[record.uid] = record
            self._on_node_changed(node)

    def _remove(self, uid: str) -> None:
        if node := self._nodes.pop(uid, ""):
            del self.by_node[node][uid]
            if not self.by_node[node]:
                del self.by_node[node]
            self._on_node_changed(node)
