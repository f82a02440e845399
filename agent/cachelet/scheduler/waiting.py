"""The pods that our filters keep Pending.

kube-scheduler cannot see a slot come free, and would try them again only after five minutes. So whenever a node
changes they are filtered on it again, and requeued if they pass. One that would still be refused is left alone.
"""

from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cachelet.kube.api import Api
from cachelet.kube.events import Subject
from cachelet.kube.write_queue import WriteQueue
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine, PluginError
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.records import PodRecord
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.requeue import requeue
from cachelet.service.loop import EventLoop
from cachelet.service.queue import WorkQueue

_BATCH_DELAY = 0.05
_WATCH_TIMEOUT = 60.0  # how long the watch may take to show a pod that kube-scheduler has asked about


@dataclass
class _WaitingPod:
    cycle: Cycle
    nodes: frozenset[str]  # those that kube-scheduler's own filters passed
    reasons: frozenset[Refusal]
    since: float
    changed_nodes: list[Set[str]] = field(default_factory=list)  # All pods share each batch's set.
    retry_all_nodes: bool = False


class WaitingPods:
    """`add` and `discard` need the cluster's lock."""

    def __init__(self, api: Api, cluster: Cluster, engine: Engine, loop: EventLoop) -> None:
        self._api, self._cluster, self._engine, self._loop = api, cluster, engine, loop
        self._pods: dict[str, _WaitingPod] = {}
        self._changed_nodes: set[str] = set()
        self._retry_all_nodes = False
        self._last_nodes: frozenset[str] = frozenset()
        self._filter_queue = WorkQueue(loop, self._filter_again)
        self._writes = WriteQueue("to waiting pods", self._write_requeue, per_second=50, burst=100)
        cluster.subscribe(on_node=self._node_changed, on_pod=self._pod_changed)

    def __len__(self) -> int:
        return len(self._pods)

    def start(self) -> None:
        self._writes.start()

    def stop(self) -> None:
        self._writes.stop()

    def add(self, cycle: Cycle, refusals: Mapping[str, Refusal]) -> None:
        if (given := frozenset(refusals)) != self._last_nodes:  # The pods of one workload share one set.
            self._last_nodes = given
        reasons = frozenset(refusals.values())
        self._pods[cycle.subject.uid] = _WaitingPod(cycle, self._last_nodes, reasons, self._loop.clock())

    def discard(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def requeue(self, pod: Subject) -> None:
        """Have kube-scheduler try a pod again. Safe from any thread."""
        self._writes.add(pod)

    def reconsider(self) -> None:
        """Filter every pod again on every node. Safe from any thread."""
        self._retry_all_nodes = True
        self._schedule_batch()

    def expire(self) -> None:
        """A pod can be deleted before kube-scheduler's request about it arrives, and then no event removes it."""
        with self._cluster.lock:
            for uid, waiting in list(self._pods.items()):
                record = self._cluster.pods.get(uid)
                if (record is None or record.node) and self._loop.clock() - waiting.since > _WATCH_TIMEOUT:
                    del self._pods[uid]

    def _pod_changed(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if before and (after is None or after.node):
            self.discard(before.uid)

    def _node_changed(self, node: str) -> None:
        if self._pods:
            if not self._changed_nodes:
                self._schedule_batch()
            self._changed_nodes.add(node)

    def _schedule_batch(self) -> None:
        self._loop.submit(lambda: self._loop.later(self, _BATCH_DELAY, self._queue_pods))

    def _queue_pods(self) -> None:
        """Each pod is a key of its own, so that a request never waits for the filtering of more than one."""
        with self._cluster.lock:
            changed, self._changed_nodes = self._changed_nodes, set()
            all_nodes, self._retry_all_nodes = self._retry_all_nodes, False
            for waiting in sorted(self._pods.values(), key=lambda w: (-w.cycle.pod.priority, w.cycle.pod.created)):
                waiting.changed_nodes.append(changed)
                waiting.retry_all_nodes |= all_nodes
                self._filter_queue.add(waiting.cycle.subject.uid)

    def _filter_again(self, uid: str) -> None:
        with self._cluster.lock:
            if (waiting := self._pods.get(uid)) is None:
                return
            all_nodes = waiting.retry_all_nodes
            nodes = waiting.nodes if all_nodes else waiting.nodes & set().union(*waiting.changed_nodes)
            with suppress(PluginError):
                if nodes:
                    left, refusals = self._engine.filter(replace(waiting.cycle, state={}), list(nodes))
                    event_is_outdated = all_nodes and waiting.reasons != set(refusals.values())
                    if left or event_is_outdated:
                        del self._pods[uid]
                        self.requeue(waiting.cycle.subject)
            waiting.changed_nodes, waiting.retry_all_nodes = [], False

    def _write_requeue(self, pod: Subject) -> bool:
        requeue(self._api, pod)
        return True
