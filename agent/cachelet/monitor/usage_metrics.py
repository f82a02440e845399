"""Use and limits as Prometheus metrics. A pod's series are made anew for each scrape, so they go with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import cast

from msgspec import UNSET
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.samples import Sample

from cachelet.api.node import Limits
from cachelet.api.pod import MeasuredWorkload, PodStatus
from cachelet.api.status import NodeStatus
from cachelet.monitor.counters import CUMULATIVE, Quantity
from cachelet.monitor.gil import yield_gil
from cachelet.monitor.meter import Use
from cachelet.monitor.reader import Reading
from cachelet.resctrl import names

Labels = dict[str, str]
Row = tuple[Labels, float]

_USE = {
    Quantity.OCCUPANCY: ("cache_occupancy_bytes", "L3 cache that {} holds."),
    Quantity.TRAFFIC: ("memory_traffic_bytes", "Traffic between L3 and memory that {} has caused."),
    Quantity.LOCAL_TRAFFIC: ("memory_local_traffic_bytes", "The traffic of {} that stayed on its NUMA node."),
    Quantity.BANDWIDTH: ("memory_bandwidth_bytes_per_second", "Bandwidth of {}, on hardware that reports only a rate."),
}


def usage_metrics(status: NodeStatus, reading: Reading | None) -> Iterator[Metric]:
    """`reading` is None if the kernel did not answer in time."""
    yield GaugeMetricFamily("cachelet_counters_answering", "0 if reading the counters took too long.", bool(reading))
    reading = reading or Reading()
    # Of two pods with one name, only the newer has series.
    pods = [(_labels(pod), pod) for key, pod in status.pods.items() if key == pod.key]
    parts = [
        ({**labels, "part": names.container_of(each.id)}, each)
        for labels, pod in pods
        for each in (pod.workloads[1:] if pod.containers else ())
    ]
    scopes: dict[str, list[tuple[Labels, Use]]] = {
        "pod": [(labels, reading.pods[pod.uid]) for labels, pod in pods if pod.uid in reading.pods],
        "part": [(labels, reading.workloads[each.id]) for labels, each in parts if each.id in reading.workloads],
        "class": [({"class": name}, use) for name, use in reading.classes.items()],
        "node": [({}, reading.node)],
    }
    for quantity in dict.fromkeys(channel.quantity for channel in reading.channels):
        name, meaning = _USE[quantity]
        for scope, uses in scopes.items():
            rows = _measured(uses, quantity)
            yield _family(f"{scope}_{name}", meaning.format(f"the {scope}"), rows, quantity in CUMULATIVE)
    yield from _grants("pod", [(labels, pod.limits) for labels, pod in pods])
    yield from _grants("part", [(labels, each.limits) for labels, each in parts])
    yield from _would_grants([(labels, pod.would.limits) for labels, pod in pods if pod.would])
    yield from _about_pods(pods)
    yield _family("container_info", "The part, class and control group of a container in a part.", _containers(parts))
    yield GaugeMetricFamily(
        "cachelet_pods_unmonitored",
        "Pods that the config wants monitored, and that are not.",
        sum(pod.monitoring.wanted and bool(pod.unmonitored) for pod in status.pods.values()),
    )


def _grants(scope: str, subjects: Sequence[tuple[Labels, Limits]]) -> Iterator[Metric]:
    def granted(by_domain: Callable[[Limits], Mapping[int, float]]) -> Iterator[Row]:
        for labels, limits in subjects:
            for domain, value in by_domain(limits).items():
                yield {**labels, "domain": str(domain)}, value

    yield _family(
        f"{scope}_cache_granted_bytes",
        f"L3 cache that the {scope} may fill, with the others whose ways overlap.",
        granted(lambda limits: limits.cache_bytes),
    )
    yield _family(
        f"{scope}_bandwidth_granted_bytes_per_second",
        f"The {scope}'s bandwidth limit, where it is known in bytes.",
        granted(lambda limits: limits.bytes_per_second),
    )
    yield _family(
        f"{scope}_bandwidth_granted_ratio",
        f"The {scope}'s bandwidth limit, on hardware that throttles by percent.",
        granted(lambda limits: {domain: percent / 100 for domain, percent in limits.percent.items()}),
    )


def _would_grants(pods: Sequence[tuple[Labels, Limits]]) -> Iterator[Metric]:
    for family in _grants("pod_would", pods) if pods else ():
        family.documentation = f"What {family.name.replace('_would', '')} would be under Enforce."
        yield family


def _containers(parts: Sequence[tuple[Labels, MeasuredWorkload]]) -> Iterator[Row]:
    for labels, part in parts:
        for name in part.containers:
            yield {**labels, "container": name, "class": part.class_name, "group": _text(part.group)}, 1


def _about_pods(pods: Sequence[tuple[Labels, PodStatus]]) -> Iterator[Metric]:
    yield _family(
        "pod_bandwidth_limit_holding",
        "0 if the traffic stays well above a limit in bytes that the pod is under.",
        (
            ({**labels, "group": _text(pod.group)}, pod.limit_holding)
            for labels, pod in pods
            if pod.limit_holding is not UNSET
        ),
    )
    yield _family(
        "pod_info",
        "The pod's class and control group.",
        (({**labels, "class": pod.class_name, "group": _text(pod.group)}, 1) for labels, pod in pods),
    )


def _labels(pod: PodStatus) -> Labels:
    return {"namespace": _text(pod.namespace), "pod": _text(pod.name)}


def _measured(uses: Iterable[tuple[Labels, Use]], quantity: Quantity) -> Iterator[Row]:
    for labels, use in uses:
        for channel, value in use.values.items():
            if channel.quantity is quantity:
                yield {**labels, "domain": str(channel.domain)}, value


def _family(name: str, meaning: str, rows: Iterable[Row], counter: bool = False) -> Metric:
    """Its samples are made as the encoder takes them: there can be tens of thousands, and hooks must get a turn."""
    family = Metric(f"cachelet_{name}", meaning, "counter" if counter else "gauge")
    name = family.name + "_total" * counter
    family.samples = cast(list[Sample], (Sample(name, labels, value) for labels, value in yield_gil(rows, every=4)))
    return family


def _text(text: str) -> str:
    """A name can hold half a surrogate pair, which would make the whole page unencodable."""
    return text.encode(errors="backslashreplace").decode()
