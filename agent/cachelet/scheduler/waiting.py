"""The pods that our filters keep Pending.

kube-scheduler cannot see a slot come free, and would try them again only after five minutes. So whenever a node
changes they are filtered on it again, and touched if they pass. One that would still be refused is left alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cachelet.kube.api import Api
from cachelet.kube.events import Subject
from cachelet.kube.write_queue import WriteQueue
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine, PluginError
from cachelet.scheduler.plugin import Cycle, Refusal
from cachelet.scheduler.records import PodRecord
from cachelet.scheduler.touch import touch
from cachelet.service.loop import EventLoop

_SETTLE = 0.05
_UNSEEN_PATIENCE = 60.0  # for the watch to show a pod that kube-scheduler has shown us


@dataclass
class _Waiter:
    cycle: Cycle
    nodes: frozenset[str]  # those that kube-scheduler's own filters passed
    reasons: frozenset[Refusal]
    since: float


class WaitingPods:
    """`add` and `discard` need the cluster's lock."""

    def __init__(self, api: Api, cluster: Cluster, engine: Engine, loop: EventLoop) -> None:
        self._api, self._cluster, self._engine, self._loop = api, cluster, engine, loop
        self._waiters: dict[str, _Waiter] = {}
        self._changed: set[str] = set()
        self._everything = False
        self._last_nodes: frozenset[str] = frozenset()
        self.queue: WriteQueue[Subject] = WriteQueue("to waiting pods", self._touch, per_second=50, burst=100)
        cluster.node_listeners.append(self._node_changed)
        cluster.pod_listeners.append(self._pod_changed)

    def __len__(self) -> int:
        return len(self._waiters)

    def add(self, cycle: Cycle, refusals: Mapping[str, Refusal]) -> None:
        if (given := frozenset(refusals)) != self._last_nodes:  # the pods of one workload share one set
            self._last_nodes = given
        reasons = frozenset(refusals.values())
        self._waiters[cycle.subject.uid] = _Waiter(cycle, self._last_nodes, reasons, self._loop.clock())

    def discard(self, uid: str) -> None:
        self._waiters.pop(uid, None)

    def reconsider(self) -> None:
        """On every node. Safe from any thread."""
        self._everything = True
        self._schedule()

    def forget_strangers(self) -> None:
        """A pod can be deleted before kube-scheduler's request about it arrives."""
        with self._cluster.lock:
            for uid, waiter in list(self._waiters.items()):
                record = self._cluster.pods.get(uid)
                if (record is None or record.node) and self._loop.clock() - waiter.since > _UNSEEN_PATIENCE:
                    del self._waiters[uid]

    def _pod_changed(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if before and (after is None or after.node):
            self.discard(before.uid)

    def _node_changed(self, node: str) -> None:
        if self._waiters:
            if not self._changed:
                self._schedule()
            self._changed.add(node)

    def _schedule(self) -> None:
        loop = self._loop
        loop.submit(lambda: loop.later(self, _SETTLE, lambda: loop.in_background(self, self._review())))

    def _review(self) -> Iterator[None]:
        """One pod at a time, so that a request never waits for more than one."""
        while True:
            with self._cluster.lock:
                changed, everything, self._changed, self._everything = self._changed, self._everything, set(), False
                waiters = sorted(self._waiters.values(), key=lambda w: (-w.cycle.pod.priority, w.cycle.pod.created))
            if not changed and not everything:
                return
            for waiter in waiters:
                self._try(waiter, list(waiter.nodes if everything else waiter.nodes & changed), everything)
                yield

    def _try(self, waiter: _Waiter, nodes: Sequence[str], everything: bool) -> None:
        subject = waiter.cycle.subject
        with self._cluster.lock, suppress(PluginError):
            if not nodes or self._waiters.get(subject.uid) is not waiter:
                return
            left, refusals = self._engine.filter(replace(waiter.cycle, state={}), nodes)
            if left or (everything and waiter.reasons != set(refusals.values())):  # or its event is outdated
                del self._waiters[subject.uid]
                self.queue.add(subject)

    def _touch(self, pod: Subject) -> bool:
        touch(self._api, pod)
        return True
