"""Whether a pod or a reservation fits on a node, decided by running the agent's own planner."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from cachelet.kube.resctrlnode import NodeState
from cachelet.kube.reservations import CACHE, SLOTS, WAYS
from cachelet.outcome import Note, Reason, State
from cachelet.planner.inputs import Inputs, Unconfirmed
from cachelet.planner.layout import Layout
from cachelet.planner.plan import plan
from cachelet.planner.reservation import Reservation
from cachelet.planner.ways import overlap
from cachelet.pod import Pod
from cachelet.policy import annotations, koordinator
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import DEFAULT
from cachelet.scheduler.plugin import Refusal

NO_AGENT = Refusal("no agent is running on the node")
NO_SLOT = Refusal("no free control group", resolvable=True)
NO_WAYS = Refusal("too few free exclusive ways", resolvable=True)
TOO_MANY_WAYS = Refusal("more exclusive ways than the node's exclusive.max")
SQUEEZES = Refusal("exclusive ways would leave a pod too few shared ways", resolvable=True)

CANDIDATE = "candidate"
"""The uid under which a pod or a reservation is tried."""

_REQUEST_KEYS = (
    koordinator.ANNOTATION,
    annotations.CLASS,
    annotations.CACHE,
    annotations.BANDWIDTH,
    annotations.EXCLUSIVE,
)
_LACKS_HARDWARE = (
    Reason.UNSUPPORTED_RESOURCE,
    Reason.UNCONVERTIBLE_UNIT,
    Reason.UNKNOWN_DOMAIN,
    Reason.TOO_LARGE,
    Reason.UNSUPPORTED_MASK,
)
_OPEN_TO_ALL = (Kind.CEILING, Kind.CLASS, Kind.SHARED)
_SHORTAGES = {
    Reason.NO_FREE_SLOT: NO_SLOT,
    Reason.SHARED_BANDWIDTH: NO_SLOT,
    Reason.NO_FREE_WAYS: NO_WAYS,
    Reason.POOL_TOO_SMALL: Refusal("too few shared ways, as others are exclusive", resolvable=True),
    Reason.FOREIGN_OVERLAP: Refusal("another tool's group can fill the exclusive ways"),
}


class Verdict(NamedTuple):
    refusal: Refusal | None = None
    shares: bool = False  # it needs no slot of its own
    ways_used: float | None = None  # if it takes exclusive ways: the part of exclusive.max that is then in use


def asks(pod: Pod) -> bool:
    """Whether a pod has a request of its own. One that has none passes everywhere."""
    return any(pod.annotations.get(key, "").strip() for key in _REQUEST_KEYS)


def demand_of(policy: Policy, pod: Pod, reserving: bool) -> ResolvedRequest:
    """A reservation is in no namespace, so no namespace's rule binds it."""
    return (_without_namespaces(policy) if reserving else policy).resolve(pod)


@lru_cache(maxsize=256)
def _without_namespaces(policy: Policy) -> Policy:
    return Policy(replace(policy.config, namespaces=()), policy.hardware, policy.unavailable)


def amounts(policy: Policy, demand: ResolvedRequest) -> dict[str, int]:
    """What a group for this demand takes: a slot, exclusive ways, and the bytes that it may fill of an L3 domain."""
    lines, ways = demand.allocation.nominal, demand.exclusive_ways
    sizes = (
        (ways or mask.bit_count()) * cache.way_bytes.get(domain, 0)
        for cache in policy.hardware.level("L3")
        for domain, mask in lines[cache.name].items()
    )
    return {SLOTS: 1, WAYS: ways, CACHE: max(sizes, default=0)}


