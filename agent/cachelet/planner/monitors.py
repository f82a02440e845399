"""Which workloads get a monitoring group while RMIDs last."""

from collections.abc import Mapping

from cachelet.lifecycle import Phase
from cachelet.outcome import State
from cachelet.planner.layout import Layout, Placement
from cachelet.policy.config import Monitoring
from cachelet.policy.node import Policy
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.tree import Tree

NO_RMID = "no RMID is free"
NO_MONITORING = "this node has no resctrl monitoring"


def rmids_for_pods(hardware: Hardware, tree: Tree) -> int:
    """Two RMIDs are set aside for each slot: one for its group, and one for the last, which may still be in limbo."""
    foreign = sum(names.is_foreign(monitor) for group in tree.values() for monitor in group.monitors)
    return max(0, hardware.rmids - 1 - 2 * hardware.slots - foreign)


def choose_monitored(
    policy: Policy, placements: Mapping[str, Placement], tree: Tree, previous: Layout
) -> dict[str, str]:
    """For each workload that should have a monitoring group: why it gets none, or an empty string if it gets one.

    Held workloads keep what they have. Then come managed ones, those that had one, and the order of `placements`.
    """
    mode = policy.config.monitoring
    if mode is Monitoring.NONE:
        return {}
    held = {workload_id for workload_id, placement in placements.items() if placement.phase is Phase.HELD}
    unmanaged = _unmanaged(placements)
    had_one = {workload_id for workload_id, placement in previous.placements.items() if placement.monitored}
    left_out = held if mode is Monitoring.ALL else held | unmanaged
    queue = [workload_id for workload_id in placements if workload_id not in left_out]
    queue.sort(key=lambda workload_id: (workload_id in unmanaged, workload_id not in had_one))
    free = rmids_for_pods(policy.hardware, tree) - len(held & had_one)
    shortage = NO_RMID if policy.hardware.rmids else NO_MONITORING
    return {workload_id: "" if index < free else shortage for index, workload_id in enumerate(queue)}


def _unmanaged(placements: Mapping[str, Placement]) -> set[str]:
    """A pod's figures are the sums of its workloads', so one that is managed makes them all count as such."""
    unmanaged = {key for key, placement in placements.items() if placement.outcome.state is State.UNMANAGED}
    if not names.has_part(placements):
        return unmanaged
    managed_pods = set(map(names.pod_of, placements.keys() - unmanaged))
    return {key for key in unmanaged if names.pod_of(key) not in managed_pods}
