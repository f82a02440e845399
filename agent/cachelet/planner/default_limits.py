"""Limits that another tool has put on the default group. A pod that asks for one resource keeps those on the others."""

from collections.abc import Iterable
from dataclasses import replace

from cachelet.planner.layout import adopt
from cachelet.policy import convert
from cachelet.policy.allocation import Allocation
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, Tree


def default_limits(policy: Policy, tree: Tree, backup: Schemata) -> Schemata:
    """The lines of the default group that are restricted, though not by us, as they are while no way is exclusive."""
    unrestricted = policy.hardware.unrestricted()
    configured = {setting.key.resource for setting in policy.default.effective}
    found = {**(tree[DEFAULT].schemata if DEFAULT in tree else {}), **backup}
    # AMD accepts an empty mask and a bandwidth of 0, which we never write.
    lines = {
        name: {domain: found[name].get(domain) or most for domain, most in line.items()}
        for name, line in unrestricted.items()
        if name in found and found[name] != line and name[:2] not in configured
    }
    # The scheduler and `cachelet plan` have no backup, and see these masks only as we have moved them into the pool.
    if moved := [cache for cache in policy.hardware.level("L3") if cache.name in lines.keys() - backup.keys()]:
        exclusive_ways = adopt(policy, tree).exclusive_ways
        for cache in moved:
            line = lines[cache.name]
            lines[cache.name] = {d: convert.out_of_pool(mask, cache, exclusive_ways[d]) for d, mask in line.items()}
    return {name: line for name, line in lines.items() if line != unrestricted[name]}


def inherit_limits(policy: Policy, workloads: Iterable[Workload], limits: Schemata) -> tuple[Workload, ...]:
    """Each workload that its annotations take out of the default group gets the limits that it has none for."""
    known: dict[ResolvedRequest, ResolvedRequest] = {}

    def inherit(workload: Workload) -> Workload:
        if workload.request.leaves_group != DEFAULT or not workload.request.inherits:
            return workload
        if workload.request not in known:
            known[workload.request] = _inherit(policy, workload.request, limits)
        return replace(workload, request=known[workload.request])

    return tuple(map(inherit, workloads) if limits else workloads)


def _inherit(policy: Policy, request: ResolvedRequest, limits: Schemata) -> ResolvedRequest:
    asked = {setting.key.resource for setting in request.resolution.effective}
    inherited = {name: line for name, line in limits.items() if name[:2] not in asked}
    by_exclusive_ways = []
    for count, lines in enumerate(request.allocation.by_exclusive_ways):
        in_pool = {
            cache.name: {d: convert.into_pool(mask, False, cache, count) for d, mask in inherited[cache.name].items()}
            for cache in policy.hardware.level("L3")
            if cache.name in inherited
        }
        by_exclusive_ways.append({**lines, **inherited, **in_pool})
    allocation = Allocation(tuple(by_exclusive_ways), request.allocation.sized)
    return replace(request, resolution=replace(request.resolution, allocation=allocation))
