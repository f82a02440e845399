"""What throttles leave of a request. No value grows, and no mask gains a way."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from cachelet.policy import convert, units
from cachelet.policy.allocation import Allocation
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.request import Request, setting_for
from cachelet.policy.rounding import Resolution, round_request
from cachelet.policy.throttle import Throttle
from cachelet.resctrl.hardware import Cache, Hardware
from cachelet.resctrl.schemata import BANDWIDTH, Schemata


@lru_cache(maxsize=512)
def rounded(policy: Policy, ceiling: Request) -> Resolution:
    return round_request(ceiling, policy.machine)


@lru_cache(maxsize=1024)
def tighten_request(
    policy: Policy, request: ResolvedRequest, throttles: tuple[Throttle, ...], workloads: int
) -> ResolvedRequest:
    """`workloads` is how many the pod has. The request stays equal if the throttles take nothing from it."""
    allocation = tighten(policy, request.allocation, throttles, workloads)
    if allocation == request.allocation:
        return request
    ways = request.exclusive_ways
    for cache in policy.hardware.level("L3"):
        ways = min(ways, max(mask.bit_count() for mask in allocation.nominal[cache.name].values()))
    if policy.limits_whole_group(allocation.nominal):  # Whoever shared its group would lose bandwidth to it.
        allocation = replace(allocation, throttled=throttles[0].name)
    resolution = replace(request.resolution, allocation=allocation)
    return replace(request, resolution=resolution, static_group=None, leaves_group=None, exclusive_ways=ways)


def tighten(policy: Policy, allocation: Allocation, throttles: Iterable[Throttle], workloads: int = 1) -> Allocation:
    """The oldest throttle is applied first, so that a new one takes its ways from those that the pod has now."""
    tables = allocation.by_exclusive_ways
    for throttle in reversed(tuple(throttles)):
        bound = rounded(policy, throttle.ceiling)
        usable = tuple(setting for setting in throttle.ceiling if setting in bound.effective)
        tables = tuple(
            _within(lines, _divided(policy, limits, workloads), policy.hardware, usable)
            for lines, limits in zip(tables, bound.allocation.by_exclusive_ways, strict=False)
        )
    return replace(allocation, by_exclusive_ways=tables)


def common_part(policy: Policy, one: Allocation, other: Allocation) -> Allocation:
    """It gives no more than either. Where their masks do not overlap, it has ways of the first."""
    pairs = zip(one.by_exclusive_ways, other.by_exclusive_ways, strict=True)
    tables = tuple(_within(lines, limits, policy.hardware) for lines, limits in pairs)
    return Allocation(tables, guarded=one.guarded if one.guarded == other.guarded else "")


def _divided(policy: Policy, limits: Schemata, workloads: int) -> Schemata:
    """Where each group has a limit of its own, a pod must not multiply it by putting containers in several."""
    bandwidth = policy.hardware.bandwidth
    if workloads == 1 or bandwidth is None or bandwidth.per_core:
        return limits
    line = {
        domain: value if value == bandwidth.maximum else convert.round_bandwidth(value // workloads, bandwidth)
        for domain, value in limits[BANDWIDTH].items()
    }
    return {**limits, BANDWIDTH: line}


def _within(lines: Schemata, limits: Schemata, hardware: Hardware, settings: Request = ()) -> Schemata:
    """`settings` are those that `limits` came from. They tell a size from a position."""
    caches = {cache.name: cache for cache in hardware.caches}

    def lower(name: str, domain: int, value: int) -> int:
        limit = limits.get(name, {}).get(domain, value)
        if name not in caches:
            return min(value, limit)
        setting = setting_for(settings, name, domain)
        if settings and setting is None:
            return value
        return _narrow(value, limit, caches[name], sized=bool(setting and isinstance(setting.amount, units.Size)))

    return {name: {d: lower(name, d, value) for d, value in line.items()} for name, line in lines.items()}


def _narrow(mask: int, limit: int, cache: Cache, sized: bool) -> int:
    """Unlike a namespace's ceiling, this never moves a mask: the limit's own ways may be those of the victim."""
    if not sized and cache.accepts(mask & limit):
        return mask & limit
    while mask.bit_count() > limit.bit_count():
        mask ^= 1 << mask.bit_length() - 1
    return mask
