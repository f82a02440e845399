"""A node's usage from two scrapes of its metrics, for an agent that gives no document, such as release 21cb34e."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from cachelet.api.hardware import HardwareInfo
from cachelet.api.resctrlnode import ResctrlNodeStatus
from cachelet.api.usage import DomainUsage, Figures, GroupUsage, PodUsage, Usage
from cachelet.kube.pods import ApiPod
from cachelet.tools.kubectl.agents import NoAnswer
from cachelet.tools.kubectl.published import state_of

_NODE = ""  # in place of a pod's key
# The field of `DomainUsage` for each metric, by its name after cachelet_pod_ or cachelet_node_.
_COUNTERS = {
    "memory_traffic_bytes_total": "bytes_per_second",
    "memory_local_traffic_bytes_total": "local_bytes_per_second",
}
_LEVELS = {"cache_occupancy_bytes": "occupancy_bytes", "memory_bandwidth_bytes_per_second": "bytes_per_second"}
_GRANTS = {
    "cache_granted_bytes": "granted_cache_bytes",
    "bandwidth_granted_bytes_per_second": "granted_bytes_per_second",
    "bandwidth_granted_ratio": "granted_percent",
}
_FIELDS = _COUNTERS | _LEVELS | _GRANTS

_Series = Mapping[tuple[str, int], float]  # by metric and domain


@dataclass(frozen=True)
class Scrape:
    at: float
    simulated: str
    pods: Mapping[str, Mapping[str, str]]  # the labels of cachelet_pod_info, by NAMESPACE/NAME
    series: Mapping[str, _Series]

    def repeats(self, earlier: "Scrape") -> bool:
        """An agent answers from its last reading for a while, and the traffic of a real node never stands still."""
        node = self.series.get(_NODE, {})
        return any(metric in _COUNTERS for metric, _ in node) and node == earlier.series.get(_NODE)


def parse_scrape(text: str, at: float) -> Scrape:
    simulated, pods = None, {}
    series: dict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    try:
        for sample in (each for family in text_string_to_metric_families(text) for each in family.samples):
            scope, _, metric = sample.name.removeprefix("cachelet_").partition("_")
            key = f"{sample.labels['namespace']}/{sample.labels['pod']}" if scope == "pod" else _NODE
            if sample.name == "cachelet_info":
                simulated = sample.labels["simulated"]
            elif sample.name == "cachelet_pod_info":
                pods[key] = sample.labels
            elif scope in ("pod", "node") and metric in _FIELDS:
                scale = 100 if metric.endswith("_ratio") else 1
                series[key][metric, int(sample.labels["domain"])] = round(sample.value * scale)
    except (ValueError, LookupError, OverflowError) as error:
        raise NoAnswer(f"its metrics cannot be read: {error}") from error
    if simulated is None:
        raise NoAnswer("its metrics are not an agent's")
    return Scrape(at, simulated, pods, series)


def usage_between(first: Scrape, last: Scrape, node: ResctrlNodeStatus | None, pods: Mapping[str, ApiPod]) -> Usage:
    """The metrics have neither a pod's state nor a group's ways, which `pods` and `node` give."""

    def figures(key: str) -> dict[str, Any]:
        return _figures(first.series.get(key, {}), last.series.get(key, {}), last.at - first.at)

    def pod_usage(key: str, labels: Mapping[str, str]) -> PodUsage:
        measured = any(metric not in _GRANTS for metric, _ in last.series.get(key, {}))
        return PodUsage(
            uid=pods[key].pod.uid if key in pods else "",
            group=labels.get("group", ""),
            class_name=labels.get("class", ""),
            state=state_of(pods[key].condition) if key in pods else "",
            unmonitored="" if measured else "the agent's metrics have no counters for it",
            **figures(key),
        )

    return Usage(
        simulated=last.simulated,
        seconds=last.at - first.at,
        hardware=node.hardware if node else HardwareInfo(),
        node=Figures(**figures(_NODE)),
        groups={
            each.name: GroupUsage(kind=each.kind, schemata=each.schemata) for each in (node.groups if node else ())
        },
        pods={key: pod_usage(key, labels) for key, labels in last.pods.items()},
    )


def _figures(before: _Series, after: _Series, seconds: float) -> dict[str, Any]:
    """The fields of `Figures`. A counter that is new or has started again gives no rate."""
    domains: dict[int, dict[str, int]] = defaultdict(dict)
    sums: dict[str, int] = defaultdict(int)
    for (metric, domain), value in after.items():
        if metric in _COUNTERS:
            if (earlier := before.get((metric, domain))) is None or earlier > value:
                continue
            value = (value - earlier) / seconds
        domains[domain][_FIELDS[metric]] = round(value)
        if metric not in _GRANTS:
            sums[_FIELDS[metric]] += round(value)
    return {**sums, "domains": {domain: DomainUsage(**domains[domain]) for domain in sorted(domains)}}
