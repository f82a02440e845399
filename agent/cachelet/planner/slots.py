"""Who gets the node's few control groups and its exclusive ways. `assign_slots` has the rules in their order."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from cachelet.lifecycle import ENFORCED, Enforced, Event, next_phase
from cachelet.outcome import Reason
from cachelet.planner import sharing
from cachelet.planner.capacity import Capacity, Grant
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Domains, Layout, includes, sum_by_domain
from cachelet.planner.priority import PoolUsers
from cachelet.planner.reservation import Reservation
from cachelet.planner.sharing import GroupRequest
from cachelet.planner.throttles import static_groups_by_need
from cachelet.planner.ways import is_within_ceiling
from cachelet.policy.node import Policy
from cachelet.policy.rounding import round_request
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import DEFAULT


@dataclass(frozen=True)
class Slots:
    """The result of `assign_slots`. Workloads are given by their ids."""

    capacity: Capacity
    held: Set[str]  # They are unconfirmed, and stay as they were found.
    kept: Set[str]  # Their edit is rejected, and their previous group is kept for them.
    requests: Mapping[str, GroupRequest]  # For each workload that no static group serves.
    unmet_reservations: frozenset[str]
    problems: tuple[str, ...]
    awaiting_owners: Sequence[Reservation]  # They have their slot, and can still take an owner.


def assign_slots(inputs: Inputs, previous: Layout, workloads: Sequence[Workload]) -> Slots:
    """`workloads` are sorted by priority and age. Even so, none loses the slot that it has to another."""
    policy, capacity = inputs.policy, Capacity(inputs.policy, inputs.tree)

    held = inputs.unconfirmed.pods & previous.placements.keys()
    _keep_unconfirmed_groups(inputs, previous, held, capacity)
    for name, allocation in inputs.throttle_groups.items():
        capacity.grant(name, capacity.grants.get(name) or Grant(allocation))
    problems = _grant_static_groups(inputs, capacity)
    # What a throttled workload keeps after a rejected edit is in its request already.
    rejected = (w for w in workloads if w.request.rejection and w.id not in held and not w.unthrottled)
    kept = {workload.id for workload in rejected if _keep_last_valid_group(policy, previous, workload, capacity)}

    settled = held | kept
    reservations = _open_reservations(inputs, previous, settled, capacity)
    served = {DEFAULT, *capacity.grants}
    unserved = (w for w in workloads if w.request.static_group not in served and w.id not in settled)
    requests = sharing.group_requests(policy, unserved, reservations, previous)
    queue = [r for r in requests if not sharing.join_granted_group(r, capacity, previous, policy.hardware)]
    queue = _reservations_first(inputs, queue, reservations)
    sharing.choose_names(queue, capacity, previous, inputs.tree, policy.hardware)

    users = PoolUsers(workloads)
    _renew_slots(inputs, previous, [request for request in queue if request.had_slot], capacity, users)
    for request in queue:
        if request.reservation and not request.had_slot:
            _grant(request, request.exclusive_ways, request.exclusive_domains, previous, capacity, users)
    met = _grow_and_withhold(policy, queue, capacity, users)
    for request in queue:
        if not request.reservation and not request.had_slot:
            _grant(request, request.exclusive_ways, request.exclusive_domains, previous, capacity, users)

    by_workload = {workload.id: request for request in requests for workload in request.workloads}
    unmet = frozenset(request.reservation.uid for request in queue if request.reservation) - met
    awaiting = [reservation for reservation in reservations if reservation.uid in met and not reservation.spent]
    return Slots(capacity, held, kept, by_workload, unmet, problems, awaiting)


def _keep_unconfirmed_groups(inputs: Inputs, previous: Layout, held: Set[str], capacity: Capacity) -> None:
    """After a start, a group stays until the pods, the reservations or the config that explain it are known."""
    in_use = inputs.unconfirmed.groups | {previous.placements[workload_id].group for workload_id in held}
    for name, group in previous.groups.items():
        awaits_reservations = inputs.reservations is None and names.kind_of(name) is Kind.RESERVED
        awaits_config = inputs.unconfirmed.config and group.allocation.found
        if name in in_use or awaits_reservations or awaits_config:
            capacity.keep(group)


def _grant_static_groups(inputs: Inputs, capacity: Capacity) -> tuple[str, ...]:
    """Every ceiling and every class has a group, with or without pods. Returns a problem for each that does not fit."""
    problems = []
    for name, allocation in static_groups_by_need(inputs).items():
        if inputs.unconfirmed.config and name in capacity.grants:
            continue
        if not capacity.grant(name, Grant(allocation)) and not inputs.policy.unavailable:
            problems.append(f"{name} is not made: {capacity.why_no_slot()}")
    return tuple(problems)


def _keep_last_valid_group(policy: Policy, previous: Layout, workload: Workload, capacity: Capacity) -> bool:
    """A workload whose edit is rejected keeps its group, as far as the config still allows. False if it does not."""
    request, before = workload.request, previous.placements.get(workload.id)
    if not before or ENFORCED[next_phase(before.phase, Event.INVALID)] is not Enforced.LAST_VALID:
        return False
    if (group := previous.groups.get(before.group)) is None:
        return False
    if names.is_static(group.name):
        return group.name in policy.static_groups and group.name in capacity.grants and request.may_use(group.name)
    if before.waiting:  # It holds no slot, so it stays only for as long as the group's members do.
        return True
    if group.exclusive_ways and not request.rule.exclusive:
        return False
    if group.exclusive_ways and group.exclusive_ways > capacity.free_ways(group.exclusive_domains):
        return False
    return is_within_ceiling(group, request.ceiling, previous.exclusive_ways, policy.hardware) and capacity.keep(group)


def _open_reservations(inputs: Inputs, previous: Layout, settled: Set[str], capacity: Capacity) -> list[Reservation]:
    """Leaves out those with an owner that stays in its group as it is, since that group has taken them over.

    The group of a class or a ceiling has its own slot, so it frees only a reservation that takes no further owner.
    """
    groups = {key: group for key in settled if (group := previous.placements[key].group) in capacity.grants}
    staying = set(map(names.pod_of, groups))
    with_slot = {names.pod_of(key) for key, group in groups.items() if not names.is_static(group)}
    return [r for r in inputs.reservations or () if r.owners.isdisjoint(staying if r.spent else with_slot)]


def _reservations_first(
    inputs: Inputs, requests: Sequence[GroupRequest], reservations: Sequence[Reservation]
) -> list[GroupRequest]:
    """Each reservation goes to the front of the queue, as its owners' requests or else as one for an empty group."""
    first = []
    for reservation in reservations:
        owned = [r for r in requests if not r.reservation and _has_owner(reservation, r.workloads)]
        if not owned:
            if reservation.spent and _has_owner(reservation, inputs.workloads):
                continue  # Its owner has come, and needs no slot.
            unrestricted = round_request((), inputs.policy.machine).allocation
            narrowest = [cache.min_ways for cache in inputs.policy.hardware.level("L3") if reservation.ways]
            owned = [
                GroupRequest(unrestricted, max([reservation.ways, *narrowest]), private=True, name=reservation.group)
            ]
        for request in owned:
            request.reservation = reservation
            # An owner that is yet to run may be pinned to any domain, so it keeps the reserved ways on all.
            request.exclusive_domains = request.exclusive_domains or None
        first += owned
    return first + [request for request in requests if not request.reservation]


