"""A Layout: the groups that a node should have, and where each pod belongs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cachelet.lifecycle import Phase
from cachelet.outcome import APPLIED, Note, Outcome, Reason, State
from cachelet.policy.allocation import Allocation
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, Tree

HELD = APPLIED.noting([Note(Reason.HELD, "kept as it was found, until its source reports it", State.APPLIED)])


@dataclass(frozen=True)
class Group:
    name: str
    schemata: Schemata
    allocation: Allocation
    exclusive_ways: int = 0


@dataclass(frozen=True, slots=True)
class Placement:
    group: str
    outcome: Outcome
    phase: Phase = Phase.HELD
    monitored: bool = False
    fallback_group: str = DEFAULT  # within its ceiling: where it waits while `group` cannot be had
    waiting: bool = False  # `group` is a fallback
    applied: bool = False  # it holds an Applied allocation, which a rejected edit does not take away
    unmonitored: str = ""  # why it has no monitoring group although the config wants one
    workload: Workload | None = None  # None for a pod known only by the name of its group

    @property
    def request(self) -> ResolvedRequest | None:
        """The request that this placement follows from. A held workload's placement follows from none."""
        return self.workload.request if self.workload and self.phase is not Phase.HELD else None


@dataclass(frozen=True)
class Layout:
    policy: Policy
    groups: Mapping[str, Group] = field(default_factory=dict)  # ours, in the order in which they get slots
    placements: Mapping[str, Placement] = field(default_factory=dict)  # by uid
    default: Schemata = field(default_factory=dict)  # only the default group's lines that are ours to write
    foreign: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # of the node or the config, not of one pod
    withheld_ways: int = 0  # reserved, but not used by the reservation's owner
    unmet_reservations: frozenset[str] = frozenset()  # by uid: there is no room for these

    @property
    def exclusive_ways(self) -> Mapping[int, int]:
        """How many ways are exclusive, by L3 domain."""
        caches = self.policy.hardware.level("L3")
        return dict.fromkeys(caches[0].domains if caches else (), self.max_exclusive_ways_used)

    @property
    def max_exclusive_ways_used(self) -> int:
        """How many ways are exclusive on the fullest L3 domain."""
        return sum(group.exclusive_ways for group in self.groups.values())

    @property
    def free_slots(self) -> int:
        return max(0, self.policy.hardware.slots - len(self.groups) - len(self.foreign))

    @property
    def free_ways(self) -> int:
        return max(0, self.policy.machine.max_exclusive - self.max_exclusive_ways_used - self.withheld_ways)

    def group_of(self, uid: str) -> Group | None:
        """None for the default group."""
        return self.groups.get(self.placements[uid].group)


def adopt(policy: Policy, tree: Tree) -> Layout:
    """The layout that a tree shows, as the point to plan from after a start."""
    groups: dict[str, Group] = {}
    placements: dict[str, Placement] = {}
    for name, found in tree.items():
        if names.is_ours(name):
            ways = _exclusive_ways(name, tree, policy)
            groups[name] = Group(name, dict(found.schemata), Allocation((dict(found.schemata),), found=True), ways)
            if owner := names.owner_of(name):
                placements.setdefault(owner, Placement(name, HELD, applied=True))
        if not names.is_foreign(name):
            for monitor in filter(names.is_ours, found.monitors):
                placements[names.uid_in(monitor)] = Placement(name, HELD, monitored=True, applied=name != DEFAULT)
    return Layout(policy, groups, placements)


def _exclusive_ways(name: str, tree: Tree, policy: Policy) -> int:
    caches, kind = policy.hardware.level("L3"), names.kind_of(name)
    if not caches or kind not in (Kind.EXCLUSIVE, Kind.RESERVED):
        return 0
    mask = min(tree[name].schemata.get(caches[0].name, {}).values(), default=0)
    # A group with the highest way holds nothing: it was made and never written, or it reserves only a slot.
    return 0 if mask >> (caches[0].ways - 1) else mask.bit_count()
