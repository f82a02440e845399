"""Which workloads share a group, and what that group is called.

Sharing follows from the rounded request alone. Names are chosen so that as few threads as possible have to move.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from cachelet.outcome import Reason
from cachelet.planner.capacity import Capacity
from cachelet.planner.caps import capped_domains
from cachelet.planner.layout import Domains, Group, Layout
from cachelet.planner.reservation import Reservation
from cachelet.policy.allocation import Allocation
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.resctrl.tree import Tree


@dataclass
class GroupRequest:
    """The workloads that need one group between them. That of a reservation without an owner has none."""

    allocation: Allocation
    exclusive_ways: int = 0
    exclusive_domains: Domains = None
    private: bool = False
    pinned: bool = False
    workloads: list[Workload] = field(default_factory=list)
    previous_groups: dict[str, Group] = field(default_factory=dict)  # Its workloads held a slot in these.
    # The steps of planning fill in the rest.
    reservation: Reservation | None = None
    name: str = ""  # The name that its group has, or would have.
    had_slot: bool = False
    denied: Reason | None = None
    yields_pool: bool = False  # It does not grow, as a workload of higher priority needs the ways.


def group_requests(
    policy: Policy, workloads: Iterable[Workload], reservations: Iterable[Reservation], previous: Layout
) -> list[GroupRequest]:
    """Workloads with equal allocations make one request, unless they need a group to themselves.

    A reservation's owners make no request with other pods. Otherwise one of those could keep the reserved slot after
    the owners have gone.
    """
    owned = {
        uid: reservation.uid for reservation in reservations if not reservation.spent for uid in reservation.owners
    }
    requests: dict[str | tuple[Allocation, str | None], GroupRequest] = {}
    for workload in workloads:
        asked = workload.request
        key = workload.id if asked.private else (asked.allocation, owned.get(workload.pod.uid))
        if (request := requests.get(key)) is None:
            allocation = _with_shared_pool(policy, asked) if asked.exclusive_ways else asked.allocation
            domains = _exclusive_domains(workload, previous)
            request = GroupRequest(allocation, asked.exclusive_ways, domains, asked.private, asked.pinned)
            requests[key] = request
        request.workloads.append(workload)
        before = previous.placements.get(workload.id)
        if before and not before.waiting and before.group in previous.groups:
            request.previous_groups[before.group] = previous.groups[before.group]
    return list(requests.values())


def _exclusive_domains(workload: Workload, previous: Layout) -> Domains:
    """While its cpusets do not tell, a workload keeps its domains. Without any, it needs all from when it runs."""
    asked = workload.request.exclusive_domains
    if asked is None or asked:
        return asked
    group = previous.groups.get(Kind.EXCLUSIVE.named(workload.id))
    if group and any(map(group.is_exclusive_on, previous.exclusive_ways)):
        return group.exclusive_domains
    return None if workload.pod.started else asked


def _with_shared_pool(policy: Policy, asked: ResolvedRequest) -> Allocation:
    """On the domains where a group has no exclusive ways, it has as much of the shared pool as its ceiling allows."""
    pool = asked.ceiling.bound if asked.ceiling else policy.shared_pool
    others = {name: line for name, line in asked.allocation.nominal.items() if not name.startswith("L3")}
    return Allocation(tuple({**lines, **others} for lines in pool.by_exclusive_ways), guarded=asked.allocation.guarded)


def join_granted_group(request: GroupRequest, capacity: Capacity, previous: Layout, hardware: Hardware) -> bool:
    """Puts a request in an equal group that has its slot for another reason, such as a class's. False if none is."""
    if request.private:
        return False
    is_in_place = any(_matches(group, request, previous, hardware) for group in request.previous_groups.values())
    for name in sorted(capacity.grants, key=lambda name: name not in request.previous_groups):
        grant = capacity.grants[name]
        if not grant.allocation.found:
            equal = grant.allocation == request.allocation
        elif is_in_place and name not in request.previous_groups:
            equal = False  # A found group may only look equal for now, so it is not worth a move.
        else:
            equal = _matches(previous.groups[name], request, previous, hardware)
        if equal and names.is_shareable(name):
            request.name = name
            capacity.grants[name] = replace(grant, allocation=request.allocation)
            return True
    return False


def choose_names(
    requests: Sequence[GroupRequest], capacity: Capacity, previous: Layout, tree: Tree, hardware: Hardware
) -> None:
    """Sets `name` and `had_slot`. Each rule is applied to every request before the next rule is."""
    unclaimed = {name: group for name, group in previous.groups.items() if name not in capacity.grants}

    def matching(request: GroupRequest, groups: Iterable[Group]) -> Iterable[Group]:
        return (group for group in groups if _matches(group, request, previous, hardware))

    # 1. A request keeps the group that it has, if that is its own or still has the right allocation.
    for request in requests:
        if request.private:
            request.name = request.name or _private_name(request)
            request.had_slot = unclaimed.pop(request.name, None) is not None
        else:
            request.had_slot = _claim_shared(request, matching(request, request.previous_groups.values()), unclaimed)
    # 2. After an edit, it keeps its shared group, which is then rewritten.
    for request in requests:
        request.had_slot |= _claim_shared(request, request.previous_groups.values(), unclaimed)
    # 3. If it needs another kind of group, or is a reservation's owner, it inherits the slot that it frees.
    for request in requests:
        freed = [*request.previous_groups, *([request.reservation.group] if request.reservation else [])]
        request.had_slot = request.had_slot or any(unclaimed.pop(name, None) for name in freed)
    # 4. It takes over an equal group that nobody needs any more, which saves writes.
    for request in requests:
        _claim_shared(request, matching(request, unclaimed.values()), unclaimed)
    # 5. It gets the lowest number that is not in use.
    numbered = (Kind.SHARED.named(str(number)) for number in count(1))
    unused = (name for name in numbered if name not in previous.groups and name not in tree)
    for request in requests:
        request.name = request.name or next(unused)


def _private_name(request: GroupRequest) -> str:
    return (Kind.EXCLUSIVE if request.exclusive_ways else Kind.POD).named(request.workloads[0].id)


def _claim_shared(request: GroupRequest, candidates: Iterable[Group], unclaimed: dict[str, Group]) -> bool:
    """Gives a request that has no name yet that of the first candidate that is shared and unclaimed."""
    if request.name:
        return False
    request.name = next(
        (g.name for g in candidates if g.name in unclaimed and names.kind_of(g.name) is Kind.SHARED), ""
    )
    return unclaimed.pop(request.name, None) is not None


def _matches(group: Group, request: GroupRequest, previous: Layout, hardware: Hardware) -> bool:
    """Whether a group of the previous layout has the request's allocation. Of a found one, only the masks are known."""
    if not group.allocation.found:
        return group.allocation == request.allocation
    if previous.policy.guarded and group.name not in request.previous_groups:
        return False  # It may only look equal because it is capped.
    wanted = request.allocation.at(previous.exclusive_ways, hardware)
    if class_name := request.allocation.guarded:
        capped = capped_domains(group.schemata, wanted, class_name, previous)
        wanted = {**wanted, BANDWIDTH: {**wanted[BANDWIDTH], **capped}}
    return group.schemata == wanted