def _has_owner(reservation: Reservation, workloads: Sequence[Workload]) -> bool:
    return not reservation.owners.isdisjoint(workload.pod.uid for workload in workloads)


def _renew_slots(
    inputs: Inputs, previous: Layout, requests: Sequence[GroupRequest], capacity: Capacity, users: PoolUsers
) -> None:
    """Requests that had a slot get it again, with no more exclusive ways than they had, so that none takes another's.

    If the room has shrunk, those with exclusive ways come first, and then those whose group exists.
    """
    for request in sorted(requests, key=lambda r: (not _previous_ways(r, previous), r.name not in inputs.tree)):
        ways = min(request.exclusive_ways, _previous_ways(request, previous) or request.exclusive_ways)
        _grant(request, ways, _renewed_domains(request, previous), previous, capacity, users)


def _renewed_domains(request: GroupRequest, previous: Layout) -> Domains:
    """Of the domains that it asks for, those that it had. It grows to the others once all have their own again."""
    group, asked = previous.groups.get(_predecessor(request, previous)), request.exclusive_domains
    if not request.pinned and not _previous_ways(request, previous):
        return asked
    wanted = [domain for domain in previous.exclusive_ways if includes(asked, domain)]
    had = frozenset(filter(group.is_exclusive_on, wanted) if group else ())
    return asked if len(had) == len(wanted) else had


