"""The agent's own status as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import asdict
from prometheus_client import Histogram
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from cachelet.api.config import Mode
from cachelet.api.status import NodeStatus
from cachelet.outcome import State

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.8)  # The last is the dispatcher's deadline.


class HookDurations:
    def __init__(self) -> None:
        self._histogram = Histogram(
            "cachelet_hook_duration_seconds",
            "How long a container waited for the agent.",
            ["call"],
            registry=None,
            buckets=_BUCKETS,
        )
        self._histogram.labels("start")  # A series that begins at zero shows the first calls as a rise.

    def observe(self, call: str, seconds: float) -> None:
        self._histogram.labels(call).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        for family in self._histogram.collect():
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
            yield family


def agent_metrics(status: NodeStatus) -> Iterator[Metric]:
    info = GaugeMetricFamily(
        "cachelet_info", "The version, and the profile if simulated.", labels=["version", "simulated"]
    )
    info.add_metric([status.version, status.simulated], 1)
    yield info
    yield _by(GaugeMetricFamily, "config_info", "The hash of the config in force.", "hash", {status.config.hash: 1})
    counters = status.counters
    for name, meaning, value in (
        ("config_accepted", "0 if the config file is refused.", not status.config.error),
        ("observing", "1 if the mode is Observe, and no limit is set.", status.mode == Mode.OBSERVE),
        ("resctrl_available", "1 if resctrl is mounted and usable.", status.resctrl.available),
        ("slots", "Control groups that the hardware has, besides the default group.", status.slots.total),
        ("slots_free", "Control groups that can still be made.", status.slots.free),
        ("rmids", "RMIDs that the hardware has.", status.rmids.total),
        ("rmids_free", "Pods that can still get a monitoring group.", status.rmids.free),
        ("exclusive_ways_free", "Cache ways that can still be granted exclusively.", status.exclusive_ways.free),
    ):
        yield GaugeMetricFamily(f"cachelet_{name}", meaning, value)
    for name, meaning, value in (
        ("hook_missed_deadlines", "Containers that went ahead unplaced.", counters.missed_deadlines),
        ("hook_refusals", "Containers refused under Fail.", counters.refusals),
        ("resctrl_writes", "Changes tried on resctrl.", counters.writes),
        ("resctrl_errors", "Changes that the kernel refused.", counters.errors),
        ("log_lines_dropped", "Log lines that were dropped because nobody read them.", counters.dropped_log_lines),
    ):
        yield CounterMetricFamily(f"cachelet_{name}", meaning, value)
    states = Counter(pod.state for pod in status.pods.values())
    sources = {name: source.connected for name, source in status.sources.items()}
    yield _by(GaugeMetricFamily, "pods", "Pods by outcome.", "state", {state: states[state] for state in State})
    would = Counter(pod.would.state for pod in status.pods.values() if pod.would)
    yield _by(GaugeMetricFamily, "pods_would", "Observed pods by their outcome under Enforce.", "state", would)
    yield _by(GaugeMetricFamily, "source_connected", "1 while this source of pods is connected.", "source", sources)
    yield _by(CounterMetricFamily, "repairs", "Drift that was put right.", "kind", asdict(counters.repairs))


def _by(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str, key: str, values: Mapping[Any, float]
) -> Metric:
    family = kind(f"cachelet_{name}", meaning, labels=[key])
    for text, value in values.items():
        family.add_metric([str(text)], value)
    return family
