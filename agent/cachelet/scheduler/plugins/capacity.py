"""Filtering, scoring and resizing by what the node's own planner would do."""

from collections.abc import Mapping, Sequence

from cachelet.scheduler import Cycle, Refusal, Unschedulable
from cachelet.scheduler.fit import NO_AGENT, Verdict, amounts, asks, demand_of
from cachelet.scheduler.plugins.parameters import TakesNoParameters


def _verdicts(cycle: Cycle) -> Mapping[str, Verdict] | None:
    """None for a pod that asks for nothing."""
    reserving = cycle.reservation is not None
    return cycle.cluster.verdicts.of(cycle.pod, reserving) if reserving or asks(cycle.pod) else None


class CacheCapacity(TakesNoParameters):
    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        if (verdicts := _verdicts(cycle)) is None:
            return {}
        if len(nodes) == 1 and not cycle.reservation:  # a bind or a preemption: plan that very node
            room, claim = cycle.cluster.room(nodes[0], cycle.evicted), cycle.claims.get(nodes[0])
            refusal = room.judge_pod(cycle.pod, claim.uid if claim else "").refusal if room else NO_AGENT
            return {nodes[0]: refusal} if refusal else {}
        refusals = {node: refusal for node in nodes if (refusal := verdicts[node].refusal)}
        for node in cycle.claims:  # a claim is made only where the pod fits with it
            refusals.pop(node, None)
        return refusals

    def resize(self, cycle: Cycle, node: str, requested: Mapping[str, int]) -> Mapping[str, int]:
        if (room := cycle.cluster.room(node)) is None:
            raise Unschedulable(NO_AGENT.reason)
        return amounts(room.layout.policy, demand_of(room.layout.policy, cycle.pod, reserving=True))


class SharedGroup(TakesNoParameters):
    """Prefers a node where the pod joins a group that exists, and so costs no slot."""

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        verdicts = _verdicts(cycle)
        return {} if verdicts is None else {node: 1.0 for node in nodes if verdicts[node].shares}


class PackWays(TakesNoParameters):
    """Prefers the node whose exclusive ways end up the fullest, which keeps large blocks free elsewhere."""

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        return _ways_used(cycle, nodes)


class SpreadWays(TakesNoParameters):
    """Prefers the node whose exclusive ways end up the emptiest, which keeps every shared pool large."""

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        return {node: 1 - used for node, used in _ways_used(cycle, nodes).items()}


def _ways_used(cycle: Cycle, nodes: Sequence[str]) -> dict[str, float]:
    verdicts = _verdicts(cycle)
    return {} if verdicts is None else {node: used for node in nodes if (used := verdicts[node].ways_used)}
