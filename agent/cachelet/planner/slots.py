"""Who gets the node's few control groups, and its exclusive ways."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import count

from cachelet.outcome import Reason
from cachelet.planner.layout import Group, Layout
from cachelet.planner.reservation import Reservation
from cachelet.policy.allocation import Allocation, resolve
from cachelet.policy.node import Policy
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import Tree


@dataclass
class Grant:
    allocation: Allocation
    exclusive_ways: int = 0
    succeeds: str = ""  # the group whose place among the exclusive ways it takes


@dataclass
class GroupRequest:
    """The pods that want one group; or none, for a reservation that has no owner yet."""

    allocation: Allocation
    ways: int = 0
    private: bool = False
    uids: list[str] = field(default_factory=list)
    reservation: Reservation | None = None
    group: str = ""  # the name that it has, or would have
    incumbent: bool = False  # it holds a slot already
    denied: Reason | None = None


class Slots:
    """Hands out groups, first come first served. Callers come in the order that the rules give."""

    def __init__(self, policy: Policy, tree: Tree, previous: Layout) -> None:
        self._policy, self._tree, self._previous = policy, tree, previous
        self._previously_taken = previous.max_exclusive_ways_used
        self._capacity = policy.hardware.slots - sum(map(names.is_foreign, tree))
        self.grants: dict[str, Grant] = {}
        self.withheld = 0  # reserved ways that the reservation's owner does not use
        self.unmet: set[str] = set()  # the reservations that there is no room for

    @property
    def free_ways(self) -> int:
        granted = sum(grant.exclusive_ways for grant in self.grants.values())
        return self._policy.machine.max_exclusive - granted - self.withheld

    def grant(self, name: str, allocation: Allocation, exclusive_ways: int = 0, succeeds: str = "") -> bool:
        if name not in self.grants and len(self.grants) >= self._capacity:
            return False
        self.grants[name] = Grant(allocation, exclusive_ways, succeeds)
        return True

    def keep(self, name: str) -> bool:
        """Leave a group of the previous layout as it is."""
        group = self._previous.groups.get(name)
        return name in self.grants or bool(group and self.grant(name, group.allocation, group.exclusive_ways))

    def admit(self, cohorts: Sequence[GroupRequest], reservations: Iterable[Reservation], present: Set[str]) -> None:
        """Cohorts come most deserving first, but one that has a slot is never evicted for another."""
        needy = self._with_reservations([cohort for cohort in cohorts if not self._join(cohort)], reservations, present)
        self._name(needy)
        incumbents = [cohort for cohort in needy if cohort.incumbent]
        incumbents.sort(key=lambda cohort: (not self._ways_held(cohort), cohort.group not in self._tree))
        for cohort in incumbents:
            self._seat(cohort, min(cohort.ways, self._ways_held(cohort) or cohort.ways))
        for cohort in needy:
            if cohort.reservation and not cohort.incumbent:
                self._seat(cohort, cohort.ways)
        met: set[str] = set()
        for cohort in needy:
            grant = self.grants[cohort.group] if cohort.incumbent and not cohort.denied else None
            if grant and cohort.ways - grant.exclusive_ways <= self.free_ways:
                grant.exclusive_ways = cohort.ways
            if (reservation := cohort.reservation) and not cohort.denied and reservation.uid not in met:
                met.add(reservation.uid)
                used = sum(other.ways for other in needy if other.reservation is reservation and not other.denied)
                self.withheld += 0 if reservation.spent else max(0, min(reservation.ways - used, self.free_ways))
        for cohort in needy:
            if not cohort.incumbent and not cohort.reservation:
                self._seat(cohort, cohort.ways)
        self.unmet = {cohort.reservation.uid for cohort in needy if cohort.reservation} - met

    def equal_to(self, allocation: Allocation) -> str | None:
        for name, grant in self.grants.items():
            if not grant.exclusive_ways and names.kind_of(name) is not Kind.RESERVED and grant.allocation == allocation:
                return name
        return None

    def _with_reservations(
        self, cohorts: list[GroupRequest], reservations: Iterable[Reservation], present: Set[str]
    ) -> list[GroupRequest]:
        """Reservations come first, each as its owners' cohorts or else as an empty one."""
        first = []
        for reservation in reservations:
            owners = [c for c in cohorts if not c.reservation and not reservation.owners.isdisjoint(c.uids)]
            if not owners:
                if reservation.spent and not reservation.owners.isdisjoint(present):
                    continue  # its owner came, and needs no slot
                unrestricted = resolve((), self._policy.machine).allocation
                owners = [GroupRequest(unrestricted, reservation.ways, private=True, group=reservation.group)]
            for cohort in owners:
                cohort.reservation = reservation
            first += owners
        return first + [cohort for cohort in cohorts if not cohort.reservation]

    def _seat(self, cohort: GroupRequest, ways: int) -> None:
        if ways and ways > self.free_ways:
            cohort.denied = Reason.NO_FREE_WAYS
        elif not self.grant(cohort.group, cohort.allocation, ways, self._predecessor(cohort)):
            cohort.denied = Reason.NO_FREE_SLOT

    def _predecessor(self, cohort: GroupRequest) -> str:
        reservation = cohort.reservation
        return reservation.group if reservation and cohort.group not in self._previous.groups else cohort.group

    def _ways_held(self, cohort: GroupRequest) -> int:
        group = self._previous.groups.get(self._predecessor(cohort))
        return group.exclusive_ways if group else 0

    def _join(self, cohort: GroupRequest) -> bool:
        """Put a cohort in an equal group that has its slot for another reason: a standing one, or a kept one."""
        if cohort.private:
            return False
        seats = self._seats(cohort)
        for name in sorted(self.grants, key=lambda name: name not in seats):
            grant = self.grants[name]
            found = self._previous.groups[name] if grant.allocation.found else None
            if found and name not in seats and any(self._matches(group, cohort) for group in seats.values()):
                continue  # it may only look equal for now, and the cohort is right where it is
            equal = self._matches(found, cohort) if found else grant.allocation == cohort.allocation
            if equal and names.kind_of(name) in (Kind.CEILING, Kind.CLASS, Kind.SHARED):
                cohort.group, grant.allocation = name, cohort.allocation
                return True
        return False

    def _matches(self, group: Group, cohort: GroupRequest) -> bool:
        if group.allocation.found:
            return group.schemata == cohort.allocation.at(self._previously_taken, self._policy.hardware)
        return group.allocation == cohort.allocation

    def _seats(self, cohort: GroupRequest) -> dict[str, Group]:
        """The groups that a cohort's pods held a slot in."""
        placements = (self._previous.placements.get(uid) for uid in cohort.uids)
        held = (placement.group for placement in placements if placement and not placement.waiting)
        return {name: self._previous.groups[name] for name in held if name in self._previous.groups}

    def _name(self, cohorts: Sequence[GroupRequest]) -> None:
        """Keep pods in the groups that they are in, rewritten if need be, so that as few as possible move."""
        spare = {name: group for name, group in self._previous.groups.items() if name not in self.grants}

        def reuse(cohort: GroupRequest, candidates: Iterable[Group]) -> bool:
            shared = (g.name for g in candidates if g.name in spare and names.kind_of(g.name) is Kind.SHARED)
            if cohort.group or (name := next(shared, None)) is None:
                return False
            cohort.group = spare.pop(name).name
            return True

        for cohort in cohorts:
            if cohort.private:
                cohort.group = cohort.group or (Kind.EXCLUSIVE if cohort.ways else Kind.POD).named(cohort.uids[0])
                cohort.incumbent = spare.pop(cohort.group, None) is not None
            else:
                cohort.incumbent = reuse(cohort, (g for g in self._seats(cohort).values() if self._matches(g, cohort)))
        for cohort in cohorts:
            cohort.incumbent |= reuse(cohort, self._seats(cohort).values())
        for cohort in cohorts:  # an edit that changes the kind of group inherits the slot that it frees
            freed = [*self._seats(cohort), *([cohort.reservation.group] if cohort.reservation else [])]
            cohort.incumbent = cohort.incumbent or any(spare.pop(name, None) for name in freed)
        for cohort in cohorts:
            reuse(cohort, (group for group in spare.values() if self._matches(group, cohort)))
        numbered = (Kind.SHARED.named(str(number)) for number in count(1))
        unused = (name for name in numbered if name not in self._previous.groups and name not in self._tree)
        for cohort in cohorts:
            cohort.group = cohort.group or next(unused)
