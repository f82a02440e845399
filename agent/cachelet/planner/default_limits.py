"""The default group, which another tool may have limited. A pod that asks for one resource keeps the other limits."""

from collections.abc import Iterable
from dataclasses import replace

from cachelet.planner.layout import adopt
from cachelet.policy import convert
from cachelet.policy.allocation import Allocation, WaysByDomain
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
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
        if name == BANDWIDTH or DEFAULT not in policy.hardware.modes
    }
    # The scheduler and `cachelet plan` have no backup, and see these masks only as they lie in the pool.
    if caches := [cache for cache in policy.hardware.level("L3") if cache.name in lines]:
        exclusive_ways = adopt(policy, tree).exclusive_ways
        for cache in caches:
            lines[cache.name] |= {
                domain: convert.out_of_pool(mask, cache, domain, exclusive_ways[domain])
                for domain, mask in lines[cache.name].items()
                if mask == tree[DEFAULT].schemata[cache.name].get(domain)
            }
    return {name: line for name, line in lines.items() if line != unrestricted[name]}


def default_group_lines(policy: Policy, tree: Tree, backup: Schemata, exclusive_ways: WaysByDomain) -> Schemata:
    """The lines of the default group that we write: those that the config sets, and L3 while ways are exclusive."""
    hardware = policy.hardware
    lines: dict[str, dict[int, int]] = {}
    if any(exclusive_ways.values()):
        current, found_ways = tree[DEFAULT].schemata if DEFAULT in tree else {}, adopt(policy, tree).exclusive_ways
        for cache in hardware.level("L3"):
            now = current.get(cache.name, {})
            lines[cache.name] = line = {}
            for domain, count in exclusive_ways.items():
                original = backup.get(cache.name, now).get(domain) or cache.usable(domain)
                in_pool = not original & ~convert.shared_pool(cache, domain, count)
                # Another tool narrowed it while these ways were exclusive already, so it is right as it is.
                stays = in_pool and original == now.get(domain) and found_ways[domain] == count
                line[domain] = original if stays else convert.into_pool(original, False, cache, domain, count)
    configured = {setting.key.resource for setting in policy.default.effective}
    wanted = policy.default.allocation.at(exclusive_ways, hardware) if configured else {}
    lines |= {name: dict(line) for name, line in wanted.items() if name[:2] in configured}
    # If its own mode is exclusive, its ways are the other tool's, and no mask of ours is near them.
    return {name: line for name, line in lines.items() if name == BANDWIDTH or DEFAULT not in hardware.modes}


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
            cache.name: {
                d: convert.into_pool(mask, False, cache, d, count) for d, mask in inherited[cache.name].items()
            }
            for cache in policy.hardware.level("L3")
            if cache.name in inherited
        }
        by_exclusive_ways.append({**lines, **inherited, **in_pool})
    allocation = Allocation(tuple(by_exclusive_ways), request.allocation.sized)
    return replace(request, resolution=replace(request.resolution, allocation=allocation))
