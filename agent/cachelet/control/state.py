"""What the control manager has made of the node and of each pod, as frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cachelet.control.assigner import Assignment
from cachelet.planner.layout import Layout, Placement
from cachelet.pod import Pod
from cachelet.policy.node import Policy
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, Tree


class WouldGet(NamedTuple):
    placement: Placement
    schemata: Schemata


class PodState(NamedTuple):
    pod: Pod
    policy: Policy
    placement: Placement
    assignment: Assignment
    group: str  # where its threads really are, which may be another tool's group
    schemata: Schemata  # of that group, as the kernel has them
    locked_out: bool = False  # It has work waiting, and another process holds the lock on resctrl.
    planning_error: str = ""  # set if the placement predates the pod's last change, because planning failed
    unreadable: str = ""  # why resctrl cannot be read now, so that nobody knows what is in force
    parts: tuple["PodState", ...] = ()  # the same for each other workload of the pod
    would: WouldGet | None = None  # Under Observe, what Enforce would give it.
    uncapped: Schemata | None = None  # If the guard has capped its group, this is what the group has otherwise.


@dataclass(frozen=True, slots=True)
class NodeState:
    layout: Layout
    schemata: Mapping[str, Schemata]  # of every group, as the kernel has them
    held: Mapping[str, Assignment]  # of each pod that no source has reported yet, by uid
    problems: tuple[str, ...]
    free_rmids: int
    config_pending: bool


def would_get(layout: Layout, workload_id: str, tree: Tree) -> WouldGet | None:
    if (would := layout.would) is None or workload_id not in would.placements:
        return None
    if group := would.group_of(workload_id):
        return WouldGet(would.placements[workload_id], group.schemata)
    found = tree[DEFAULT].schemata if DEFAULT in tree else {}
    return WouldGet(would.placements[workload_id], {**found, **would.default})
