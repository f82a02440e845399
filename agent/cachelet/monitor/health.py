"""The agent's own health as Prometheus metrics. None of it touches resctrl, so it is there when that hangs."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

from prometheus_client import Histogram
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from cachelet.hooks.dispatcher import DEADLINE, Dispatcher
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.monitor.gil import yield_gil
from cachelet.outcome import State

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, DEADLINE)


class HealthCollector:
    def __init__(
        self, dispatcher: Dispatcher, resctrl: ResctrlHook, config_error: Callable[[], str], simulated: str
    ) -> None:
        self._dispatcher, self._resctrl, self._config_error = dispatcher, resctrl, config_error
        self._about = {"version": version("cachelet"), "simulated": simulated}
        self._latency = Histogram(
            "cachelet_hook_duration_seconds",
            "How long a container waited for the agent.",
            ["call"],
            registry=None,
            buckets=_BUCKETS,
        )
        self._latency.labels("start")  # a series that begins at zero shows the first calls as a rise

    def on_call(self, call: str, seconds: float) -> None:
        self._latency.labels(call).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        info = GaugeMetricFamily("cachelet_info", "The version, and the profile if simulated.", labels=[*self._about])
        info.add_metric([*self._about.values()], 1)
        yield info
        for family in self._latency.collect():
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
            yield family
        yield from self._about_hooks()
        yield from _about_resctrl(self._resctrl.describe())
        yield GaugeMetricFamily(
            "cachelet_config_accepted", "0 if the config file is refused.", not self._config_error()
        )

    def _about_hooks(self) -> Iterator[Metric]:
        dispatcher, counters = self._dispatcher, self._dispatcher.counters
        yield CounterMetricFamily(
            "cachelet_hook_missed_deadlines", "Containers that went ahead unplaced.", counters["missedDeadlines"]
        )
        yield CounterMetricFamily("cachelet_hook_refusals", "Containers refused under Fail.", counters["refusals"])
        reports = (dispatcher.report(pod.uid) for pod in yield_gil(dispatcher.pods(), every=4))
        states = Counter(report.outcome.state for report in reports if report)
        yield _by(GaugeMetricFamily, "pods", "Pods by outcome.", "state", {state: states[state] for state in State})
        links = {source.value: link.connected for source, link in dict(dispatcher.links).items()}
        yield _by(GaugeMetricFamily, "source_connected", "1 while this source of pods is connected.", "source", links)


def _about_resctrl(node: Mapping[str, Any]) -> Iterator[Metric]:
    gauges = {
        "resctrl_available": ("1 if resctrl is mounted and usable.", node["resctrl"]["available"]),
        "slots": ("Control groups that the hardware has, besides the default group.", node["slots"]["total"]),
        "slots_free": ("Control groups that can still be made.", node["slots"]["free"]),
        "rmids": ("RMIDs that the hardware has.", node["rmids"]["total"]),
        "rmids_free": ("Pods that can still get a monitoring group.", node["rmids"]["free"]),
        "exclusive_ways_free": ("Cache ways that can still be granted exclusively.", node["exclusiveWays"]["free"]),
    }
    for name, (meaning, value) in gauges.items():
        yield GaugeMetricFamily(f"cachelet_{name}", meaning, value)
    counters = node["counters"]
    yield CounterMetricFamily("cachelet_resctrl_writes", "Changes tried on resctrl.", counters["writes"])
    yield CounterMetricFamily("cachelet_resctrl_errors", "Changes that the kernel refused.", counters["errors"])
    yield _by(CounterMetricFamily, "repairs", "Drift that was put right.", "kind", counters["repairs"])


def _by(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str, key: str, values: Mapping[Any, float]
) -> Metric:
    family = kind(f"cachelet_{name}", meaning, labels=[key])
    for text, value in values.items():
        family.add_metric([str(text)], value)
    return family
