"""Use and grants as Prometheus metrics. A pod's series are made anew for each scrape, so they go with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import cast

from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.samples import Sample

from cachelet.control.view import PodView
from cachelet.monitor import grants
from cachelet.monitor.counters import CUMULATIVE, Quantity
from cachelet.monitor.gil import yield_gil
from cachelet.monitor.meter import Use
from cachelet.monitor.reader import Reading, class_of, why_unmonitored
from cachelet.monitor.sampler import Snapshot
from cachelet.resctrl.tree import label

Labels = dict[str, str]
Row = tuple[Labels, float]

_USE = {
    Quantity.OCCUPANCY: ("cache_occupancy_bytes", "L3 cache that {} holds."),
    Quantity.TRAFFIC: ("memory_traffic_bytes", "Traffic between L3 and memory that {} has caused."),
    Quantity.LOCAL_TRAFFIC: ("memory_local_traffic_bytes", "The traffic of {} that stayed on its NUMA node."),
    Quantity.BANDWIDTH: ("memory_bandwidth_bytes_per_second", "Bandwidth of {}, on hardware that reports only a rate."),
}


class UsageCollector:
    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        snapshot = self._snapshot()
        reading, views = snapshot.reading or Reading(), snapshot.views
        yield GaugeMetricFamily(
            "cachelet_counters_answering", "0 if reading the counters took too long.", snapshot.reading is not None
        )
        pods = {
            uid: {"namespace": _text(pod.namespace), "pod": _text(pod.name)}
            for uid in snapshot.named().values()
            if (pod := views[uid].pod)
        }
        scopes: dict[str, list[tuple[Labels, Use]]] = {
            "pod": [(labels, reading.pods[uid]) for uid, labels in pods.items() if uid in reading.pods],
            "class": [({"class": name}, use) for name, use in reading.classes.items()],
            "node": [({}, reading.node)],
        }
        for quantity in dict.fromkeys(channel.quantity for channel in reading.channels):
            name, meaning = _USE[quantity]
            for scope, uses in scopes.items():
                rows = _measured(uses, quantity)
                yield _family(f"{scope}_{name}", meaning.format(f"the {scope}"), rows, quantity in CUMULATIVE)
        yield from _about_pods(snapshot, pods)


def _about_pods(snapshot: Snapshot, pods: Mapping[str, Labels]) -> Iterator[Metric]:
    views, policy, breaches = snapshot.views, snapshot.node.layout.policy, snapshot.breaches()

    def granted(by_domain: Callable[[PodView], Mapping[int, float]]) -> Iterator[Row]:
        for uid, labels in yield_gil(pods.items(), every=4):
            for domain, value in by_domain(views[uid]).items():
                yield {**labels, "domain": str(domain)}, value

    yield _family(
        "pod_cache_granted_bytes",
        "L3 cache that the pod may fill, with the others whose ways overlap.",
        granted(lambda view: grants.cache_bytes(view.schemata, policy.hardware)),
    )
    yield _family(
        "pod_bandwidth_granted_bytes_per_second",
        "The pod's bandwidth limit, where it is known in bytes.",
        granted(partial(grants.pod_bandwidth, policy=policy)),
    )
    yield _family(
        "pod_bandwidth_granted_ratio",
        "The pod's bandwidth limit, on hardware that throttles by percent.",
        granted(lambda view: {d: p / 100 for d, p in grants.bandwidth_percent(view.schemata, policy.hardware).items()}),
    )
    yield _family(
        "pod_bandwidth_limit_holding",
        "0 if the traffic stays well above a limit in bytes that the pod is under.",
        (({**pods[u], "group": label(views[u].seat.group)}, not breaches[u]) for u in pods if u in breaches),
    )
    yield _family(
        "pod_info",
        "The pod's class and control group.",
        (({**pods[uid], "class": class_of(views[uid]), "group": label(views[uid].seat.group)}, 1) for uid in pods),
    )
    wanted = (view for view in views.values() if view.placement.monitored or view.placement.unmonitored)
    yield GaugeMetricFamily(
        "cachelet_pods_unmonitored",
        "Pods that the config wants monitored, and that are not.",
        sum(bool(why_unmonitored(view)) for view in wanted),
    )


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
    """JSON can carry half a surrogate pair, which would make the whole page unencodable."""
    return text.encode(errors="backslashreplace").decode()