class Room:
    """A node with all that is bound to it, whether or not its agent has seen that yet. It never changes."""

    def __init__(
        self, state: NodeState, pods: Mapping[str, Pod], reservations: Sequence[Reservation], gone: Set[str]
    ) -> None:
        """A pod that only the agent still has, such as one that is being torn down, keeps its slot."""
        unknown = frozenset(
            uid
            for uid, placement in state.layout.placements.items()
            if uid not in pods and not placement.waiting and placement.group not in state.policy.static_groups
        )
        self.state, self.reservations, self.holds = state, reservations, Unconfirmed(unknown)
        self.pods = {uid: pod for uid, pod in pods.items() if uid not in gone}
        self.layout = layout = self._plan(self.pods.values(), state.layout, reservations)
        demands = {id(p.request): p.request for p in layout.placements.values() if p.request and p.request.annotated}
        limits = (
            limit for demand in demands.values() if (limit := _tolerance(demand)) >= layout.max_exclusive_ways_used
        )
        # How many ways can be exclusive before a pod that has the size it asked for loses some of it.
        self.tolerance = min(limits, default=float("inf"))
        self.joinable = frozenset(g.allocation for g in layout.groups.values() if names.kind_of(g.name) in _OPEN_TO_ALL)
        self.outline = self._outline()

    def _plan(self, pods: Iterable[Pod], previous: Layout, reservations: Sequence[Reservation]) -> Layout:
        policy, tree = self.state.policy, self.state.tree
        return plan(Inputs(policy, all_workloads(policy, pods), tree, previous, self.holds, {}, tuple(reservations)))

    def _outline(self) -> Hashable:
        """Rooms with one outline give a demand one verdict, provided that it is in `joinable` of both or neither.

        For exclusive ways, they must also have one `tolerance`.
        """
        layout, tree = self.layout, self.state.tree
        if any(r.owners for r in self.reservations) or any(g.allocation.found for g in layout.groups.values()):
            return object()
        static_groups = sum(name in layout.groups for name in layout.policy.static_groups)
        others = [tree[name].schemata for name in (DEFAULT, *layout.foreign) if name in tree]
        # As text, because a string remembers its hash.
        return sys.intern(
            repr((id(layout.policy), layout.free_slots > 0, layout.max_exclusive_ways_used, static_groups, others))
        )

    def with_pod(self, pod: Pod, reservation: str = "") -> Layout:
        """The layout once the pod has come as CANDIDATE, perhaps as an owner of the reservation with that uid."""
        reservations = [
            replace(held, owners=(held.owners - {pod.uid}) | ({CANDIDATE} if held.uid == reservation else set()))
            for held in self.reservations
        ]
        return self._plan([*self.pods.values(), replace(pod, uid=CANDIDATE)], self.layout, reservations)

    def judge_pod(self, pod: Pod, reservation: str = "") -> Verdict:
        demand = self.layout.policy.resolve(pod)
        if refusal := self._cannot_serve(demand):
            return Verdict(refusal)
        after = self.with_pod(pod, reservation)
        placement = after.placements[CANDIDATE]
        for note in placement.outcome.notes:
            if note.reason in _SHORTAGES:
                return Verdict(_SHORTAGES[note.reason])
        if placement.waiting and placement.group != DEFAULT:
            return Verdict(NO_SLOT)
        if after.max_exclusive_ways_used + after.withheld_ways > _tolerance(demand):
            return Verdict(_SHORTAGES[Reason.POOL_TOO_SMALL])
        shares = placement.group == DEFAULT or placement.group in self.layout.groups
        return self._verdict(after, demand.exclusive_ways, shares)

    def judge_template(self, template: Pod) -> Verdict:
        demand = demand_of(self.layout.policy, template, reserving=True)
        if refusal := self._cannot_serve(demand):
            return Verdict(refusal)
        if self.layout.max_exclusive_ways_used + self.layout.withheld_ways > _tolerance(demand):
            return Verdict(_SHORTAGES[Reason.POOL_TOO_SMALL])
        return self.judge_reservation(demand.exclusive_ways)

    def judge_reservation(self, ways: int) -> Verdict:
        if ways > self.layout.free_ways:
            return Verdict(NO_WAYS)
        candidate = Reservation(CANDIDATE, ways)
        after = self._plan(self.pods.values(), self.layout, [*self.reservations, candidate])
        if CANDIDATE in after.unmet_reservations:
            return Verdict(NO_SLOT)
        held = after.groups[candidate.group].schemata
        if ways and any(overlap(held, self.state.tree[name].schemata) for name in after.foreign):
            return Verdict(_SHORTAGES[Reason.FOREIGN_OVERLAP])
        return self._verdict(after, ways, shares=False)

    def _verdict(self, after: Layout, ways: int, shares: bool) -> Verdict:
        if not ways:
            return Verdict(None, shares)
        used = after.max_exclusive_ways_used + after.withheld_ways
        if used > max(self.tolerance, self.layout.max_exclusive_ways_used + self.layout.withheld_ways):
            return Verdict(SQUEEZES)
        return Verdict(None, shares, used / after.policy.machine.max_exclusive)

    def _cannot_serve(self, demand: ResolvedRequest) -> Refusal | None:
        """What would be wrong even on the empty node."""
        policy = self.layout.policy
        if policy.unavailable:
            return Refusal("the node has no resctrl")
        if demand.rejection:
            return _explained("the node would reject it", demand.rejection)
        excused = demand.ceiling.unenforced if demand.ceiling else ()
        for note in (*demand.resolution.notes(0), *demand.notes):
            if note.reason in _LACKS_HARDWARE and note.state is not State.APPLIED and note not in excused:
                return _explained("the node lacks the hardware", note)
        return TOO_MANY_WAYS if demand.exclusive_ways > policy.machine.max_exclusive else None


def _explained(what: str, note: Note) -> Refusal:
    return Refusal(f"{what} ({note.message})")


def _tolerance(demand: ResolvedRequest) -> float:
    by_taken = enumerate(demand.resolution.notes_by_exclusive_ways)
    too_many = (taken for taken, notes in by_taken if any(note.reason is Reason.POOL_TOO_SMALL for note in notes))
    return next(too_many, float("inf")) - 1
