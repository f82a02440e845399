"""Whether a pod or a reservation fits on a node, decided by running the agent's own planner."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from cachelet.kube.resctrlnode import NodeState
from cachelet.kube.reservations import CACHE, SLOTS, WAYS
from cachelet.outcome import Note, Reason, State
from cachelet.planner.default_limits import default_limits
from cachelet.planner.inputs import Inputs, Unconfirmed
from cachelet.planner.layout import Layout, Placement
from cachelet.planner.plan import plan
from cachelet.planner.priority import PoolUsers
from cachelet.planner.reservation import Reservation
from cachelet.planner.ways import overlap
from cachelet.pod import Pod
from cachelet.policy import annotations, koordinator
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload, all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import DEFAULT
from cachelet.scheduler.refusal import Refusal

NO_SLOT = Refusal("no free control group", resolvable=True)
NO_WAYS = Refusal("too few free exclusive ways", resolvable=True)
TOO_MANY_WAYS = Refusal("more exclusive ways than the node's exclusive.max")
SHRINKS_POOL = Refusal("exclusive ways would leave a pod too few shared ways", resolvable=True)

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
_SHAREABLE = (Kind.CEILING, Kind.CLASS, Kind.SHARED)
_SHORTAGES = {
    Reason.NO_FREE_SLOT: NO_SLOT,
    Reason.SHARED_BANDWIDTH: NO_SLOT,
    Reason.NO_FREE_WAYS: NO_WAYS,
    Reason.POOL_IN_USE: SHRINKS_POOL,
    Reason.POOL_TOO_SMALL: Refusal("too few shared ways, as others are exclusive", resolvable=True),
    Reason.FOREIGN_OVERLAP: Refusal("another tool's group can fill the exclusive ways"),
}


class FitResult(NamedTuple):
    refusal: Refusal | None = None
    shares: bool = False  # It needs no slot of its own.
    ways_used: float | None = None  # if it takes exclusive ways: the part of exclusive.max that is then in use


class _Capacity(NamedTuple):
    """What decides whether a request fits, on a node where it does not matter which pods are there."""

    policy: Policy
    has_free_slot: bool
    exclusive_ways: tuple[int, ...]  # by L3 domain
    static_groups: int
    other_schemata: tuple[str, ...]  # of the default group and of other tools' groups


def has_request(pod: Pod) -> bool:
    """Whether a pod has a request of its own. One that has none passes everywhere."""
    return bool(pod.over_limit) or any(pod.annotations.get(key, "").strip() for key in _REQUEST_KEYS)


def resolve_request(policy: Policy, pod: Pod, reserving: bool) -> ResolvedRequest:
    """A reservation is in no namespace, so no namespace's rule applies to it."""
    return (_without_namespaces(policy) if reserving else policy).resolve(pod)


@lru_cache(maxsize=256)
def _without_namespaces(policy: Policy) -> Policy:
    return Policy(replace(policy.config, namespaces=()), policy.hardware, policy.unavailable)


def amounts(policy: Policy, request: ResolvedRequest) -> dict[str, int]:
    """What a group for this request takes: a slot, exclusive ways, and the bytes that it may fill of an L3 domain."""
    lines, ways = request.allocation.nominal, request.exclusive_ways
    sizes = (
        (ways or mask.bit_count()) * cache.way_bytes.get(domain, 0)
        for cache in policy.hardware.level("L3")
        for domain, mask in lines[cache.name].items()
    )
    return {SLOTS: 1, WAYS: ways, CACHE: max(sizes, default=0)}


