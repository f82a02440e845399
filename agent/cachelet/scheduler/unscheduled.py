"""Pods with the condition PodScheduled=False, which is all that kube-scheduler tells of its failures."""

from collections.abc import Callable

from cachelet.kube.events import Subject
from cachelet.kube.pods import to_pod
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.protocol import REASON_PREFIX
from cachelet.scheduler.records import PodRecord, subject_of


class UnscheduledPods:
    def __init__(
        self,
        cluster: Cluster,
        scheduler_name: str,
        requeue: Callable[[Subject], object],
        report_failure: Callable[[Failure], object],
    ) -> None:
        """Without a `scheduler_name`, every scheduler's pods count."""
        self._cluster, self._scheduler_name = cluster, scheduler_name
        self._requeue, self._report_failure = requeue, report_failure
        self._started = False
        cluster.subscribe(on_pod=self._pod_changed)

    def start(self) -> None:
        """Call this once the caches have synced. Pods that an earlier process refused are requeued, to learn why."""
        with self._cluster.lock:
            self._started = True
            for record in self._cluster.pods.values():
                if record.manifest and REASON_PREFIX in record.unscheduled:
                    self._requeue(subject_of(record.manifest))
                self._pod_changed(None, record)

    def _pod_changed(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if not self._started or not after or not (manifest := after.manifest):
            return
        reported_already = REASON_PREFIX in after.unscheduled or (before and before.unscheduled == after.unscheduled)
        if not reported_already and self._scheduler_name in ("", manifest["spec"].get("schedulerName")):
            cycle = Cycle(to_pod(manifest), manifest, subject_of(manifest), self._cluster)
            self._report_failure(Failure(FailureKind.SCHEDULER, cycle, after.unscheduled))
