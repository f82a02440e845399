"""The scheduler's own metrics. Plugins add theirs to the same registry."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator, Sized
from functools import partial
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from cachelet.kube.reservations import Phase
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.plugin import FailureKind
from cachelet.service import logs

_PREFIX = "cachelet_scheduler"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    """What is counted as it happens."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = partial(Counter, namespace=_PREFIX, registry=self.registry)
        self._durations = Histogram(
            f"{_PREFIX}_request_duration_seconds", "Time to answer.", ["verb"], buckets=_BUCKETS, registry=self.registry
        )
        self._refused = counter("refused_requests", "Requests that got an HTTP error.", ["verb", "code"])
        self._binds = counter("binds", "Pods bound.")
        self._failures = counter("failures", "Failures given to the error dispatcher.", ["kind"])
        self._plugin_errors = counter("plugin_errors", "Exceptions and unusable answers of plugins.", ["plugin"])
        for kind in FailureKind:
            self._failures.labels(kind.value)

    def count_request(self, verb: str, status: int, seconds: float) -> None:
        self._durations.labels(verb).observe(seconds)
        if status != HTTPStatus.OK:
            self._refused.labels(verb, str(int(status))).inc()

    def count_bind(self) -> None:
        self._binds.inc()

    def count_failure(self, kind: FailureKind) -> None:
        self._failures.labels(kind.value).inc()

    def count_plugin_error(self, plugin: str) -> None:
        self._plugin_errors.labels(plugin).inc()


class StateCollector(Collector):
    """What is read at each scrape."""

    def __init__(self, cluster: Cluster, waiting: Sized, active: Callable[[], bool]) -> None:
        self._cluster, self._waiting, self._active = cluster, waiting, active

    def collect(self) -> Iterator[Metric]:
        for name, text, value in (
            ("active", "1 while this replica is in charge and its caches are filled.", self._active()),
            ("waiting_pods", "Pods that our filters keep Pending.", len(self._waiting)),
            ("holds", "Binds whose outcome the watch has yet to show.", len(self._cluster.assumed)),
        ):
            yield GaugeMetricFamily(f"{_PREFIX}_{name}", text, value)
        with self._cluster.lock:
            phases = Tally(reservation.phase for reservation in self._cluster.reservations.values())
        reservations = GaugeMetricFamily(f"{_PREFIX}_reservations", "CacheReservations.", labels=["phase"])
        for phase in Phase:
            reservations.add_metric([phase.value], phases[phase])
        yield reservations
        yield CounterMetricFamily(
            f"{_PREFIX}_log_lines_dropped", "Log lines that standard error did not take.", logs.dropped_lines()
        )
