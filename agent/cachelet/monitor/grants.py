"""What a group's schemata come to, in the units of the counters."""

from cachelet.control.view import PodView
from cachelet.policy.node import Policy
from cachelet.policy.request import setting_for
from cachelet.policy.units import Rate
from cachelet.resctrl.hardware import Hardware, Unit
from cachelet.resctrl.schemata import BANDWIDTH, Schemata


def cache_bytes(schemata: Schemata, hardware: Hardware) -> dict[int, int]:
    """By L3 domain. Under CDP, occupancy counts the ways of code and data alike. Empty if no sizes are known."""
    caches = hardware.level("L3")
    granted = {}
    for domain, way in caches[0].way_bytes.items() if caches else ():
        mask = 0
        for cache in caches:
            mask |= schemata.get(cache.name, {}).get(domain, 0)
        if mask:
            granted[domain] = mask.bit_count() * way
    return granted


def _throttled(schemata: Schemata, hardware: Hardware) -> dict[int, int]:
    maximum = hardware.bandwidth.maximum if hardware.bandwidth else 0
    return {domain: value for domain, value in schemata.get(BANDWIDTH, {}).items() if value < maximum}


def bandwidth_percent(schemata: Schemata, hardware: Hardware) -> dict[int, int]:
    """By domain, where there is a limit and the hardware counts it in percent."""
    return _throttled(schemata, hardware) if hardware.bandwidth and hardware.bandwidth.unit is Unit.PERCENT else {}


def group_bandwidth(schemata: Schemata, hardware: Hardware) -> dict[int, int]:
    """Bytes a second by domain, where there is a limit and the hardware counts it in bytes."""
    unit = hardware.bandwidth.unit.bytes_per_second if hardware.bandwidth else None
    return {domain: value * unit for domain, value in _throttled(schemata, hardware).items()} if unit else {}


def pod_bandwidth(view: PodView, policy: Policy) -> dict[int, int]:
    """The same for a pod. A percentage stands for bytes only if the pod asked for bytes."""
    percent = bandwidth_percent(view.schemata, policy.hardware)
    capacity, demand = policy.config.bandwidth_capacity, view.placement.request
    if not (percent and capacity and demand):
        return group_bandwidth(view.schemata, policy.hardware)
    return {
        domain: capacity.bytes_per_second * value // 100
        for domain, value in percent.items()
        if (asked := setting_for(demand.settings, BANDWIDTH, domain)) and isinstance(asked.amount, Rate)
    }
