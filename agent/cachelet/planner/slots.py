"""Who gets the node's few control groups, and its exclusive ways."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from cachelet.outcome import Reason
from cachelet.planner.layout import Group, Layout
from cachelet.policy.allocation import Allocation
from cachelet.policy.node import Demand, Policy
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import Tree


@dataclass
class Grant:
    allocation: Allocation
    exclusive_ways: int = 0


@dataclass
class Cohort:
    """The pods that want one group."""

    demand: Demand
    uids: list[str] = field(default_factory=list)
    group: str = ""  # the name that it has, or would have
    incumbent: bool = False  # it holds a slot already
    denied: Reason | None = None


class Slots:
    """Hands out groups, first come first served. Callers come in the order that the rules give."""

    def __init__(self, policy: Policy, tree: Tree, previous: Layout) -> None:
        self._policy, self._tree, self._previous = policy, tree, previous
        self._previously_taken = previous.taken
        self._capacity = policy.hardware.slots - sum(map(names.is_foreign, tree))
        self.grants: dict[str, Grant] = {}

    @property
    def free_ways(self) -> int:
        return self._policy.machine.max_exclusive - sum(grant.exclusive_ways for grant in self.grants.values())

    def grant(self, name: str, allocation: Allocation, exclusive_ways: int = 0) -> bool:
        if name not in self.grants and len(self.grants) >= self._capacity:
            return False
        self.grants[name] = Grant(allocation, exclusive_ways)
        return True

    def keep(self, name: str) -> bool:
        """Leave a group of the previous layout as it is."""
        group = self._previous.groups.get(name)
        return name in self.grants or bool(group and self.grant(name, group.allocation, group.exclusive_ways))

    def admit(self, cohorts: Sequence[Cohort]) -> None:
        """Cohorts come most deserving first, but one that has a slot is never evicted for another."""
        needy = [cohort for cohort in cohorts if not self._join(cohort)]
        self._name(needy)
        incumbents = [cohort for cohort in needy if cohort.incumbent]
        incumbents.sort(key=lambda cohort: (not self._ways_held(cohort), cohort.group not in self._tree))
        for cohort in incumbents:
            asked = cohort.demand.exclusive_ways
            self._seat(cohort, min(asked, self._ways_held(cohort) or asked))
        for cohort in incumbents:
            grant = None if cohort.denied else self.grants[cohort.group]
            if grant and cohort.demand.exclusive_ways - grant.exclusive_ways <= self.free_ways:
                grant.exclusive_ways = cohort.demand.exclusive_ways
        for cohort in needy:
            if not cohort.incumbent:
                self._seat(cohort, cohort.demand.exclusive_ways)

    def equal_to(self, allocation: Allocation) -> str | None:
        grants = self.grants.items()
        return next(
            (name for name, grant in grants if not grant.exclusive_ways and grant.allocation == allocation), None
        )

    def _seat(self, cohort: Cohort, ways: int) -> None:
        if ways and ways > self.free_ways:
            cohort.denied = Reason.NO_FREE_WAYS
        elif not self.grant(cohort.group, cohort.demand.allocation, ways):
            cohort.denied = Reason.NO_FREE_SLOT

    def _ways_held(self, cohort: Cohort) -> int:
        group = self._previous.groups.get(cohort.group)
        return group.exclusive_ways if group else 0

    def _join(self, cohort: Cohort) -> bool:
        """Put a cohort in an equal group that has its slot for another reason: a standing one, or a kept one."""
        if cohort.demand.private:
            return False
        allocation, seats = cohort.demand.allocation, self._seats(cohort)
        for name in sorted(self.grants, key=lambda name: name not in seats):
            grant = self.grants[name]
            if names.kind_of(name) not in (Kind.CEILING, Kind.CLASS, Kind.SHARED):
                continue
            if (
                self._matches(self._previous.groups[name], allocation)
                if grant.allocation.found
                else grant.allocation == allocation
            ):
                cohort.group, grant.allocation = name, allocation
                return True
        return False

    def _matches(self, group: Group, allocation: Allocation) -> bool:
        if group.allocation.found:
            return group.schemata == allocation.at(self._previously_taken, self._policy.hardware)
        return group.allocation == allocation

    def _seats(self, cohort: Cohort) -> dict[str, Group]:
        """The groups that a cohort's pods held a slot in."""
        placements = (self._previous.placements.get(uid) for uid in cohort.uids)
        held = (placement.group for placement in placements if placement and not placement.waiting)
        return {name: self._previous.groups[name] for name in held if name in self._previous.groups}

    def _name(self, cohorts: Sequence[Cohort]) -> None:
        """Keep pods in the groups that they are in, rewritten if need be, so that as few as possible move."""
        spare = {name: group for name, group in self._previous.groups.items() if name not in self.grants}

        def claim(cohort: Cohort, candidates: Iterable[Group]) -> None:
            shared = (group.name for group in candidates if names.kind_of(group.name) is Kind.SHARED)
            if not cohort.group and (name := next((name for name in shared if name in spare), None)):
                cohort.group, cohort.incumbent = spare.pop(name).name, True

        for cohort in cohorts:
            if cohort.demand.private:
                cohort.group = (Kind.EXCLUSIVE if cohort.demand.exclusive_ways else Kind.POD).named(cohort.uids[0])
                cohort.incumbent = spare.pop(cohort.group, None) is not None
            else:
                claim(cohort, (g for g in self._seats(cohort).values() if self._matches(g, cohort.demand.allocation)))
        for cohort in cohorts:
            claim(cohort, self._seats(cohort).values())
        unused = (
            name
            for n in count(1)
            if (name := Kind.SHARED.named(str(n))) not in self._previous.groups and name not in self._tree
        )
        for cohort in cohorts:
            if not cohort.incumbent:  # an edit that changes the kind of group inherits the slot that it frees
                cohort.incumbent = any(spare.pop(name, None) for name in self._seats(cohort))
        for cohort in cohorts:
            equal = (name for name, group in spare.items() if names.kind_of(name) is Kind.SHARED and self._matches(group, cohort.demand.allocation))
            cohort.group = cohort.group or next(equal, "") or next(unused)
            spare.pop(cohort.group, None)
