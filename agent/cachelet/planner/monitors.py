"""Which workloads get a monitoring group while RMIDs and assignable counters last."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set

from cachelet.lifecycle import Phase
from cachelet.outcome import State
from cachelet.planner.counters import NO_COUNTER, counters_for_pods, limited_workloads, spare_counters
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout, Placement
from cachelet.policy.config import Monitoring
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.mpam import monitors_per_group
from cachelet.resctrl.tree import DEFAULT, Tree

NO_RMID = "no RMID is free"
NO_PMG = "its control group has no free RMID (PMG)"
NO_MONITORING = "this node has no resctrl monitoring"


def rmids_for_pods(hardware: Hardware, tree: Tree) -> int:
    """Two RMIDs are set aside for each slot: one for its group, and one for the last, which may still be in limbo."""
    foreign = sum(names.is_foreign(monitor) for group in tree.values() for monitor in group.monitors)
    return max(0, hardware.rmids - 1 - 2 * hardware.slots - foreign)


def choose_monitored(
    inputs: Inputs, layout: Layout, placements: Mapping[str, Placement], previous: Layout
) -> dict[str, str]:
    """For each workload that should have a monitoring group: why it gets none, or an empty string if it gets one.

    Held workloads keep what they have. Then come those with a bandwidth limit if counters are assignable, managed
    ones, those that had one, and the order of `placements`.
    """
    hardware, mode, counters = inputs.policy.hardware, inputs.policy.config.monitoring, inputs.counters
    if mode is Monitoring.NONE:
        return {}
    held = {workload_id for workload_id, placement in placements.items() if placement.phase is Phase.HELD}
    unmanaged = _unmanaged(placements)
    had_one = {workload_id for workload_id, placement in previous.placements.items() if placement.monitored}
    left_out = held if mode is Monitoring.ALL else held | unmanaged
    queue = [workload_id for workload_id in placements if workload_id not in left_out]
    queue.sort(key=lambda workload_id: (workload_id in unmanaged, workload_id not in had_one))
    limited = limited_workloads(layout, placements) if counters else set()
    if limited:
        queue.sort(key=lambda workload_id: workload_id not in limited)
    kept = held & had_one
    if (room := monitors_per_group(hardware)) is not None:
        shortages = _share_pmgs(inputs, placements, kept, queue, room)
    else:
        free = rmids_for_pods(hardware, inputs.tree) - len(kept)
        shortage = NO_RMID if hardware.rmids else NO_MONITORING
        shortages = {workload_id: "" if index < free else shortage for index, workload_id in enumerate(queue)}
    if counters:
        free, spare = counters_for_pods(layout, counters) - len(kept), spare_counters(layout, counters)
        for index, workload_id in enumerate([key for key in queue if not shortages[key]]):
            if index >= (free if workload_id in limited else free - spare):
                shortages[workload_id] = NO_COUNTER
    return shortages


def _share_pmgs(
    inputs: Inputs, placements: Mapping[str, Placement], kept: Set[str], queue: Sequence[str], room: int
) -> dict[str, str]:
    """On MPAM each control group has room for its own few monitoring groups."""
    observing = inputs.policy.config.observing
    if observing and any(map(names.is_foreign, inputs.tree)):  # Only their threads tell which groups the pods are in.
        return dict.fromkeys(queue, "")
    used = Counter({name: sum(map(names.is_foreign, group.monitors)) for name, group in inputs.tree.items()})
    shortages = {}
    for workload_id in (*kept, *queue):
        parent = DEFAULT if observing else placements[workload_id].group
        used[parent] += 1
        if workload_id not in kept:
            shortages[workload_id] = "" if used[parent] <= room else NO_PMG
    return shortages


def _unmanaged(placements: Mapping[str, Placement]) -> set[str]:
    """A pod's figures are the sums of its workloads', so one that is managed makes them all count as such."""
    unmanaged = {key for key, placement in placements.items() if placement.outcome.state is State.UNMANAGED}
    if not names.has_part(placements):
        return unmanaged
    managed_pods = set(map(names.pod_of, placements.keys() - unmanaged))
    return {key for key in unmanaged if names.pod_of(key) not in managed_pods}
