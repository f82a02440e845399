"""Where a workload waits whose own group is denied, so that asking for less does not give it more.

It holds no slot there. The group is planned as if it were absent, and goes when its own members have gone.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from fractions import Fraction

from cachelet.lifecycle import Phase
from cachelet.planner import throttles
from cachelet.planner.layout import Layout, Placement
from cachelet.planner.slots import Slots
from cachelet.policy.allocation import is_within
from cachelet.policy.config import Monitoring
from cachelet.policy.node import ResolvedRequest
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT


@dataclass(frozen=True)
class WaitingGroups:
    """The groups of one layout that workloads may wait in."""

    layout: Layout
    previous: Layout
    schemata: Mapping[str, Schemata]  # Of every group of ours, and of the default group.
    free_to_join: tuple[str, ...]  # One more workload costs their members nothing.
    free_to_stay: Set[str]  # The same, if held workloads are taken to be waiting too.

    def choose(self, workload: Workload, fallback_group: str, of_pod: Placement | None) -> tuple[str, bool]:
        """The group, and whether the workload stays out of a tighter one because the agent found it so.

        For a part, `of_pod` is the placement of its pod's own workload.
        """
        group, as_found = self._choose(workload, fallback_group, of_pod)
        if workload.throttles and not throttles.is_tight_enough(self.layout, workload, self.schemata[group]):
            own = throttles.group_name(workload)
            return own if own in self.schemata else group, False
        return group, as_found

    def _choose(self, workload: Workload, fallback_group: str, of_pod: Placement | None) -> tuple[str, bool]:
        request, before = workload.request, self.previous.placements.get(workload.id)
        limits = self._limits(workload, fallback_group)

        def is_allowed(name: str) -> bool:
            return request.may_use(name) and self._guarded_alike(name, request)

        def fits(name: str) -> bool:
            return is_allowed(name) and is_within(self.schemata[name], limits)

        # A nearer group that comes later is not worth a move. After a start, the previous request is not known.
        unedited = before is not None and (before.request is None or before.request.allocation == request.allocation)
        # A stay in the default group may leave no trace in resctrl, so a restart would end it and move the workload.
        if before and unedited and before.group != DEFAULT and before.group in self.free_to_stay and fits(before.group):
            return before.group, False
        if is_within(self.schemata[fallback_group], limits):
            return fallback_group, False
        nearest = max(filter(fits, self.free_to_join), key=lambda n: _share(self.schemata[n], limits), default=None)
        if nearest is None:
            # Where it was before it asked for less is still closer to its request than the fallback group is.
            had = [before.group] if before and before.group in self.free_to_stay else []
            had += [of_pod.group] if of_pod else []
            closer = (name for name in filter(is_allowed, had) if self._lies_between(limits, name, fallback_group))
            return next(closer, fallback_group), False
        may_predate_waiting = of_pod is None and (unedited or before is None)  # No earlier release had parts.
        if (
            may_predate_waiting
            and not workload.throttles
            and self._was_found_in(fallback_group, workload, before, nearest)
        ):
            return fallback_group, True
        return nearest, False

    def _lies_between(self, limits: Schemata, name: str, fallback_group: str) -> bool:
        lines, widest = self.schemata[name], self.schemata[fallback_group]
        return lines != widest and is_within(limits, lines) and is_within(lines, widest)

    def _guarded_alike(self, name: str, request: ResolvedRequest) -> bool:
        """Waiting must neither take a workload out of the guard's reach, nor bring one of another class into it."""
        if (group := self.layout.groups.get(name)) is None:
            return not request.allocation.guarded
        return group.allocation.found or group.allocation.guarded == request.allocation.guarded

    def _limits(self, workload: Workload, fallback_group: str) -> Schemata:
        """Exclusive ways are asked for as protection, so a workload that waits for them is not cut to their number."""
        policy, request = self.layout.policy, workload.request
        allocation = throttles.most_while_waiting(policy, workload) if workload.throttles else request.allocation
        asked = allocation.at(self.layout.exclusive_ways, policy.hardware)
        if workload.throttles or not request.exclusive_ways:
            return asked
        return {**asked, **{name: line for name, line in self.schemata[fallback_group].items() if name[:2] == "L3"}}

    def _was_found_in(self, fallback_group: str, workload: Workload, before: Placement | None, nearest: str) -> bool:
        """An earlier release had every workload wait in its fallback group, and an upgrade must not move one."""
        if nearest != DEFAULT and nearest not in self.previous.groups:
            return before is not None and before.waits_as_found
        if before:
            return before.group == fallback_group and (before.phase is Phase.HELD or before.waits_as_found)
        # Only a monitoring group shows that an agent has seen a pod of the default group before.
        policy = self.layout.policy
        leaves_no_trace = policy.config.monitoring is Monitoring.NONE or not policy.hardware.rmids
        return fallback_group == DEFAULT and workload.pod.started and leaves_no_trace


def waiting_groups(layout: Layout, previous: Layout, slots: Slots, default: Schemata, used: Set[str]) -> WaitingGroups:
    """`used` has the groups that confirmed workloads belong in, or fall back to."""
    schemata = {name: group.schemata for name, group in layout.groups.items()} | {DEFAULT: default}
    reserved = {request.name for request in slots.requests.values() if request.reservation}
    shareable = [name for name in schemata if name == DEFAULT or (names.is_shareable(name) and name not in reserved)]
    # Where a limit meters the whole group, whatever a waiting workload uses is taken from the members.
    metered = {name for name in shareable if layout.policy.limits_whole_group(schemata[name])}
    to_stay = set(shareable) - (metered & {DEFAULT, *used})
    unknown = {previous.placements[workload_id].group for workload_id in slots.held | slots.kept}
    unknown |= {name for name, group in layout.groups.items() if group.allocation.found}
    to_join = sorted(to_stay - (metered & unknown))
    return WaitingGroups(layout, previous, schemata, tuple(to_join), to_stay)


def _share(schemata: Schemata, limits: Schemata) -> Fraction:
    """How much of the limits a group gives. Each line counts alike, however many domains it has."""
    total = Fraction(0)
    for name, line in limits.items():
        amount = int if name == BANDWIDTH else int.bit_count
        total += Fraction(sum(map(amount, schemata.get(name, line).values())), sum(map(amount, line.values())) or 1)
    return total
