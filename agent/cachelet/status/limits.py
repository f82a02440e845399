"""What a group's schemata come to, in the units of the counters."""

from msgspec.structs import replace

from cachelet.api.node import Limits
from cachelet.policy.node import Policy
from cachelet.policy.request import Request, setting_for
from cachelet.policy.units import Rate
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.schemata import BANDWIDTH, Schemata


def group_limits(schemata: Schemata, hardware: Hardware) -> Limits:
    cache_bytes, bandwidth = _cache_bytes(schemata, hardware), hardware.bandwidth
    if bandwidth is None:
        return Limits(cache_bytes)
    throttled = {domain: value for domain, value in schemata.get(BANDWIDTH, {}).items() if value < bandwidth.maximum}
    if unit := bandwidth.unit.bytes_per_second:
        return Limits(cache_bytes, bytes_per_second={domain: value * unit for domain, value in throttled.items()})
    return Limits(cache_bytes, percent=throttled)


def pod_limits(schemata: Schemata, policy: Policy, settings: Request) -> Limits:
    """Those of the pod's group. A percentage also stands for bytes where the pod asked for bytes."""
    limits, capacity = group_limits(schemata, policy.hardware), policy.config.bandwidth_capacity
    if not (limits.percent and capacity):
        return limits
    rates = {
        domain: capacity.bytes_per_second * percent // 100
        for domain, percent in limits.percent.items()
        if (asked := setting_for(settings, BANDWIDTH, domain)) and isinstance(asked.amount, Rate)
    }
    return replace(limits, bytes_per_second=rates)


def _cache_bytes(schemata: Schemata, hardware: Hardware) -> dict[int, int]:
    """By L3 domain. Under CDP, occupancy counts the ways of code and data alike. Empty if no sizes are known."""
    caches = hardware.level("L3")
    granted = {}
    for domain, way_bytes in caches[0].way_bytes.items() if caches else ():
        mask = 0
        for cache in caches:
            mask |= schemata.get(cache.name, {}).get(domain, 0)
        if mask:
            granted[domain] = mask.bit_count() * way_bytes
    return granted
