"""Throttles in a plan: the requests that they leave, the groups that they need on a full node, and their notes.

A throttled workload asks for a group as any other does, or else waits in a tighter one. If there is none, the throttle
gets one group for all such workloads, and that gets its slot as a ceiling's does.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cachelet.lifecycle import ENFORCED, Enforced, Event, Phase, next_phase
from cachelet.outcome import APPLIED, Note, Reason, State
from cachelet.planner.default_limits import inherit_limits
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout, Placement
from cachelet.planner.ways import is_within_ceiling
from cachelet.policy.allocation import Allocation, is_within
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.throttle import Throttle
from cachelet.policy.tightening import common_part, rounded, tighten, tighten_request
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, label

_MAX_NAME = 200  # A folder's name has at most 255 bytes.
_MAX_NOTES = 4


def throttle_workloads(inputs: Inputs, previous: Layout, default_limits: Schemata) -> tuple[Workload, ...]:
    policy = inputs.policy
    counts = Counter(workload.pod.uid for workload in inputs.workloads) if inputs.throttles else Counter()

    def throttle(workload: Workload) -> Workload:
        throttles = inputs.throttles.get(workload.pod.uid, ())
        if not throttles and not workload.request.rejection:
            return workload
        before = previous.placements.get(workload.id)
        if not throttles and not (before and before.workload and before.workload.throttles):
            return workload
        base = _last_valid(policy, workload.request, before, previous) or _inheriting(policy, workload, default_limits)
        request = tighten_request(policy, base, throttles, counts[workload.pod.uid])
        return replace(workload, request=request, throttles=throttles, unthrottled=base)

    return tuple(map(throttle, inputs.workloads))


def _inheriting(policy: Policy, workload: Workload, default_limits: Schemata) -> ResolvedRequest:
    """A workload that a throttle takes out of the default group keeps the limits that another tool has put on it."""
    if workload.request.static_group != DEFAULT or not default_limits:
        return workload.request
    leaving = replace(workload, request=replace(workload.request, leaves_group=DEFAULT, inherits=True))
    return replace(inherit_limits(policy, [leaving], default_limits)[0].request, leaves_group=None)


def _last_valid(
    policy: Policy, request: ResolvedRequest, before: Placement | None, previous: Layout
) -> ResolvedRequest | None:
    """After a rejected edit, a throttle tightens what the workload kept, and its end brings that back."""
    if not request.rejection or before is None or previous.policy.machine != policy.machine:
        return None
    if before.workload and before.workload.throttles and before.request and (had := before.workload.unthrottled):
        is_same_class = policy.static_groups.get(had.static_group or DEFAULT, had.allocation) == had.allocation
        return replace(had, rejection=request.rejection) if had.rule == request.rule and is_same_class else None
    group = previous.groups.get(before.group)
    if group is None or ENFORCED[next_phase(before.phase, Event.INVALID)] is not Enforced.LAST_VALID:
        return None
    if not is_within_ceiling(group, request.ceiling, previous.exclusive_ways, policy.hardware):
        return None
    domains, counts = previous.exclusive_ways, range(policy.machine.max_exclusive + 1)
    tables = tuple(group.allocation.at(dict.fromkeys(domains, count), policy.hardware) for count in counts)
    allocation = replace(group.allocation, by_exclusive_ways=tables, found=False)
    return replace(
        request,
        resolution=replace(request.resolution, allocation=allocation),
        static_group=group.name if group.name in policy.static_groups else None,
        exclusive_ways=group.exclusive_ways,
        exclusive_domains=group.exclusive_domains,
        private=bool(names.owner_of(group.name)) and not before.waiting,
    )


def is_limited(policy: Policy, workload: Workload) -> bool:
    """Whether it has a throttle that this node's resctrl can enforce."""
    return any(rounded(policy, throttle.ceiling).effective for throttle in workload.throttles)


def is_moved_by_throttle(placement: Placement) -> bool:
    """Whether its group does not follow from its annotations and the config alone."""
    workload = placement.workload
    is_tightened = bool(workload and workload.throttles and workload.request != workload.unthrottled)
    return is_tightened or names.kind_of(placement.group) is Kind.THROTTLE


def group_name(workload: Workload) -> str:
    return Kind.THROTTLE.named(workload.throttles[0].name[:_MAX_NAME])


def most_while_waiting(policy: Policy, workload: Workload) -> Allocation:
    """One that waits for exclusive ways has the cache of its class or its ceiling meanwhile, less the throttles."""
    request = workload.request
    if not request.exclusive_ways:
        return request.allocation
    pool = policy.static_groups.get(Kind.CLASS.named(request.class_name), policy.default.allocation)
    pool = common_part(policy, request.ceiling.bound, pool) if request.ceiling else pool
    others = {name: line for name, line in request.allocation.nominal.items() if not name.startswith("L3")}
    tables = tuple({**lines, **others} for lines in pool.by_exclusive_ways)
    return tighten(policy, Allocation(tables, guarded=request.allocation.guarded), workload.throttles)


