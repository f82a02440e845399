"""Keeps a node's capacity for the pods that kube-scheduler has preempted for, as its own filters keep CPU."""

import time

from cachelet.kube.reservations import Phase
from cachelet.scheduler.node_info import NodeInfo
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.records import PodRecord
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import reserved_request, resolve_workloads, slot_requests
from cachelet.scheduler.reservations import owners

NOMINATED = Refusal("the capacity is kept for a pod that has preempted others", resolvable=True)


def displaces_nominated_pod(cycle: Cycle, node: str) -> bool:
    """Whether a pod that is nominated to the node would no longer fit once its victims are gone.

    Fitting beside the victims is not enough: a pod that joins a victim's group would keep that slot taken.
    """
    cluster = cycle.cluster
    if not (nominated := _nominated_ahead(cycle, node)):
        return False
    before = cluster.node_info(node, cycle.evicted | cluster.leaving(node))
    if isinstance(before, Refusal):
        return False
    workloads = resolve_workloads(before.layout.policy, cycle.pod, reserving=cycle.reservation is not None)
    claim = cycle.claims.get(node)
    if cycle.reservation:
        after = before.plus_reservation(cycle.subject.uid, reserved_request(workloads).exclusive_ways)
    else:
        after = before.plus_pod(cycle.pod, claim.uid if claim else "")
    for record in nominated:
        if (reservation := _fits_with(cycle, node, before, record)) is None:
            # kube-scheduler nominates a pod before it has deleted the victims, so what will come free is not known yet.
            shortage = before.check_pod(record.pod).refusal
            if shortage and shortage.resolvable and not claim and (cycle.reservation or slot_requests(workloads)):
                return True
        elif (remaining := _fits_with(cycle, node, after, record)) is None:
            return True
        else:
            before, after = before.plus_pod(record.pod, reservation), after.plus_pod(record.pod, remaining)
    return False


def _nominated_ahead(cycle: Cycle, node: str) -> list[PodRecord]:
    """Those of the same or a higher priority. A reservation has no priority, and yields to all."""
    cluster = cycle.cluster
    ahead = (
        record
        for uid, record in cluster.nominations.by_node[node].items()
        if uid != cycle.subject.uid and uid not in cluster.assumed and cluster.has_request(record.pod)
        if cycle.reservation or record.pod.priority >= cycle.pod.priority
    )
    return sorted(ahead, key=lambda record: (-record.pod.priority, record.pod.created))


def _fits_with(cycle: Cycle, node: str, info: NodeInfo, record: PodRecord) -> str | None:
    """The uid of the reservation with which the pod fits, "" if it fits without one, or None if it does not fit."""
    taken = {held.uid for held in info.reservations if (held.owners & info.pods.keys()) - {record.pod.uid}}
    usable = (
        found.uid
        for found in cycle.cluster.reserved_on(node)
        if found.phase == Phase.AVAILABLE and not found.typed_spec.unschedulable and time.time() < found.expires
        if not (found.once and found.uid in taken)
        if record.manifest and owners.is_for(found, record.manifest["metadata"])
    )
    return next((uid for uid in (*usable, "") if not info.check_pod(record.pod, uid).refusal), None)
