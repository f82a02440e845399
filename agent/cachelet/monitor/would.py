"""Which Observed workloads use more than Enforce would give them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cachelet.api.node import Limits
from cachelet.api.pod import PodStatus
from cachelet.api.status import NodeStatus
from cachelet.monitor.counters import Quantity
from cachelet.monitor.meter import Use
from cachelet.monitor.reader import Reading

BANDWIDTH, CACHE = "bandwidth", "cache"


class WouldGet(NamedTuple):
    group: str
    limits: Limits
    above: tuple[str, ...] = ()


def compare(status: NodeStatus, reading: Reading) -> dict[str, WouldGet]:
    """By workload id. Where a group's pods would divide one bandwidth limit, it is their sum that counts."""
    grants = {key: would for pod in status.pods.values() for key, would in _grants(pod)}
    uses = {key: reading.workloads.get(key) or Use() for key in grants}
    rates = {key: _rates(use, reading.seconds) for key, use in uses.items()}
    sums: dict[str, Counter[int]] = defaultdict(Counter)
    for key, would in grants.items():
        sums[would.group].update(rates[key])
    per_core = not status.hardware.bandwidth or status.hardware.bandwidth.per_core

    def above(key: str, would: WouldGet) -> Iterator[str]:
        traffic = {d: rate if per_core else sums[would.group][d] for d, rate in rates[key].items() if rate}
        if _exceeds(traffic, would.limits.bytes_per_second):
            yield BANDWIDTH
        if _exceeds(_levels(uses[key], Quantity.OCCUPANCY), would.limits.cache_bytes):
            yield CACHE

    return {key: would._replace(above=tuple(above(key, would))) for key, would in grants.items()}


def _grants(pod: PodStatus) -> Iterator[tuple[str, WouldGet]]:
    if pod.would:
        yield pod.uid, WouldGet(pod.would.group, pod.would.limits)
        for _, part in pod.would.parts:
            yield part.workload, WouldGet(part.group, part.limits or Limits())


def _levels(use: Use, quantity: Quantity) -> dict[int, int]:
    return {channel.domain: value for channel, value in use.values.items() if channel.quantity is quantity}


def _rates(use: Use, seconds: float | None) -> dict[int, int]:
    rises = ((channel.domain, rise) for channel, rise in use.rises.items() if channel.quantity is Quantity.TRAFFIC)
    return {domain: round(rise / seconds) for domain, rise in rises if seconds} or _levels(use, Quantity.BANDWIDTH)


def _exceeds(used: Mapping[int, int], limits: Mapping[int, int]) -> bool:
    return any(used.get(domain, 0) > limit for domain, limit in limits.items())
