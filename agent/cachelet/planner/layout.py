"""A Layout: the groups that a node should have, and where each workload belongs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cachelet.lifecycle import Phase
from cachelet.outcome import APPLIED, Note, Outcome, Reason, State
from cachelet.policy.allocation import Allocation, WaysByDomain
from cachelet.policy.foreign_ways import why_no_new_group
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT, Tree

HELD = APPLIED.noting([Note(Reason.HELD, "kept as it was found, until its source reports it", State.APPLIED)])

Domains = frozenset[int] | None
"""Some L3 domains, or None for all of them."""


@dataclass(frozen=True)
class Cap:
    """A bandwidth ceiling that is set at run time for the groups of one class."""

    class_name: str
    bandwidth: Mapping[int, int]  # By domain, in the kernel's unit. A domain that is left out has no cap.


@dataclass(frozen=True)
class Group:
    name: str
    schemata: Schemata
    allocation: Allocation
    exclusive_ways: int = 0  # On each of `exclusive_domains`.
    exclusive_domains: Domains = None
    uncapped: Schemata | None = None  # If a run-time cap lowered `schemata`, this is what they were before.

    def is_exclusive_on(self, domain: int) -> bool:
        return self.exclusive_ways > 0 and includes(self.exclusive_domains, domain)


class Placement(NamedTuple):
    """Each plan makes one for every workload, and a tuple is copied several times as fast as a dataclass."""

    group: str
    outcome: Outcome
    phase: Phase = Phase.HELD
    monitored: bool = False
    fallback_group: str = DEFAULT  # Where it waits while `group` cannot be made. It is within the pod's ceiling.
    waiting: bool = False  # It holds no slot in `group`. A rejected workload can be waiting too.
    waits_as_found: bool = False  # A tighter group could take it, but the agent found it waiting in `group`.
    applied: bool = False  # It holds an Applied allocation, which a rejected edit does not take away.
    unmonitored: str = ""  # Why it has no monitoring group although the config wants one.
    workload: Workload | None = None  # None for a pod that is known only by the name of its group.
    assumed_domains: Domains = frozenset()  # Those of its exclusive ways, while a pinned pod's CPUs are not known.

    @property
    def request(self) -> ResolvedRequest | None:
        """The request that this placement follows from. A held workload's placement follows from none."""
        return self.workload.request if self.workload and self.phase is not Phase.HELD else None


@dataclass(frozen=True)
class Layout:
    policy: Policy
    groups: Mapping[str, Group] = field(default_factory=dict)  # Our groups, in the order in which they get slots.
    placements: Mapping[str, Placement] = field(default_factory=dict)  # By workload id.
    default: Schemata = field(default_factory=dict)  # Only those lines of the default group that we write.
    foreign: tuple[str, ...] = ()  # Other tools' groups, as far as they hold a slot.
    problems: tuple[str, ...] = ()  # They concern the node or the config, not one pod.
    caps: tuple[Cap, ...] = ()  # Those of the inputs, and those that were found in the groups after a start.
    # The bandwidth that each class's group had when the agent started. It shows which caps the last one can have set.
    found_bandwidth: Mapping[str, Mapping[int, int]] = field(default_factory=dict, compare=False)
    withheld_ways: int = 0  # Ways that are reserved, but that the reservation's owners do not use.
    unmet_reservations: frozenset[str] = frozenset()  # The uids of those that there is no room for.
    would: "Layout | None" = None  # Under Observe, the layout that Enforce would have. This one then has no groups.

    @property
    def observing(self) -> bool:
        return self.would is not None

    @cached_property
    def exclusive_ways(self) -> WaysByDomain:
        """How many ways are exclusive, by L3 domain."""
        held = ((group.exclusive_ways, group.exclusive_domains) for group in self.groups.values())
        return sum_by_domain(held, self.policy.hardware)

    @property
    def max_exclusive_ways_used(self) -> int:
        """How many ways are exclusive on the fullest L3 domain."""
        return max(self.exclusive_ways.values(), default=0)

    @cached_property
    def free_slots(self) -> int:
        if why_no_new_group(self.policy.hardware):
            return 0
        return max(0, self.policy.hardware.slots - len(self.groups) - len(self.foreign))

    @property
    def free_ways(self) -> int:
        """How many more ways can become exclusive on every L3 domain."""
        free = (self.policy.machine.max_exclusive_on(domain) - used for domain, used in self.exclusive_ways.items())
        return max(0, min(free, default=0) - self.withheld_ways)

    def group_of(self, workload_id: str) -> Group | None:
        """None for the default group."""
        return self.groups.get(self.placements[workload_id].group)


def includes(domains: Domains, domain: int) -> bool:
    return domains is None or domain in domains


def sum_by_domain(ways: Iterable[tuple[int, Domains]], hardware: Hardware) -> dict[int, int]:
    """Adds up numbers of ways, each of which counts on some L3 domains."""
    caches, counted = hardware.level("L3"), [(count, domains) for count, domains in ways if count]
    return {
        domain: sum(count for count, domains in counted if includes(domains, domain)) if counted else 0
        for domain in (caches[0].domains if caches else ())
    }


def adopt(policy: Policy, tree: Tree) -> Layout:
    """The layout that a tree shows. It is the one to plan from after a start."""
    groups: dict[str, Group] = {}
    placements: dict[str, Placement] = {}
    for name, found in tree.items():
        if names.is_ours(name):
            allocation = Allocation((dict(found.schemata),), found=True)
            groups[name] = Group(name, dict(found.schemata), allocation, *_found_exclusive(name, tree, policy.hardware))
            if owner := names.owner_of(name):
                placements.setdefault(owner, Placement(name, HELD, applied=True))
        if policy.config.observing or not names.is_foreign(name):
            for monitor in filter(names.is_ours, found.monitors):
                placements[names.uid_in(monitor)] = Placement(name, HELD, monitored=True, applied=names.is_ours(name))
    of_classes = {
        name: g.schemata.get(BANDWIDTH, {}) for name, g in groups.items() if names.kind_of(name) is Kind.CLASS
    }
    return Layout(policy, groups, placements, found_bandwidth=of_classes)


def _found_exclusive(name: str, tree: Tree, hardware: Hardware) -> tuple[int, Domains]:
    """How many exclusive ways a group's masks show, and on which domains."""
    caches, kind = hardware.level("L3"), names.kind_of(name)
    if not caches or kind not in (Kind.EXCLUSIVE, Kind.RESERVED):
        return 0, None
    cache = caches[0]
    ceilings = [group.schemata.get(cache.name, {}) for key, group in tree.items() if names.kind_of(key) is Kind.CEILING]
    # The shared pool always has the highest usable way, and under a ceiling it is the mask of that ceiling's group.
    own = {
        domain: mask
        for domain, mask in tree[name].schemata.get(cache.name, {}).items()
        if mask.bit_length() < cache.usable(domain).bit_length() and all(line.get(domain) != mask for line in ceilings)
    }
    everywhere = kind is Kind.RESERVED or len(own) == len(cache.domains)
    return min(own.values(), default=0).bit_count(), None if everywhere else frozenset(own)
