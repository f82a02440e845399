"""Who gets the assignable counters, on a node that has only a few.

A monitoring group without a counter would hide its traffic from every sum. So a workload that gets no counter gets no
monitoring group either, and the counter of its control group then includes it.
"""

from collections.abc import Mapping

from cachelet.planner.layout import Layout, Placement
from cachelet.resctrl import names
from cachelet.resctrl.mbm_assign import AssignableCounters
from cachelet.resctrl.schemata import BANDWIDTH

NO_COUNTER = "no bandwidth counter is free"


def counters_for_pods(layout: Layout, counters: AssignableCounters) -> int:
    """Control groups come first, as the guard and the checks of limits read those."""
    return counters.usable - (0 if layout.policy.config.observing else len(layout.groups))


def spare_counters(layout: Layout, counters: AssignableCounters) -> int:
    """One group without a counter stops the guard, so it keeps enough free for another tool's next mkdir."""
    return len(counters.events) if layout.policy.guarded and not layout.policy.config.observing else 0


def limited_groups(layout: Layout) -> set[str]:
    """The groups that have a bandwidth limit, or that the guard may give one."""
    bandwidth = layout.policy.hardware.bandwidth
    return {
        name
        for name, group in layout.groups.items()
        if bandwidth
        and (
            group.allocation.guarded
            or any(value < bandwidth.maximum for value in group.schemata.get(BANDWIDTH, {}).values())
        )
    }


def limited_workloads(layout: Layout, placements: Mapping[str, Placement]) -> set[str]:
    """A pod's figures are the sums of its workloads', so one that is limited makes them all count as such."""
    limited = limited_groups(layout)
    pods = {names.pod_of(key) for key, placement in placements.items() if placement.group in limited}
    return {key for key in placements if names.pod_of(key) in pods}


def counted_events(layout: Layout, counters: AssignableCounters) -> tuple[str, ...]:
    """The events that all our groups count. Local traffic is counted for all or none, so that its sums are whole."""
    groups = len(layout.groups) + sum(placement.monitored for placement in layout.placements.values())
    enough = groups * len(counters.events) <= counters.usable - spare_counters(layout, counters)
    return counters.events if enough else counters.events[:1]
