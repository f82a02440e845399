"""Which CPUs kubelet might give the containers of a plan. Only a running node knows, so this is an assumption."""

from collections.abc import Iterable, Sequence, Set
from copy import deepcopy
from dataclasses import replace
from itertools import islice

from cachelet.pod import ContainerKind, Pod
from cachelet.policy.annotations import DOMAINS
from cachelet.policy.pinning import Cpuset, pin_all
from cachelet.policy.workloads import Workload
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.topology import Topology, spell_ids

_MAX_LISTED = 16
_UNPINNED = Cpuset(frozenset())


def assume_pinning(
    workloads: Sequence[Workload], topology: Topology, hardware: Hardware
) -> tuple[tuple[Workload, ...], list[str]]:
    """The workloads, with the domains of those that ask to be pinned, and a warning that says what was assumed."""
    if not any(workload.request.pinned for workload in workloads):
        return tuple(workloads), []
    cpusets = _assign_cpus({workload.pod.uid: workload.pod for workload in workloads}.values(), topology)
    in_parts = {(workload.pod.uid, name) for workload in workloads for name in workload.containers}
    asking = []
    for workload in workloads:
        if workload.request.pinned:
            pod = workload.pod
            own = [cpusets[pod.uid].get(name, _UNPINNED) for name in _deciding_containers(workload, in_parts)]
            own = own if pod.containers else [_UNPINNED]
            asking.append((replace(workload, pod=replace(pod, started=bool(own))), own))
    pinned = pin_all(asking, topology, hardware)
    assumed = list(map(_describe, pinned.values()))
    listed = ", ".join(assumed[:_MAX_LISTED]) + (", ..." if assumed[_MAX_LISTED:] else "")
    assumption = (
        "assumed that kubelet pins each whole-CPU container of a Guaranteed pod to the first L3 domain with room"
        if topology
        else "this hardware does not tell which CPUs share each L3 cache"
    )
    return tuple(pinned.get(each.id, each) for each in workloads), [f"{DOMAINS}: {assumption}. L3 domains: {listed}"]


def _describe(workload: Workload) -> str:
    domains = workload.request.exclusive_domains
    part = f" ({', '.join(sorted(workload.containers))})" if workload.containers else ""
    return f"{workload.pod.key}{part} on {'all' if domains is None else spell_ids(domains) or 'none'}"


def _deciding_containers(workload: Workload, in_parts: Set[tuple[str, str]]) -> list[str]:
    """A plan shows running pods, so init containers decide only for a part that has no other containers."""
    pod = workload.pod
    own = workload.containers or {each.name for each in pod.containers if (pod.uid, each.name) not in in_parts}
    lasting = [each.name for each in pod.containers if each.name in own and each.kind is not ContainerKind.INIT]
    return lasting or list(workload.containers)


def _assign_cpus(pods: Iterable[Pod], topology: Topology) -> dict[str, dict[str, Cpuset]]:
    """As the static policy with `prefer-align-cpus-by-uncorecache`, on a node that reserves no CPUs.

    The result is by uid and container. An init container's CPUs stay free, as later containers reuse them.
    """
    free = {domain: sorted(cpus) for domain, cpus in topology.items()}
    assigned: dict[str, dict[str, Cpuset]] = {}
    for pod in pods:
        assigned[pod.uid] = {}
        for container in pod.containers:
            source = deepcopy(free) if container.kind is ContainerKind.INIT else free
            if cpus := _take(source, container.dedicated_cpus):
                assigned[pod.uid][container.name] = Cpuset(cpus, dedicated=True)
    return assigned


def _take(free: dict[int, list[int]], count: int) -> frozenset[int]:
    """From the first domain that has enough, or else from the emptiest ones. Nothing if the node has too few."""
    if not 0 < count <= sum(map(len, free.values())):
        return frozenset()
    order = sorted(free.values(), key=lambda cpus: -min(len(cpus), count))
    taken = frozenset(islice((cpu for cpus in order for cpu in cpus), count))
    for cpus in order:
        cpus[:] = [cpu for cpu in cpus if cpu not in taken]
    return taken
