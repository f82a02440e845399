"""What the control manager has made of the node and of each pod, as frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass

from cachelet.control.assigner import Assignment
from cachelet.planner.layout import Layout, Placement
from cachelet.pod import Pod
from cachelet.policy.node import Policy
from cachelet.resctrl.schemata import Schemata


@dataclass(frozen=True, slots=True)
class PodState:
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


@dataclass(frozen=True, slots=True)
class NodeState:
    layout: Layout
    schemata: Mapping[str, Schemata]  # of every group, as the kernel has them
    held: Mapping[str, Assignment]  # of each pod that no source has reported yet, by uid
    problems: tuple[str, ...]
    free_rmids: int
    config_pending: bool
