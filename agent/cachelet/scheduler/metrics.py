"""The scheduler's own metrics. Plugins add theirs to the same registry."""

from collections.abc import Callable, Sized
from functools import partial
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from cachelet.kube.reservations import Phase
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.plugin import FailureKind

_PREFIX = "cachelet_scheduler"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, cluster: Cluster, waiting: Sized, active: Callable[[], bool]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = partial(Counter, namespace=_PREFIX, registry=self.registry)
        gauge = partial(Gauge, namespace=_PREFIX, registry=self.registry)
        self._durations = Histogram(
            f"{_PREFIX}_request_duration_seconds", "Time to answer.", ["verb"], buckets=_BUCKETS, registry=self.registry
        )
        self._refused = counter("refused_requests", "Requests that got an HTTP error.", ["verb", "code"])
        self.binds = counter("binds", "Pods bound.")
        self.failures = counter("failures", "Failures given to the error dispatcher.", ["kind"])
        self.plugin_errors = counter("plugin_errors", "Exceptions and unusable answers of plugins.", ["plugin"])
        for kind in FailureKind:
            self.failures.labels(kind.value)
        gauge("active", "1 while this replica is in charge and its caches are filled.").set_function(active)
        gauge("waiting_pods", "Pods that our filters keep Pending.").set_function(lambda: len(waiting))
        gauge("holds", "Binds whose outcome the watch has yet to show.").set_function(lambda: len(cluster.holds))
        reservations = gauge("reservations", "CacheReservations.", ["phase"])
        for phase in Phase:
            reservations.labels(phase.value).set_function(partial(_count, cluster, phase))

    def answered(self, verb: str, status: int, seconds: float) -> None:
        self._durations.labels(verb).observe(seconds)
        if status != HTTPStatus.OK:
            self._refused.labels(verb, str(int(status))).inc()


def _count(cluster: Cluster, phase: Phase) -> int:
    with cluster.lock:
        return sum(reservation.phase == phase for reservation in cluster.reservations.values())
