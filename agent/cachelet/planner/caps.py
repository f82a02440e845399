"""Run-time caps. They lower the bandwidth of a finished layout's groups, and change nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cachelet.planner.layout import Cap, Group, Layout
from cachelet.policy.convert import round_bandwidth
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH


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
        if group.allocation.guarded and (before := previous.groups.get(name)) and before.allocation.found:
            line, found = group.schemata.get(BANDWIDTH, {}), before.schemata.get(BANDWIDTH, {})
            if lower := {domain: value for domain, value in found.items() if value < line.get(domain, 0)}:
                yield Cap(group.allocation.guarded, lower)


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
