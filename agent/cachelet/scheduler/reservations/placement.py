"""Finding a reservation's node, by the same plugins as a pod's."""

from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.kube.reservations import SLOTS, WAYS, CacheReservation
from cachelet.pod import Pod
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine, PluginError, summarize
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.reservations import constraints, owners


class ScheduleResult(NamedTuple):
    cycle: Cycle
    node: str
    allocatable: dict[str, int]


def schedule_reservation(engine: Engine, cluster: Cluster, reservation: CacheReservation) -> ScheduleResult | Failure:
    """Needs the cluster's lock. Changes nothing, so a failure leaves nothing to roll back."""
    template = reservation.typed_spec.template
    annotations, spec = template.metadata.annotations, template.spec
    pod = Pod(reservation.uid, "", reservation.name, annotations=annotations, created=reservation.created)
    cycle = Cycle(pod, reservation.spec.get("template", {}), reservation.subject, cluster, reservation)
    refusals: dict[str, Refusal] = {
        name: refusal for name, node in cluster.nodes.items() if (refusal := constraints.refusal(spec, node))
    }
    try:
        owners.check(reservation)
        left, dropped = engine.filter(cycle, [name for name in cluster.nodes if name not in refusals])
        refusals |= dropped
        if not left:
            raise Unschedulable(summarize(refusals))
        node = engine.pick(cycle, left)
        allocatable = engine.resize(cycle, node, {SLOTS: 1})
        if allocatable[SLOTS] != 1:
            raise Unschedulable(f"a reservation holds one slot, and was resized to {allocatable[SLOTS]}")
        info = cluster.node_info(node)
        if refusal := info if isinstance(info, Refusal) else info.check_reservation(allocatable.get(WAYS, 0)).refusal:
            raise Unschedulable(f"as resized, it does not fit on {node}: {refusal.reason}")
    except (Unschedulable, PluginError, InputError) as error:
        return Failure(FailureKind.RESERVATION, cycle, str(error), refusals)
    return ScheduleResult(cycle, node, allocatable)
