"""Exclusive ways shrink the shared pool. They are not granted at the cost of a workload of higher priority."""

from collections.abc import Iterable
from functools import cached_property

from cachelet.outcome import State
from cachelet.planner.capacity import Capacity, Grant
from cachelet.planner.layout import Group, includes
from cachelet.planner.sharing import GroupRequest
from cachelet.policy.allocation import WaysByDomain
from cachelet.policy.rounding import Resolution
from cachelet.policy.workloads import Workload


class PoolUsers:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._workloads = tuple(workloads)

    @cached_property
    def _priorities(self) -> dict[Resolution, int]:
        """The highest priority that each distinct request has. Most plans grant no ways, and never need this."""
        by_priority = sorted(self._workloads, key=lambda workload: workload.pod.priority)
        return {workload.request.resolution: workload.pod.priority for workload in by_priority}

    def would_suffer(self, request: GroupRequest, grant: Grant, had: Grant | Group | None, capacity: Capacity) -> bool:
        """Whether the ways that `grant` has beyond `had` would cost a workload of higher priority something."""
        reserved = request.reservation.ways if request.reservation else 0
        if not request.workloads or grant.exclusive_ways <= reserved:
            return False  # A reservation has no priority. The scheduler has checked its ways, and they are promised.
        priority = request.workloads[0].pod.priority
        for domain, count in capacity.exclusive_ways().items():
            kept = count - _ways_on(capacity.grants.get(request.name), domain) + _ways_on(had, domain)
            more = _ways_on(grant, domain) - _ways_on(had, domain)
            if more <= 0:
                continue
            higher = (resolution for resolution, other in self._priorities.items() if other > priority)
            if any(_spare_ways(resolution, domain, kept, more) < more for resolution in higher):
                return True
        return False

    def spare_ways_by_priority(self, exclusive_ways: WaysByDomain, at_most: int) -> frozenset[tuple[int, int]]:
        """Each priority that some grant of up to `at_most` ways would degrade, with the most that would not."""
        return frozenset(
            (priority, spare)
            for resolution, priority in (self._priorities.items() if at_most else ())
            for domain, count in exclusive_ways.items()
            if (spare := _spare_ways(resolution, domain, count, at_most)) < at_most
        )


def _spare_ways(resolution: Resolution, domain: int, exclusive_ways: int, at_most: int) -> int:
    """How many more ways of a domain can become exclusive before a request is Degraded, or Degraded further."""
    known = resolution.notes_on(domain, exclusive_ways)
    for more in range(1, at_most + 1):
        if any(n.state is not State.APPLIED for n in resolution.notes_on(domain, exclusive_ways + more) - known):
            return more - 1
    return at_most


def _ways_on(holder: Grant | Group | None, domain: int) -> int:
    return holder.exclusive_ways if holder and includes(holder.exclusive_domains, domain) else 0
