"""The guard's status as Prometheus metrics. There are none without a guard."""

from collections.abc import Iterator

from msgspec import UNSET
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from cachelet.api.guard import PHASES, GuardStatus


def guard_metrics(guard: GuardStatus) -> Iterator[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"cachelet_guard_{name}", meaning, labels=labels)

    phase = gauge("phase", "1 for the phase that the guard is in.", "mode", "phase")
    for name in PHASES:
        phase.add_metric([guard.mode, name], name == guard.phase)
    load = gauge("load_ratio", "A socket's memory traffic, as a share of the capacity.", "socket")
    cap = gauge("cap", "The guard's limit on a class, in the unit of the schemata.", "socket", "class")
    for key, socket in guard.sockets.items():
        if socket.bytes_per_second is not UNSET:
            load.add_metric([str(key)], socket.bytes_per_second / guard.capacity)
        for name, value in socket.caps.items():
            cap.add_metric([str(key), name], value)
    yield from (phase, load, cap)
    yield CounterMetricFamily("cachelet_guard_changes", "Caps that were set, changed or lifted.", guard.changes)
