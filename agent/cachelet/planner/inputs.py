"""Everything that a plan depends on, as one frozen value."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cachelet.planner.layout import Cap, Layout
from cachelet.planner.reservation import Reservation
from cachelet.policy.allocation import Allocation
from cachelet.policy.node import Policy
from cachelet.policy.throttle import Throttles
from cachelet.policy.workloads import Workload
from cachelet.resctrl.mbm_assign import AssignableCounters
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import Tree


@dataclass(frozen=True)
class Unconfirmed:
    """What the agent found when it started, and no source has accounted for yet. It stays as it is, and is counted."""

    pods: frozenset[str] = frozenset()  # By workload id.
    groups: frozenset[str] = frozenset()
    config: bool = False  # Which of the config's `nodes` entries applies is not known yet.


@dataclass(frozen=True)
class Inputs:
    policy: Policy
    workloads: tuple[Workload, ...]
    tree: Tree
    previous: Layout | None = None  # It says who holds which slot. Without it, the tree does.
    unconfirmed: Unconfirmed = field(default_factory=Unconfirmed)
    default_backup: Schemata = field(default_factory=dict)  # The default group's lines before the agent changed them.
    reservations: tuple[Reservation, ...] | None = ()  # Oldest first, or None while they are not known.
    caps: tuple[Cap, ...] = ()
    counters: AssignableCounters | None = None  # None where every group is counted.
    throttles: Throttles = field(default_factory=dict)
    throttle_groups: Mapping[str, Allocation] = field(default_factory=dict)  # `plan` fills this in.
