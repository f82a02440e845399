"""Where exclusive ways lie, and what that leaves of every other group."""

from collections.abc import Mapping

from cachelet.planner.layout import Group, Layout
from cachelet.planner.slots import Grant
from cachelet.policy import convert
from cachelet.policy.node import Policy
from cachelet.resctrl import masks
from cachelet.resctrl.schemata import Schemata


def lay_out(policy: Policy, grants: Mapping[str, Grant], previous: Layout) -> dict[str, Group]:
    """Pack exclusive ways from way 0.

    Groups keep their order. A repack can then always be written one group at a time without an overlap.
    """
    hardware = policy.hardware
    exclusive = [name for name, grant in grants.items() if grant.exclusive_ways]
    exclusive.sort(key=lambda name: _first_way(previous.groups.get(grants[name].succeeds or name)))
    spans, taken = {}, 0
    for name in exclusive:
        spans[name] = masks.span(taken, taken := taken + grants[name].exclusive_ways)
    groups = {}
    for name, grant in grants.items():
        if name in spans:
            own = {cache.name: dict.fromkeys(cache.domains, spans[name]) for cache in hardware.level("L3")}
            schemata: Schemata = {**grant.allocation.by_taken[0], **own}
        else:
            schemata = grant.allocation.at(taken, hardware)
        groups[name] = Group(name, schemata, grant.allocation, grant.exclusive_ways)
    return groups


def _first_way(group: Group | None) -> float:
    if group is None or not group.exclusive_ways:
        return float("inf")
    return min(
        masks.lowest(mask) for name, line in group.schemata.items() if name[:2] == "L3" for mask in line.values()
    )


def default_lines(policy: Policy, original: Schemata, taken: int) -> Schemata:
    """The default group's lines that the config makes ours. `original` is the group as it was before us."""
    lines = {}
    if taken:
        for cache in policy.hardware.level("L3"):
            before = original.get(cache.name, {})
            lines[cache.name] = {
                domain: convert.into_pool(before.get(domain) or cache.full, False, cache, taken)
                for domain in cache.domains
            }
    configured = {setting.key.resource for setting in policy.default.effective}
    wanted = policy.default.allocation.at(taken, policy.hardware)
    return lines | {name: dict(line) for name, line in wanted.items() if name[:2] in configured}


def overlap(one: Schemata, other: Schemata) -> bool:
    """Whether two groups can fill a common L3 way. Under CDP code and data lie in the same ways."""
    first, second = _l3_ways(one), _l3_ways(other)
    return any(mask & second.get(domain, 0) for domain, mask in first.items())


def _l3_ways(schemata: Schemata) -> dict[int, int]:
    ways: dict[int, int] = {}
    for name, line in schemata.items():
        if name.startswith("L3"):
            for domain, mask in line.items():
                ways[domain] = ways.get(domain, 0) | mask
    return ways