def _grow_and_withhold(policy: Policy, queue: Sequence[GroupRequest], capacity: Capacity, users: PoolUsers) -> set[str]:
    """Free ways go to groups that asked to grow, and to reservations that their owners do not fill, in queue order.

    Returns the uids of the reservations that have a slot.
    """
    granted = [request for request in queue if not request.denied]
    met: set[str] = set()
    for request in granted:
        if request.had_slot:
            _grow(request, capacity, users)
        if (reservation := request.reservation) and reservation.uid not in met:
            met.add(reservation.uid)
            if not reservation.spent:
                _withhold(policy, reservation, [r for r in granted if r.reservation == reservation], capacity)
    return met


def _grow(request: GroupRequest, capacity: Capacity, users: PoolUsers) -> None:
    """A group gets all that it asks for, or else the size that it has on each domain of its CPUs with room for that."""
    grant, asked = capacity.grants[request.name], request.exclusive_domains
    if (grant.exclusive_ways, grant.exclusive_domains) == (request.exclusive_ways, asked):
        return
    room = {
        domain: free + (grant.exclusive_ways if includes(grant.exclusive_domains, domain) else 0)
        for domain, free in capacity.free_ways_by_domain().items()
        if includes(asked, domain)
    }
    if all(ways >= request.exclusive_ways for ways in room.values()):
        grown = replace(grant, exclusive_ways=request.exclusive_ways, exclusive_domains=asked)
    elif asked:
        domains = frozenset(domain for domain, ways in room.items() if ways >= grant.exclusive_ways)
        grown = replace(grant, exclusive_domains=domains)
    else:
        return
    request.yields_pool = users.would_suffer(request, grown, grant, capacity)
    if not request.yields_pool:
        capacity.grant(request.name, grown)


def _withhold(policy: Policy, reservation: Reservation, owners: Sequence[GroupRequest], capacity: Capacity) -> None:
    used = sum_by_domain(((owner.exclusive_ways, owner.exclusive_domains) for owner in owners), policy.hardware)
    for domain, free in capacity.free_ways_by_domain().items():
        capacity.withheld[domain] += max(0, min(reservation.ways - used[domain], free))


def _grant(
    request: GroupRequest, ways: int, domains: Domains, previous: Layout, capacity: Capacity, users: PoolUsers
) -> None:
    grant = Grant(request.allocation, ways, domains, _predecessor(request, previous))
    keeps_only_slot = request.had_slot and domains == frozenset()
    if ways and not keeps_only_slot and ways > capacity.free_ways(domains):
        request.denied = Reason.NO_FREE_WAYS
    elif ways and users.would_suffer(request, grant, previous.groups.get(grant.predecessor), capacity):
        request.denied = Reason.POOL_IN_USE
    elif not capacity.grant(request.name, grant):
        request.denied = Reason.NO_FREE_SLOT


def _predecessor(request: GroupRequest, previous: Layout) -> str:
    """The group whose exclusive ways a request takes over: its own, or else that of its reservation."""
    return request.reservation.group if request.reservation and request.name not in previous.groups else request.name


def _previous_ways(request: GroupRequest, previous: Layout) -> int:
    """How many exclusive ways it had, if it still asks for one of their domains."""
    group, asked = previous.groups.get(_predecessor(request, previous)), request.exclusive_domains
    if group and any(map(group.is_exclusive_on, previous.exclusive_ways if asked is None else asked)):
        return group.exclusive_ways
    return 0
