"""Counts the two things that a node runs out of: slots for control groups, and exclusive ways."""

from dataclasses import dataclass

from cachelet.planner.layout import Domains, Group, includes, sum_by_domain
from cachelet.policy.allocation import Allocation
from cachelet.policy.foreign_ways import why_no_new_group
from cachelet.policy.node import Policy
from cachelet.policy.rounding import room_for_exclusive
from cachelet.resctrl import names
from cachelet.resctrl.tree import Tree


@dataclass(frozen=True)
class Grant:
    """A group that has its slot and its number of exclusive ways, but no masks yet."""

    allocation: Allocation
    exclusive_ways: int = 0
    exclusive_domains: Domains = None
    predecessor: str = ""  # The group of the previous layout whose position among the exclusive ways it takes.


class Capacity:
    """Grants are first come, first served. slots.py decides who comes first."""

    def __init__(self, policy: Policy, tree: Tree) -> None:
        self._policy = policy
        self._foreign = policy.hardware.foreign_slots(tree)
        self._existing, self._why_no_new_group = tree.keys(), why_no_new_group(policy.hardware)
        self.grants: dict[str, Grant] = {}
        self.withheld = sum_by_domain((), policy.hardware)  # Reserved ways that no owner uses, by L3 domain.

    def grant(self, name: str, grant: Grant) -> bool:
        """False if no slot is free. Granting a name again replaces its grant."""
        if name not in self.grants and len(self.grants) + len(self._foreign) >= self._policy.hardware.slots:
            return False
        if self._why_no_new_group and name not in self._existing:
            return False
        self.grants[name] = grant
        return True

    def keep(self, group: Group) -> bool:
        """Grants a group of the previous layout what it had. False if no slot is free."""
        grant = Grant(group.allocation, group.exclusive_ways, group.exclusive_domains)
        if group.exclusive_ways and not self._has_room_for(group):
            grant = Grant(group.allocation)
        return group.name in self.grants or self.grant(group.name, grant)

    def _has_room_for(self, group: Group) -> bool:
        """Whatever the config allows, other tools may have taken the ways since."""
        return all(
            used + group.exclusive_ways <= room_for_exclusive(cache, domain)
            for cache in self._policy.hardware.level("L3")
            for domain, used in self.exclusive_ways().items()
            if domain in cache.foreign and group.is_exclusive_on(domain)
        )

    def exclusive_ways(self) -> dict[int, int]:
        granted = ((grant.exclusive_ways, grant.exclusive_domains) for grant in self.grants.values())
        return sum_by_domain(granted, self._policy.hardware)

    def free_ways_by_domain(self) -> dict[int, int]:
        """A number is negative if groups were kept from a config that allowed more."""
        limit = self._policy.machine.max_exclusive_on
        return {d: limit(d) - used - self.withheld[d] for d, used in self.exclusive_ways().items()}

    def free_ways(self, domains: Domains) -> int:
        """How many ways are free on each of these domains. For no domains, it is what the emptiest one has."""
        free = self.free_ways_by_domain()
        return min((count for d, count in free.items() if includes(domains, d)), default=max(free.values(), default=0))

    def withheld_ways(self) -> int:
        """How many more ways the fullest domain would have if reservations were used in full."""
        used = self.exclusive_ways()
        promised = (count + self.withheld[domain] for domain, count in used.items())
        return max(promised, default=0) - max(used.values(), default=0)

    def why_no_slot(self) -> str:
        slots = self._policy.hardware.slots
        if not slots:
            return "this node has no control groups"
        if self._why_no_new_group:
            return self._why_no_new_group
        others = f" (other tools hold {', '.join(self._foreign)})" if self._foreign else ""
        if any(names.kind_of(name) is names.Kind.THROTTLE for name in self.grants):
            others += ", and an operator's CacheThrottle has taken one until it ends"
        return f"all {slots} control groups of this node are in use{others}"
