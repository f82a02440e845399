"""Pods with the condition PodScheduled=False, which is all that kube-scheduler tells of its failures."""

from collections.abc import Callable

from cachelet.kube.events import Subject
from cachelet.kube.pods import to_pod
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.protocol import MARK
from cachelet.scheduler.records import PodRecord, subject_of


class UnscheduledPods:
    def __init__(
        self, cluster: Cluster, engine: Engine, scheduler_name: str, wake: Callable[[Subject], object]
    ) -> None:
        """Without a `scheduler_name`, every scheduler's pods count."""
        self._cluster, self._engine, self._name, self._wake = cluster, engine, scheduler_name, wake

    def begin(self) -> None:
        """Call once the caches are filled. We do not know what the pods that we refused before are waiting for."""
        with self._cluster.lock:
            for record in self._cluster.pods.values():
                if record.manifest and MARK in record.unscheduled:
                    self._wake(subject_of(record.manifest))
                self._changed(None, record)
            self._cluster.pod_listeners.append(self._changed)

    def _changed(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if not after or not (manifest := after.manifest) or (before and before.unscheduled == after.unscheduled):
            return
        dispatched_already = MARK in after.unscheduled
        if not dispatched_already and self._name in ("", manifest["spec"].get("schedulerName")):
            cycle = Cycle(to_pod(manifest), manifest, subject_of(manifest), self._cluster)
            self._engine.on_failure(Failure(FailureKind.SCHEDULER, cycle, after.unscheduled))
