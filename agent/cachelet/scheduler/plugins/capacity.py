"""Filtering, scoring and resizing by what the node's own planner would do."""

from collections.abc import Mapping, Sequence

from cachelet.scheduler.node_info import FitResult
from cachelet.scheduler.parameters import TakesNoParameters
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.plugins.nominated import NOMINATED, displaces_nominated_pod
from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.request import amounts, reserved_request, resolve_workloads


def _fit_results(cycle: Cycle) -> Mapping[str, FitResult] | None:
    """None for a pod that asks for nothing."""
    reserving = cycle.reservation is not None
    asks = reserving or cycle.cluster.has_request(cycle.pod)
    return cycle.cluster.fit_cache.results(cycle.pod, reserving) if asks else None


def _refusals(cycle: Cycle, nodes: Sequence[str], results: Mapping[str, FitResult]) -> dict[str, Refusal]:
    if len(nodes) == 1 and not cycle.reservation:  # A bind or a preemption does not rely on the cache.
        info, claim = cycle.cluster.node_info(nodes[0], cycle.evicted), cycle.claims.get(nodes[0])
        reservation = claim.uid if claim else ""
        refusal = info if isinstance(info, Refusal) else info.check_pod(cycle.pod, reservation).refusal
        return {nodes[0]: refusal} if refusal else {}
    refusals = {node: refusal for node in nodes if (refusal := results[node].refusal)}
    for node in cycle.claims:  # A reservation is claimed only where the pod fits with it.
        refusals.pop(node, None)
    return refusals


class CacheCapacity(TakesNoParameters):
    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        if (results := _fit_results(cycle)) is None:
            return {}
        if not cycle.reservation and (observing := cycle.cluster.observing):  # Those have nothing to run out of.
            nodes = [node for node in nodes if node not in observing]
        refusals = _refusals(cycle, nodes, results)
        if nominated := cycle.cluster.nominations.by_node:
            contested = (node for node in nodes if node in nominated and node not in refusals)
            refusals |= {node: NOMINATED for node in contested if displaces_nominated_pod(cycle, node)}
        return refusals

    def resize(self, cycle: Cycle, node: str, requested: Mapping[str, int]) -> Mapping[str, int]:
        if isinstance(info := cycle.cluster.node_info(node), Refusal):
            raise Unschedulable(info.reason)
        policy = info.layout.policy
        return amounts(policy, reserved_request(resolve_workloads(policy, cycle.pod, reserving=True)))


class SharedGroup(TakesNoParameters):
    """Prefers a node where the pod joins a group that exists, and so costs no slot."""

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        results = _fit_results(cycle)
        return {} if results is None else {node: 1.0 for node in nodes if results[node].shares}


class PackWays(TakesNoParameters):
    """Prefers the node whose exclusive ways end up the fullest, which keeps large blocks free elsewhere."""

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        return _ways_used(cycle, nodes)


class SpreadWays(TakesNoParameters):
    """Prefers the node whose exclusive ways end up the emptiest, which keeps every shared pool large."""

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        return {node: 1 - used for node, used in _ways_used(cycle, nodes).items()}


def _ways_used(cycle: Cycle, nodes: Sequence[str]) -> dict[str, float]:
    results = _fit_results(cycle)
    return {} if results is None else {node: used for node in nodes if (used := results[node].ways_used)}
