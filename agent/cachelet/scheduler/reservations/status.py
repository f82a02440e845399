"""A reservation's status. Each function gives the whole of the next one."""

import math
from collections.abc import Iterable, Mapping, Sequence

from cachelet.kube.api import Json, format_time, parse_time
from cachelet.kube.events import Subject, cut
from cachelet.kube.reservations import CACHE, CacheReservation, Phase, spell_amounts
from cachelet.policy.units import format_bytes

_SCHEDULED, _READY = "Scheduled", "Ready"
_DELETE_AFTER = 24 * 3600  # after it has ended


def unschedulable(status: Json, message: str, now: float) -> Json:
    return _with_condition({**status, "phase": Phase.PENDING.value}, _SCHEDULED, False, "Unschedulable", message, now)


def available(status: Json, node: str, allocatable: Mapping[str, int], now: float) -> Json:
    status = {**status, "phase": Phase.AVAILABLE.value, "nodeName": node, "allocatable": spell_amounts(allocatable)}
    status |= {"size": format_bytes(allocatable[CACHE])} if allocatable.get(CACHE) else {}
    status = _with_condition(status, _SCHEDULED, True, "Scheduled", f"placed on {node}", now)
    return _with_condition(status, _READY, True, "Available", "its owners can use it", now)


def ended(status: Json, phase: Phase, reason: str, message: str, now: float) -> Json:
    return _with_condition({**status, "phase": phase.value}, _READY, False, reason, message, now)


def owned(status: Json, owners: Iterable[Subject], allocated: Mapping[str, int] | None) -> Json:
    """Without `allocated`, as while the node has no agent, the last amounts stay."""
    named = [{"namespace": pod.namespace, "name": pod.name, "uid": pod.uid} for pod in sorted(owners)]
    if not named:
        return {key: value for key, value in status.items() if key not in ("currentOwners", "allocated")}
    return {**status, "currentOwners": named} | ({} if allocated is None else {"allocated": spell_amounts(allocated)})


def counted(first: CacheReservation, others: Sequence[CacheReservation]) -> Json:
    """One that has no `replicas` keeps the status that it always had."""
    if first.typed_spec.replicas is None:
        return {key: value for key, value in first.status.items() if key != "availableReplicas"}
    return {**first.status, "availableReplicas": sum(each.phase == Phase.AVAILABLE for each in (first, *others))}


def deletion_time(reservation: CacheReservation, others: Sequence[CacheReservation]) -> float:
    """Replicas go together, with the first. One that went earlier would be made again."""
    if reservation.replica_of or not all(each.ended for each in (reservation, *others)):
        return math.inf
    return max(map(_ended_at, (reservation, *others))) + _DELETE_AFTER


def _ended_at(reservation: CacheReservation) -> float:
    return parse_time(_condition(reservation.status, _READY).get("lastTransitionTime")) or reservation.created


def _condition(status: Json, kind: str) -> Json:
    return next((found for found in status.get("conditions", ()) if found["type"] == kind), {})


def _with_condition(status: Json, kind: str, holds: bool, reason: str, message: str, now: float) -> Json:
    before = _condition(status, kind)
    since = before.get("lastTransitionTime") if before.get("status") == str(holds) else None
    condition = {"type": kind, "status": str(holds), "reason": reason, "message": cut(message)}
    conditions = {found["type"]: found for found in status.get("conditions", ())}
    conditions[kind] = {**condition, "lastTransitionTime": since or format_time(now)}
    return {**status, "conditions": list(conditions.values())}
