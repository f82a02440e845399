"""Workloads: the units that the planner puts in groups."""

from collections.abc import Iterable
from dataclasses import dataclass

from cachelet.pod import Pod
from cachelet.policy.node import Policy, ResolvedRequest


@dataclass(frozen=True, slots=True)
class Workload:
    """A pod, or those of its containers that ask for something else than the pod does."""

    id: str  # It becomes part of the names of the workload's own groups.
    pod: Pod
    request: ResolvedRequest
    containers: frozenset[str] = frozenset()  # Empty means every container that no other workload names.


def workloads_of(policy: Policy, pod: Pod) -> tuple[Workload, ...]:
    """Annotations apply to a whole pod, so it is one workload, whose id is its uid."""
    return (Workload(pod.uid, pod, policy.resolve(pod)),)


def all_workloads(policy: Policy, pods: Iterable[Pod]) -> tuple[Workload, ...]:
    return tuple(workload for pod in pods for workload in workloads_of(policy, pod))
