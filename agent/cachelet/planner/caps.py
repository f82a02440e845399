"""Run-time caps. They lower the bandwidth of a finished layout's groups, and change nothing else."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from cachelet.lifecycle import Phase
from cachelet.planner.layout import Cap, Group, Layout
from cachelet.policy.convert import round_bandwidth
from cachelet.resctrl.names import Kind
from cachelet.resctrl.rounding import as_written
from cachelet.resctrl.schemata import BANDWIDTH, Schemata


def apply_caps(layout: Layout, caps: Sequence[Cap]) -> Layout:
    bandwidth = layout.policy.hardware.bandwidth
    if not caps or bandwidth is None:
        return layout
    groups = dict(layout.groups)
    for cap in caps:
        limits = {domain: round_bandwidth(value, bandwidth) for domain, value in cap.bandwidth.items()}
        for name in groups_of_class(layout, cap.class_name):
            groups[name] = _lower(groups[name], limits)
    return replace(layout, groups=groups, caps=tuple(caps))


def found_caps(layout: Layout, previous: Layout) -> Iterator[Cap]:
    """A guarded group that was found with less bandwidth than it turns out to have was capped by the last agent."""
    for name, group in layout.groups.items():
        class_name, before = group.allocation.guarded, previous.groups.get(name)
        found = before.schemata if class_name and before and before.allocation.found else {}
        if found and (lower := capped_domains(found, group.schemata, class_name, previous)):
            yield Cap(class_name, lower)


def capped_domains(found: Schemata, wanted: Schemata, class_name: str, previous: Layout) -> dict[int, int]:
    """The found bandwidth, on the domains where a cap on the class explains that it is less than is wanted.

    A cap also lowers the class's own group. A value below that group's is therefore a pod's own limit.
    """
    found = as_written(found, wanted, previous.policy.hardware.bandwidth)
    line, own = wanted.get(BANDWIDTH, {}), previous.found_bandwidth.get(Kind.CLASS.named(class_name), {})
    return {d: value for d, value in found.get(BANDWIDTH, {}).items() if own.get(d, 0) <= value < line.get(d, 0)}


def keep_unconfirmed_caps(layout: Layout, previous: Layout, unconfirmed_groups: Set[str]) -> Layout:
    """A ceiling's group is capped if only one class's pods wait in it. After a start, that is not known at once.

    `previous` still has its caps.
    """
    if not layout.policy.guarded:
        return layout
    held = {placement.group for placement in layout.placements.values() if placement.phase is Phase.HELD}
    groups = dict(layout.groups)
    for name in (held | unconfirmed_groups) & groups.keys() & previous.groups.keys():
        before = previous.groups[name]
        if not groups[name].allocation.guarded and (before.allocation.found or before.uncapped):
            for class_name in layout.policy.guarded:
                limits = capped_domains(before.schemata, groups[name].schemata, class_name, previous)
                groups[name] = _lower(groups[name], limits)
    return replace(layout, groups=groups)


def without_caps(layout: Layout) -> Layout:
    """The next plan starts from this, so that no decision depends on a cap."""
    capped = {name: replace(g, schemata=g.uncapped, uncapped=None) for name, g in layout.groups.items() if g.uncapped}
    return replace(layout, groups={**layout.groups, **capped}) if capped else layout


def groups_of_class(layout: Layout, class_name: str) -> set[str]:
    """The class's own group, and those that hold only workloads of the class.

    A cap therefore never reaches another group because one pod of the class has joined it.
    """
    members: set[str] = set()
    others: set[str] = set()
    for placement in layout.placements.values():
        request = placement.request
        if placement.waiting and placement.group != placement.fallback_group:
            continue  # Waiting in a group must neither bring a cap on its members, nor lift one.
        (members if request and request.class_name == class_name else others).add(placement.group)
    own = Kind.CLASS.named(class_name)
    marked = {name for name, group in layout.groups.items() if group.allocation.guarded == class_name}
    return marked | {name for name in layout.groups if name == own or (name in members and name not in others)}


def _lower(group: Group, limits: Mapping[int, int]) -> Group:
    line = group.schemata.get(BANDWIDTH, {})
    lowered = {domain: min(value, limits.get(domain, value)) for domain, value in line.items()}
    if lowered == line:
        return group
    return replace(group, schemata={**group.schemata, BANDWIDTH: lowered}, uncapped=group.uncapped or group.schemata)