def is_tight_enough(layout: Layout, workload: Workload, schemata: Schemata) -> bool:
    """Whether a throttled workload may wait in a group with these schemata."""
    policy = layout.policy
    return is_within(schemata, most_while_waiting(policy, workload).at(layout.exclusive_ways, policy.hardware))


def groups_in_use(previous: Layout, workloads: tuple[Workload, ...]) -> dict[str, Allocation]:
    """The throttles' groups of the last plan. They are tried first, as they are most likely still needed."""
    wanted = {group_name(workload) for workload in workloads if workload.throttles}
    return {name: group.allocation for name, group in previous.groups.items() if name in wanted}


def groups_needed(layout: Layout, default_schemata: Schemata) -> dict[str, Allocation]:
    """A tenant cannot take more than one slot for each throttle, however many different requests its pods make."""
    policy, needed = layout.policy, dict[str, Allocation]()
    for _, placement, workload in _throttled(layout):
        if placement.waiting and is_limited(policy, workload):
            name = group_name(workload)
            if placement.group == name or not _is_served(layout, placement, workload, default_schemata):
                most = most_while_waiting(policy, workload)
                needed[name] = common_part(policy, needed.get(name, most), most)
    return needed


def _is_served(layout: Layout, placement: Placement, workload: Workload, default_schemata: Schemata) -> bool:
    group = layout.groups.get(placement.group)
    return is_tight_enough(layout, workload, group.schemata if group else default_schemata)


def _throttled(layout: Layout) -> Iterator[tuple[str, Placement, Workload]]:
    for key, placement in layout.placements.items():
        if (workload := placement.workload) and workload.unthrottled and placement.phase is not Phase.HELD:
            yield key, placement, workload


def note_throttles(layout: Layout, previous: Layout, default_schemata: Schemata) -> Layout:
    """Tells each workload of its throttles. They take no pod out of service, so they never make one Degraded."""
    changed: dict[str, Placement] = {}
    for key, placement, workload in _throttled(layout):
        before = previous.placements.get(key)
        waits_elsewhere = placement.waiting and names.kind_of(placement.group) is not Kind.THROTTLE
        served = not waits_elsewhere or _is_served(layout, placement, workload, default_schemata)
        if placement.phase is Phase.EDIT_REJECTED and before:
            placement = placement._replace(applied=before.applied)
        elif workload.request != workload.unthrottled and not (before and _lacks_slot(before)):
            placement = _without_shortage(placement)
        if not workload.containers or not served:
            notes = (_note(layout.policy, each, placement, workload, served) for each in _told(workload))
            placement = placement._replace(outcome=placement.outcome.noting(notes))
        changed[key] = placement
    return replace(layout, placements={**layout.placements, **changed}) if changed else layout


def _told(workload: Workload) -> list[Throttle]:
    return [throttle for throttle in workload.throttles if throttle.ceiling][:_MAX_NOTES]


def _lacks_slot(placement: Placement) -> bool:
    return any(note.reason is Reason.NO_FREE_SLOT for note in placement.outcome.notes)


def _without_shortage(placement: Placement) -> Placement:
    if not _lacks_slot(placement):
        return placement
    outcome = APPLIED.noting(note for note in placement.outcome.notes if note.reason is not Reason.NO_FREE_SLOT)
    return placement._replace(outcome=outcome, applied=outcome.state is State.APPLIED)


def _note(policy: Policy, throttle: Throttle, placement: Placement, workload: Workload, served: bool) -> Note:
    bound, base = rounded(policy, throttle.ceiling), workload.unthrottled
    unusable = rounded(policy, tuple(setting for setting in throttle.ceiling if setting not in bound.effective))
    problems = [policy.unavailable] if policy.unavailable else [note.message for note in unusable.notes(0)]
    if not bound.effective or not served:
        return throttle.not_in_force("; ".join(problems) or "this node has no control group left for it")
    assert base
    if placement.waiting:
        problems.append(f"it has the group {label(placement.group)}, as the node has no room for one of its own")
    elif workload.request == base:
        problems.append("the pod had no more than that already")
    if workload.request != base and not base.private and policy.limits_whole_group(base.allocation.nominal):
        problems.append("it has left a group whose pods share one bandwidth limit, so together they may now use more")
    return throttle.in_force("; ".join(problems))


def static_groups_by_need(inputs: Inputs) -> Mapping[str, Allocation]:
    """The order in which static groups get slots. If a throttle must take a class's, it is one without pods."""
    groups, hardware = inputs.policy.static_groups, inputs.policy.hardware
    room = hardware.slots - len(hardware.foreign_slots(inputs.tree)) - len(inputs.throttle_groups)
    if not inputs.throttle_groups or len(groups) <= room:
        return groups
    used = {workload.request.static_group for workload in inputs.workloads}
    return dict(sorted(groups.items(), key=lambda item: names.kind_of(item[0]) is Kind.CLASS and item[0] not in used))
