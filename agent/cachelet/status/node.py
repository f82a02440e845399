"""A layout and its node, as the documents of `api/` describe them."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from cachelet.api.config import Mode
from cachelet.api.hardware import BandwidthInfo, CacheInfo, HardwareInfo
from cachelet.api.node import (
    Availability,
    DomainWayCounts,
    ExclusiveWayCounts,
    GroupStatus,
    NodeLayout,
    PlannedGroup,
    SlotCounts,
    SpelledSchemata,
)
from cachelet.planner.layout import Layout
from cachelet.planner.throttles import is_moved_by_throttle
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, label
from cachelet.status.limits import group_limits


def describe_node(layout: Layout, groups: Mapping[str, Schemata]) -> NodeLayout:
    """`groups` has the schemata to show, by the name of the group."""
    policy, hardware = layout.policy, layout.policy.hardware
    classes = {name: Kind.CLASS.named(name) for name in policy.config.classes}
    return NodeLayout(
        mode=(Mode.OBSERVE if layout.observing else Mode.ENFORCE).value,
        resctrl=Availability(not policy.unavailable, policy.unavailable),
        hardware=describe_hardware(hardware),
        groups={
            label(name): GroupStatus(_kind(name), _spell(lines), group_limits(lines, hardware), _domains(layout, name))
            for name, lines in sorted(groups.items())
        },
        classes={name: group for name, group in classes.items() if group in layout.groups},
        slots=SlotCounts(hardware.slots, len(layout.groups), len(layout.foreign), layout.free_slots),
        exclusive_ways=ExclusiveWayCounts(
            policy.machine.max_exclusive,
            layout.max_exclusive_ways_used,
            layout.free_ways,
            {domain: DomainWayCounts(used) for domain, used in layout.exclusive_ways.items()},
        ),
        problems=layout.problems,
        would=describe_node(layout.would, planned_schemata(layout.would, groups)) if layout.would else UNSET,
    )


def _domains(layout: Layout, name: str) -> tuple[int, ...] | UnsetType:
    group = layout.groups.get(name)
    return UNSET if group is None or group.exclusive_domains is None else tuple(sorted(group.exclusive_domains))


def planned_schemata(layout: Layout, found: Mapping[str, Schemata]) -> dict[str, Schemata]:
    """The schemata of every group once the layout is written. `found` has those of the groups that exist."""
    planned = {name: lines for name, lines in found.items() if not names.is_ours(name)}
    planned[DEFAULT] = {**found.get(DEFAULT, {}), **layout.default}
    return planned | {name: group.schemata for name, group in layout.groups.items()}


def describe_planned_groups(layout: Layout, found: Mapping[str, Schemata]) -> tuple[PlannedGroup, ...]:
    """Our groups as they are planned, and the others as they are found.

    Pods in the default group are left out, so that ordinary pods come and go without a write to the ResctrlNode.
    The guard's caps are left out for the same reason.
    """
    groups = {name: lines for name, lines in found.items() if not names.is_ours(name)}
    groups |= {name: group.uncapped or group.schemata for name, group in layout.groups.items()}
    members: dict[tuple[str, bool], list[str]] = defaultdict(list)
    throttled: dict[str, list[str]] = defaultdict(list)
    for uid, placement in layout.placements.items():
        if placement.group != DEFAULT or placement.waiting:
            members[placement.group, placement.waiting].append(uid)
        if is_moved_by_throttle(placement):
            throttled[placement.group].append(uid)
    planned = (
        PlannedGroup(
            name=label(name),
            kind=_kind(name),
            schemata=_spell(lines),
            exclusive_ways=layout.groups[name].exclusive_ways if name in layout.groups else 0,
            pods=tuple(sorted(members[name, False])),
            waiting=tuple(sorted(members[name, True])),
            throttled=tuple(sorted(throttled[name])) or UNSET,
        )
        for name, lines in sorted(groups.items())
    )
    return tuple(_with_domains(group, layout) for group in planned)


def _with_domains(planned: PlannedGroup, layout: Layout) -> PlannedGroup:
    group = layout.groups.get(planned.name)
    if group is None or group.exclusive_domains is None:
        return planned
    workloads = (layout.placements[workload_id].workload for workload_id in planned.pods)
    containers = (container for workload in workloads if workload for container in workload.pod.containers)
    may_widen = not group.exclusive_domains or any(not each.ids and not each.finished for each in containers)
    return replace(planned, exclusive_domains=_domains(layout, planned.name), may_widen=may_widen)


def describe_hardware(hardware: Hardware) -> HardwareInfo:
    caches = {
        cache.name: CacheInfo(
            cache.domains,
            cache.ways,
            cache.min_ways,
            f"{cache.shareable:x}",
            cache.sparse,
            dict(cache.way_bytes),
            {domain: f"{mask:x}" for domain, mask in cache.foreign.items()} or UNSET,
        )
        for cache in hardware.caches
    }
    bandwidth = None
    if found := hardware.bandwidth:
        bandwidth = BandwidthInfo(
            found.domains, found.unit.value, found.minimum, found.step, found.maximum, found.per_core
        )
    modes = {label(name): mode.value for name, mode in hardware.modes.items()} or UNSET
    return HardwareInfo(caches, bandwidth, hardware.slots, hardware.rmids, hardware.counters, modes=modes)


def _kind(name: str) -> str:
    if name == DEFAULT:
        return "default"
    return "foreign" if names.is_foreign(name) else str(names.kind_of(name) or "unknown")


def _spell(lines: Schemata) -> SpelledSchemata:
    return {
        resource: {domain: schemata.spell_value(resource, value) for domain, value in line.items()}
        for resource, line in lines.items()
        if line
    }
