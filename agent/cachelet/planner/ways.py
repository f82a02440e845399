"""Turns grants into masks. On each L3 domain the lowest usable ways are exclusive, and the rest is the pool."""

import math
from collections.abc import Mapping

from cachelet.planner.capacity import Capacity, Grant
from cachelet.planner.layout import Group, Layout, includes
from cachelet.policy.allocation import WaysByDomain, is_within
from cachelet.policy.node import Ceiling
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.schemata import Schemata


def assign_masks(capacity: Capacity, previous: Layout, hardware: Hardware) -> dict[str, Group]:
    exclusive_ways, caches = capacity.exclusive_ways(), hardware.level("L3")
    packed = {d: _pack(capacity.grants, d, caches[0].usable(d), previous) for d, n in exclusive_ways.items() if n}
    groups = {}
    for name, grant in capacity.grants.items():
        schemata = dict(grant.allocation.at(exclusive_ways, hardware))
        if own := {domain: by_group[name] for domain, by_group in packed.items() if name in by_group}:
            schemata |= {cache.name: {**schemata[cache.name], **own} for cache in caches}
        groups[name] = Group(name, schemata, grant.allocation, grant.exclusive_ways, grant.exclusive_domains)
    return groups


def _pack(grants: Mapping[str, Grant], domain: int, usable: int, previous: Layout) -> dict[str, int]:
    """The exclusive masks of one domain, by group. They are packed from the lowest usable way, and keep their order.

    A change can then always be written one group at a time without an overlap.
    """
    names = [name for name, g in grants.items() if g.exclusive_ways and includes(g.exclusive_domains, domain)]
    positions = _positions(previous, domain, usable)
    names.sort(key=lambda name: positions.get(grants[name].predecessor or name, math.inf))
    packed, start = {}, 0
    for name in names:
        end = start + grants[name].exclusive_ways
        packed[name], start = masks.deposit(masks.span(start, end), usable), end
    return packed


def _positions(previous: Layout, domain: int, usable: int) -> dict[str, int]:
    """The first way of each group that has exclusive ways on a domain."""
    groups = [group for group in previous.groups.values() if group.is_exclusive_on(domain)]
    by_group = {group.name: l3_masks(group.schemata) for group in groups}
    packed = masks.deposit(masks.span(0, sum(group.exclusive_ways for group in groups)), usable)
    is_packed = sum(line.get(domain, 0) for line in by_group.values()) == packed
    if not is_packed and all(group.exclusive_domains is None for group in groups):
        # Another tool has changed masks on this domain, so the others tell the order better.
        return {name: min(map(masks.lowest, line.values())) for name, line in by_group.items()}
    return {name: masks.lowest(line[domain]) for name, line in by_group.items() if domain in line}


def is_within_ceiling(group: Group, ceiling: Ceiling | None, exclusive_ways: WaysByDomain, hardware: Hardware) -> bool:
    """Of a group's own exclusive ways, the ceiling limits only the number."""
    if ceiling is None:
        return True
    limits = dict(ceiling.bound.at(exclusive_ways, hardware))
    for cache in hardware.level("L3"):
        limits[cache.name] = {d: mask for d, mask in limits[cache.name].items() if not group.is_exclusive_on(d)}
    return group.exclusive_ways <= ceiling.max_exclusive_ways and is_within(group.schemata, limits)


def overlap(one: Schemata, other: Schemata) -> bool:
    """Whether two groups can fill a common L3 way."""
    first, second = l3_masks(one), l3_masks(other)
    return any(mask & second.get(domain, 0) for domain, mask in first.items())


def exclusive_lines(group: Group) -> Schemata:
    """A group's L3 masks on the domains where they are exclusive."""
    return {"L3": {domain: mask for domain, mask in l3_masks(group.schemata).items() if group.is_exclusive_on(domain)}}


def l3_masks(schemata: Schemata) -> dict[int, int]:
    """By domain. Under CDP, code and data lie in the same ways, so their masks are joined."""
    joined: dict[int, int] = {}
    for name, line in schemata.items():
        if name.startswith("L3"):
            for domain, mask in line.items():
                joined[domain] = joined.get(domain, 0) | mask
    return joined
