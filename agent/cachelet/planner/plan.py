"""The planner. Hooks, drift repair, a restart, `cachelet plan` and the scheduler all use it, so they cannot disagree.

Its steps are:

1. slots.py decides which groups exist and how many exclusive ways each has. sharing.py tells it who shares a group.
2. ways.py gives each group its masks, from each L3 domain's own number of exclusive ways.
3. placements.py puts each workload in its group, with a phase and an outcome. waiting.py finds one for those that
   have no slot.
4. monitors.py hands out monitoring groups, and with counters.py the assignable counters.
5. caps.py lowers bandwidth to the run-time caps.

throttles.py tightens the requests before step 1, and has steps 1 to 4 repeated if a throttle needs a slot.
"""

from collections.abc import Set
from dataclasses import replace

from cachelet.outcome import State
from cachelet.planner import throttles, ways
from cachelet.planner.caps import apply_caps, found_caps, keep_unconfirmed_caps, without_caps
from cachelet.planner.default_limits import default_group_lines, default_limits, inherit_limits
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout, Placement, adopt
from cachelet.planner.monitors import choose_monitored
from cachelet.planner.placements import Placer
from cachelet.planner.shared_limits import warn_of_divided_limits, warn_of_raised_totals
from cachelet.planner.slots import assign_slots
from cachelet.policy.workloads import Workload
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT


def plan(inputs: Inputs) -> Layout:
    previous = without_caps(inputs.previous) if inputs.previous else adopt(inputs.policy, inputs.tree)
    limits = default_limits(inputs.policy, inputs.tree, inputs.default_backup)
    inputs = replace(inputs, workloads=inherit_limits(inputs.policy, inputs.workloads, limits))
    inputs = replace(inputs, workloads=throttles.throttle_workloads(inputs, previous, limits))
    layout, kept = _plan_with_throttle_groups(previous, inputs)
    if any(layout.placements[workload_id].group != previous.placements[workload_id].group for workload_id in kept):
        # A group was kept for a workload that then had to leave it. Planning again frees its slot.
        layout, _ = _plan_with_throttle_groups(layout, inputs)
    layout = throttles.note_throttles(layout, previous, _default_schemata(inputs, layout))
    layout = keep_unconfirmed_caps(layout, inputs.previous or previous, inputs.unconfirmed.groups)
    return apply_caps(layout, (*inputs.caps, *found_caps(layout, previous)))


def _plan_with_throttle_groups(previous: Layout, inputs: Inputs) -> tuple[Layout, Set[str]]:
    """One throttle's group may take the slot that another's pods had, so this can need a plan for each slot."""
    if not inputs.throttles:
        return _plan_from(previous, inputs)
    groups = throttles.groups_in_use(previous, inputs.workloads)
    for _ in range(inputs.policy.hardware.slots + 2):
        layout, kept = _plan_from(previous, replace(inputs, throttle_groups=groups))
        if (needed := throttles.groups_needed(layout, _default_schemata(inputs, layout))) == groups:
            break
        groups = needed
    return layout, kept


def _default_schemata(inputs: Inputs, layout: Layout) -> Schemata:
    found = inputs.tree[DEFAULT].schemata if DEFAULT in inputs.tree else {}
    return {**found, **inputs.default_backup, **layout.default}


def _plan_from(previous: Layout, inputs: Inputs) -> tuple[Layout, Set[str]]:
    """Also returns the workloads whose previous group was kept after a rejected edit."""
    policy, tree = inputs.policy, inputs.tree
    workloads = sorted(inputs.workloads, key=lambda workload: (-workload.pod.priority, workload.pod.created))
    slots = assign_slots(inputs, previous, workloads)

    exclusive_ways = slots.capacity.exclusive_ways()
    layout = Layout(
        policy,
        groups=ways.assign_masks(slots.capacity, previous, policy.hardware),
        default=default_group_lines(policy, tree, inputs.default_backup, exclusive_ways),
        foreign=policy.hardware.foreign_slots(tree),
        problems=(*policy.problems, *slots.problems),
        found_bandwidth=previous.found_bandwidth,
        withheld_ways=slots.capacity.withheld_ways(),
        unmet_reservations=slots.unmet_reservations,
    )

    default_schemata = _default_schemata(inputs, layout)
    placements = Placer(layout, previous, slots, tree, default_schemata).place_all(workloads)
    shortages = choose_monitored(inputs, layout, placements, previous)
    by_id = {workload.id: workload for workload in workloads}
    placements = {key: _complete(each, by_id.get(key), shortages.get(key)) for key, each in placements.items()}
    for workload in workloads:
        if workload.notes and workload.id not in slots.held:
            placements[workload.id] = _noting(placements[workload.id], workload, previous.placements.get(workload.id))
    layout = warn_of_divided_limits(replace(layout, placements=placements))
    return warn_of_raised_totals(layout, default_schemata), slots.kept


def _noting(placement: Placement, workload: Workload, before: Placement | None) -> Placement:
    """As with a pod's own keys, a rejected edit of a container's does not take away an Applied allocation."""
    is_rejected_edit = bool(before and before.applied) and all(n.state is State.REJECTED for n in workload.notes)
    outcome = placement.outcome.noting(workload.notes)
    return placement._replace(outcome=outcome, applied=placement.applied and is_rejected_edit)


def _complete(placement: Placement, workload: Workload | None, rmid_shortage: str | None) -> Placement:
    """Until here, equal workloads share one Placement, as copying it is most of the time that a large plan takes."""
    if rmid_shortage is None:
        return placement._replace(workload=workload)
    return placement._replace(workload=workload, monitored=not rmid_shortage, unmonitored=rmid_shortage)