class NodeInfo:
    """A node with all that is bound to it, whether or not its agent has seen that yet. It never changes."""

    def __init__(
        self, state: NodeState, pods: Mapping[str, Pod], reservations: Sequence[Reservation], evicted: Set[str]
    ) -> None:
        """A pod that only the agent still has, such as one that is being torn down, keeps its slot."""
        unknown = frozenset(
            uid
            for uid, placement in state.layout.placements.items()
            if uid not in pods and not placement.waiting and placement.group not in state.policy.static_groups
        )
        self.state, self.reservations, self._unconfirmed = state, reservations, Unconfirmed(unknown)
        self.pods = {uid: pod for uid, pod in pods.items() if uid not in evicted}
        self.layout = layout = self._plan(self.pods.values(), state.layout, reservations)
        self._shareable = frozenset(g.allocation for g in layout.groups.values() if names.kind_of(g.name) in _SHAREABLE)
        requests = (placement.request for placement in layout.placements.values())
        limits = (_max_exclusive_ways_for(request) for request in requests if request and request.annotated)
        # With more exclusive ways than this, a pod that has the size that it asked for would lose some of it.
        self._max_exclusive_ways = min((n for n in limits if n >= layout.max_exclusive_ways_used), default=math.inf)
        self._owes_ways = any(self._may_be_short(key, placement) for key, placement in layout.placements.items())
        self._capacity = None if self._owes_ways else self._describe_capacity()
        users = PoolUsers(placement.workload for placement in layout.placements.values() if placement.workload)
        self._spare_ways = users.spare_ways_by_priority(layout.exclusive_ways, layout.free_ways)

    def _plan(self, pods: Iterable[Pod], previous: Layout, reservations: Sequence[Reservation]) -> Layout:
        policy, tree = self.state.policy, self.state.tree
        return plan(
            Inputs(
                policy,
                tuple(map(self._pin, all_workloads(policy, pods))),
                tree,
                previous,
                self._unconfirmed,
                {},
                tuple(reservations),
            )
        )

    def _pin(self, workload: Workload) -> Workload:
        """A pinned workload is charged on every L3 domain until its agent has told where kubelet put it."""
        if not workload.request.pinned or workload.id not in self.state.pinned:
            return workload
        return replace(workload, request=replace(workload.request, exclusive_domains=self.state.pinned[workload.id]))

    def _may_be_short(self, workload_id: str, placement: Placement) -> bool:
        """Whether it could not be charged on every domain, so that free ways may be the ones that it will need."""
        request, published = placement.request, self.state.layout.placements.get(workload_id)
        if not request or not request.pinned or request.exclusive_domains or (published and published.waiting):
            return False
        return any(note.reason in (Reason.NO_FREE_WAYS, Reason.POOL_IN_USE) for note in placement.outcome.notes)

    def _describe_capacity(self) -> _Capacity | None:
        layout, tree = self.layout, self.state.tree
        if any(r.owners for r in self.reservations) or any(g.allocation.found for g in layout.groups.values()):
            return None
        if default_limits(layout.policy, tree, {}):  # They change which groups a request is equal to.
            return None
        return _Capacity(
            layout.policy,
            layout.free_slots > 0,
            tuple(layout.exclusive_ways.values()),
            sum(name in layout.groups for name in layout.policy.static_groups),
            tuple(schemata.render(tree[name].schemata) for name in (DEFAULT, *layout.foreign) if name in tree),
        )

    def equivalence_class(self, request: ResolvedRequest) -> Hashable | None:
        """All nodes of one class give this request the same result. None if this node must be planned by itself."""
        if self._capacity is None:
            return None
        limit = (self._max_exclusive_ways, self._spare_ways) if request.exclusive_ways else None
        return self._capacity, request.allocation in self._shareable, limit

    def with_pod(self, pod: Pod, reservation: str = "") -> Layout:
        """The layout once the pod has come as CANDIDATE, perhaps as an owner of the reservation with that uid."""
        reservations = [
            replace(held, owners=(held.owners - {pod.uid}) | ({CANDIDATE} if held.uid == reservation else set()))
            for held in self.reservations
        ]
        return self._plan([*self.pods.values(), replace(pod, uid=CANDIDATE)], self.layout, reservations)

    def check_pod(self, pod: Pod, reservation: str = "") -> FitResult:
        request = self.layout.policy.resolve(pod)
        if refusal := self._unresolvable(request):
            return FitResult(refusal)
        after = self.with_pod(pod, reservation)
        placement = after.placements[CANDIDATE]
        for note in placement.outcome.notes:
            if note.reason in _SHORTAGES:
                return FitResult(_SHORTAGES[note.reason])
        if placement.waiting and placement.group != DEFAULT:
            return FitResult(NO_SLOT)
        if after.max_exclusive_ways_used + after.withheld_ways > _max_exclusive_ways_for(request):
            return FitResult(_SHORTAGES[Reason.POOL_TOO_SMALL])
        shares = placement.group == DEFAULT or placement.group in self.layout.groups
        return self._result(after, request.exclusive_ways, shares)

    def check_template(self, template: Pod) -> FitResult:
        request = resolve_request(self.layout.policy, template, reserving=True)
        if refusal := self._unresolvable(request):
            return FitResult(refusal)
        if self.layout.max_exclusive_ways_used + self.layout.withheld_ways > _max_exclusive_ways_for(request):
            return FitResult(_SHORTAGES[Reason.POOL_TOO_SMALL])
        return self.check_reservation(request.exclusive_ways)

    def check_reservation(self, ways: int) -> FitResult:
        if ways > self.layout.free_ways:
            return FitResult(NO_WAYS)
        candidate = Reservation(CANDIDATE, ways)
        after = self._plan(self.pods.values(), self.layout, [*self.reservations, candidate])
        if CANDIDATE in after.unmet_reservations:
            return FitResult(NO_SLOT)
        held = after.groups[candidate.group].schemata
        if ways and any(overlap(held, self.state.tree[name].schemata) for name in after.foreign):
            return FitResult(_SHORTAGES[Reason.FOREIGN_OVERLAP])
        return self._result(after, ways, shares=False)

    def _result(self, after: Layout, ways: int, shares: bool) -> FitResult:
        if not ways:
            return FitResult(None, shares)
        if self._owes_ways:
            return FitResult(NO_WAYS)
        used = after.max_exclusive_ways_used + after.withheld_ways
        if used > max(self._max_exclusive_ways, self.layout.max_exclusive_ways_used + self.layout.withheld_ways):
            return FitResult(SHRINKS_POOL)
        return FitResult(None, shares, used / after.policy.machine.max_exclusive)

    def _unresolvable(self, request: ResolvedRequest) -> Refusal | None:
        """What would be wrong even on the empty node."""
        policy = self.layout.policy
        if policy.unavailable:
            return Refusal("the node has no resctrl")
        if request.rejection:
            return _explained("the node would reject it", request.rejection)
        of_ceiling = request.ceiling.unenforced if request.ceiling else ()
        for note in (*request.resolution.notes(0), *request.notes):
            if note.reason in _LACKS_HARDWARE and note.state is not State.APPLIED and note not in of_ceiling:
                return _explained("the node lacks the hardware", note)
        return TOO_MANY_WAYS if request.exclusive_ways > policy.machine.max_exclusive else None


def _explained(what: str, note: Note) -> Refusal:
    return Refusal(f"{what} ({note.message})")


def _max_exclusive_ways_for(request: ResolvedRequest) -> float:
    """How many of the node's ways can be exclusive while the shared pool still holds this request."""
    by_ways = enumerate(request.resolution.notes_by_exclusive_ways)
    too_many = (ways for ways, notes in by_ways if any(note.reason is Reason.POOL_TOO_SMALL for note in notes))
    return next(too_many, math.inf) - 1
