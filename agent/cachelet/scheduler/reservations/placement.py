"""Finding a reservation's node, by the same plugins as a pod's."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.kube.reservations import SLOTS, WAYS, CacheReservation
from cachelet.pod import Pod
from cachelet.policy import limits
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine, PluginError, summarize
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.reservations import constraints, owners


class ScheduleResult(NamedTuple):
    cycle: Cycle
    node: str
    allocatable: dict[str, int]


def new_cycle(cluster: Cluster, reservation: CacheReservation) -> Cycle:
    annotations = reservation.typed_spec.template.metadata.annotations
    pod = Pod(reservation.uid, "", reservation.name, annotations=annotations, created=reservation.created)
    return Cycle(limits.enforce(pod), reservation.spec.get("template", {}), reservation.subject, cluster, reservation)


def filter_nodes(engine: Engine, cycle: Cycle, nodes: Collection[str], refusals: dict[str, Refusal]) -> Sequence[str]:
    """Returns the nodes that are left, and adds the others to `refusals`. Raises InputError and PluginError."""
    assert cycle.reservation
    owners.check(cycle.reservation)
    spec, records = cycle.reservation.typed_spec.template.spec, cycle.cluster.nodes
    refusals |= {name: refusal for name in nodes if (refusal := constraints.refusal(spec, records[name]))}
    left, dropped = engine.filter(cycle, [name for name in nodes if name not in refusals])
    refusals |= dropped
    return left


def _with_fewest_replicas(cluster: Cluster, reservation: CacheReservation, nodes: Sequence[str]) -> Sequence[str]:
    """Replicas are spread, as a Deployment's pods are, and pods with an anti-affinity could not use two on one node."""
    uid = reservation.replica_of or reservation.uid
    replicas = (cluster.reservations.get(uid), *cluster.replicas_of(uid))
    counts = Counter(replica.node for replica in replicas if replica and replica.held())
    fewest = min(counts[node] for node in nodes)
    return [node for node in nodes if counts[node] == fewest]


def schedule_reservation(engine: Engine, cluster: Cluster, reservation: CacheReservation) -> ScheduleResult | Failure:
    """Needs the cluster's lock. Changes nothing, so a failure leaves nothing to roll back."""
    cycle = new_cycle(cluster, reservation)
    refusals: dict[str, Refusal] = {}
    try:
        left = filter_nodes(engine, cycle, cluster.nodes, refusals)
        if not left:
            raise Unschedulable(summarize(refusals))
        node = engine.pick(cycle, _with_fewest_replicas(cluster, reservation, left))
        allocatable = engine.resize(cycle, node, {SLOTS: 1})
        if allocatable[SLOTS] != 1:
            raise Unschedulable(f"a reservation holds one slot, and was resized to {allocatable[SLOTS]}")
        info = cluster.node_info(node)
        if refusal := info if isinstance(info, Refusal) else info.check_reservation(allocatable.get(WAYS, 0)).refusal:
            raise Unschedulable(f"as resized, it does not fit on {node}: {refusal.reason}")
    except (Unschedulable, PluginError, InputError) as error:
        return Failure(FailureKind.RESERVATION, cycle, str(error), refusals)
    return ScheduleResult(cycle, node, allocatable)
