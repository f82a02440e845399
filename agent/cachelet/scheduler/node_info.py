"""Whether a pod or a reservation fits on a node, decided by running the agent's own planner."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from cachelet.kube.resctrlnode import NodeState
from cachelet.outcome import Note, Reason, State
from cachelet.planner.default_limits import default_limits
from cachelet.planner.inputs import Inputs, Unconfirmed
from cachelet.planner.layout import Layout, Placement
from cachelet.planner.plan import plan
from cachelet.planner.priority import PoolUsers
from cachelet.planner.reservation import Reservation
from cachelet.planner.ways import overlap
from cachelet.pod import Pod
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Holding, Workload, for_containers, workloads_of
from cachelet.resctrl import names, schemata
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import DEFAULT
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import has_request, reserved_request, resolve_workloads, slot_requests

NO_SLOT = Refusal("no free control group", resolvable=True)
NO_WAYS = Refusal("too few free exclusive ways", resolvable=True)
TOO_MANY_WAYS = Refusal("more exclusive ways than the node's exclusive.max")
SHRINKS_POOL = Refusal("exclusive ways would leave a pod too few shared ways", resolvable=True)
SEVERAL_SLOTS = Refusal("a reservation holds one control group, and the template's containers need more")

CANDIDATE = "candidate"
"""The uid under which a pod or a reservation is tried."""

_LACKS_HARDWARE = (
    Reason.UNSUPPORTED_RESOURCE,
    Reason.UNCONVERTIBLE_UNIT,
    Reason.UNKNOWN_DOMAIN,
    Reason.TOO_LARGE,
    Reason.UNSUPPORTED_MASK,
)
_SHORTAGES = {
    Reason.NO_FREE_SLOT: NO_SLOT,
    Reason.SHARED_BANDWIDTH: NO_SLOT,
    Reason.NO_FREE_WAYS: NO_WAYS,
    Reason.POOL_IN_USE: SHRINKS_POOL,
    Reason.POOL_TOO_SMALL: Refusal("too few shared ways, as others are exclusive", resolvable=True),
    Reason.FOREIGN_WAYS: Refusal("too few ways, as another tool holds some"),
    Reason.FOREIGN_OVERLAP: Refusal("another tool's group can fill the exclusive ways"),
}


class FitResult(NamedTuple):
    refusal: Refusal | None = None
    shares: bool = False  # It needs no slot of its own.
    ways_used: float | None = None  # if it takes exclusive ways: the part of exclusive.max that is then in use


class _Capacity(NamedTuple):
    """What decides whether a request fits, on a node where it does not matter which pods are there."""

    policy: Policy
    exclusive_ways: tuple[int, ...]  # by L3 domain
    static_groups: int
    other_schemata: tuple[str, ...]  # of the default group and of other tools' groups


class NodeInfo:
    """A node with all that is bound to it, whether or not its agent has seen that yet. It never changes."""

    def __init__(
        self, state: NodeState, pods: Mapping[str, Pod], reservations: Sequence[Reservation], evicted: Set[str]
    ) -> None:
        """A pod or a part that only the agent still has, such as one that is being torn down, keeps its slot.

        So does one that is throttled, as its annotations do not tell which group it has.
        """
        self.state, self.reservations, self._evicted = state, reservations, evicted
        self.pods = {uid: pod for uid, pod in pods.items() if uid not in evicted}
        workloads = _workloads_on(state, self.pods.values())
        self._workloads = tuple(self._pin(workload) for workload in workloads if workload.id not in state.throttled)
        known = {workload.id for workload in self._workloads}
        self._unconfirmed = Unconfirmed(
            frozenset(
                key
                for key, placement in state.layout.placements.items()
                if key not in known and names.pod_of(key) not in evicted
                if not placement.waiting or names.kind_of(placement.group) is Kind.THROTTLE
                if placement.group not in state.policy.static_groups
            )
        )
        self.layout = layout = self._plan((), state.layout, reservations)
        self._shareable = frozenset(g.allocation for g in layout.groups.values() if names.is_shareable(g.name))
        requests = (placement.request for placement in layout.placements.values())
        limits = (_max_exclusive_ways_for(request) for request in requests if request and request.annotated)
        # With more exclusive ways than this, a pod that has the size that it asked for would lose some of it.
        self._max_exclusive_ways = min((n for n in limits if n >= layout.max_exclusive_ways_used), default=math.inf)
        self._owes_ways = any(self._may_be_short(key, placement) for key, placement in layout.placements.items())
        self._capacity = None if self._owes_ways else self._describe_capacity()
        users = PoolUsers(placement.workload for placement in layout.placements.values() if placement.workload)
        self._spare_ways = users.spare_ways_by_priority(layout.exclusive_ways, layout.free_ways)

    def _plan(self, added: Iterable[Workload], previous: Layout, reservations: Sequence[Reservation]) -> Layout:
        policy, tree, workloads = self.state.policy, self.state.tree, (*self._workloads, *added)
        return plan(Inputs(policy, workloads, tree, previous, self._unconfirmed, {}, tuple(reservations)))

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
            tuple(layout.exclusive_ways.values()),
            sum(name in layout.groups for name in layout.policy.static_groups),
            tuple(schemata.render(tree[name].schemata) for name in (DEFAULT, *layout.foreign) if name in tree),
        )

    def equivalence_class(self, workloads: Sequence[Workload]) -> Hashable | None:
        """All nodes of one class give a pod with these the same result. None if this node must be planned by itself."""
        if self._capacity is None:
            return None
        shareable, limit = [], None
        for workload in workloads:
            shareable.append(workload.request.allocation in self._shareable)
            if workload.request.exclusive_ways:
                limit = (self._max_exclusive_ways, self._spare_ways)
        return self._capacity, min(self.layout.free_slots, len(workloads)), limit, *shareable

    def with_pod(self, pod: Pod, reservation: str = "") -> Layout:
        """The layout once the pod has come as CANDIDATE, perhaps as an owner of the reservation with that uid."""
        reservations = [
            replace(held, owners=(held.owners - {pod.uid}) | ({CANDIDATE} if held.uid == reservation else set()))
            for held in self.reservations
        ]
        return self._plan(workloads_of(self.state.policy, replace(pod, uid=CANDIDATE)), self.layout, reservations)

    def plus_pod(self, pod: Pod, reservation: str = "") -> "NodeInfo":
        """The node once the pod is bound to it, perhaps as an owner of the reservation with that uid."""
        reservations = [
            replace(held, owners=held.owners | {pod.uid}) if held.uid == reservation else held
            for held in self.reservations
        ]
        return NodeInfo(self.state, {**self.pods, pod.uid: pod}, reservations, self._evicted)

    def plus_reservation(self, uid: str, ways: int) -> "NodeInfo":
        return NodeInfo(self.state, self.pods, (*self.reservations, Reservation(uid, ways)), self._evicted)

    def check_pod(self, pod: Pod, reservation: str = "") -> FitResult:
        """A pod fits only if each of its workloads does."""
        policy = self.layout.policy
        if not has_request(pod, policy.config.goresctrl_annotations):  # Only other nodes read its annotations.
            return FitResult()
        workloads = workloads_of(policy, replace(pod, uid=CANDIDATE))
        if refusal := self._unresolvable(workloads):
            return FitResult(refusal)
        after = self.with_pod(pod, reservation)
        if refusal := next(filter(None, (_shortage(workload, after) for workload in workloads)), None):
            return FitResult(refusal)
        groups = {after.placements[workload.id].group for workload in workloads}
        shares = groups <= {DEFAULT, *self.layout.groups}
        return self._result(after, sum(workload.request.exclusive_ways for workload in workloads), shares)

    def check_template(self, template: Pod) -> FitResult:
        workloads = resolve_workloads(self.layout.policy, template, reserving=True)
        if refusal := self._unresolvable(workloads):
            return FitResult(refusal)
        if len(slot_requests(workloads)) > 1:
            return FitResult(SEVERAL_SLOTS)
        request = reserved_request(workloads)
        if any(note.reason is Reason.FOREIGN_WAYS for note in request.resolution.notes(0)):
            return FitResult(_SHORTAGES[Reason.FOREIGN_WAYS])
        if self.layout.max_exclusive_ways_used + self.layout.withheld_ways > _max_exclusive_ways_for(request):
            return FitResult(_SHORTAGES[Reason.POOL_TOO_SMALL])
        return self.check_reservation(request.exclusive_ways)

    def check_reservation(self, ways: int) -> FitResult:
        if ways > self.layout.free_ways:
            return FitResult(NO_WAYS)
        candidate = Reservation(CANDIDATE, ways)
        after = self._plan((), self.layout, [*self.reservations, candidate])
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

    def _unresolvable(self, workloads: Sequence[Workload]) -> Refusal | None:
        """What would be wrong even on the empty node."""
        policy = self.layout.policy
        if policy.unavailable:
            return Refusal("the node has no resctrl")
        for workload in workloads:
            request = workload.request
            for note in filter(None, (request.rejection, *workload.notes)):
                if note.state is State.REJECTED:
                    return _explained("the node would reject it", note, workload)
            of_ceiling = request.ceiling.unenforced if request.ceiling else ()
            for note in (*request.resolution.notes(0), *request.notes):
                if note.reason in _LACKS_HARDWARE and note.state is not State.APPLIED and note not in of_ceiling:
                    return _explained("the node lacks the hardware", note, workload)
        ways = sum(workload.request.exclusive_ways for workload in workloads)
        return TOO_MANY_WAYS if ways > policy.machine.max_exclusive else None


def _workloads_on(state: NodeState, pods: Iterable[Pod]) -> Iterator[Workload]:
    """A part keeps the id that its agent gave it, which may be after a container that has finished."""
    holdings: dict[str, dict[str, Holding]] = {}
    for key in filter(names.container_of, state.layout.placements):
        holdings.setdefault(names.pod_of(key), {})[key] = Holding()
    for pod in pods:
        yield from workloads_of(state.policy, pod, holdings.get(pod.uid, {}))


def _shortage(workload: Workload, layout: Layout) -> Refusal | None:
    placement = layout.placements[workload.id]
    for note in placement.outcome.notes:
        if note.reason in _SHORTAGES:
            return _SHORTAGES[note.reason]
    if placement.waiting and placement.group != DEFAULT:
        return NO_SLOT
    if layout.max_exclusive_ways_used + layout.withheld_ways > _max_exclusive_ways_for(workload.request):
        return _SHORTAGES[Reason.POOL_TOO_SMALL]
    return None


def _explained(what: str, note: Note, workload: Workload) -> Refusal:
    note = for_containers(workload.containers, note) if workload.containers else note
    return Refusal(f"{what} ({note.message})")


def _max_exclusive_ways_for(request: ResolvedRequest) -> float:
    """How many of the node's ways can be exclusive while the shared pool still holds this request."""
    by_ways = enumerate(request.resolution.notes_by_exclusive_ways)
    too_many = (ways for ways, notes in by_ways if any(note.reason is Reason.POOL_TOO_SMALL for note in notes))
    return next(too_many, math.inf) - 1
