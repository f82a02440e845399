"""Which CPUs kubelet might give the containers of a plan. Only a running node knows, so this is an assumption."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from cachelet.pod import ContainerKind, Pod
from cachelet.policy.annotations import DOMAINS
from cachelet.policy.pinning import Cpuset, pin
from cachelet.policy.workloads import Workload
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.topology import Topology, spell_ids

_MAX_LISTED = 16


def assume_pinning(
    workloads: Sequence[Workload], topology: Topology, hardware: Hardware
) -> tuple[tuple[Workload, ...], list[str]]:
    """The workloads, with the domains of those that ask to be pinned, and a warning that says what was assumed."""
    if not any(workload.request.pinned for workload in workloads):
        return tuple(workloads), []
    cpusets = _assign_cpus({workload.pod.uid: workload.pod for workload in workloads}.values(), topology)
    in_parts = {(workload.pod.uid, name) for workload in workloads for name in workload.containers}
    result, assumed = [], []
    for workload in workloads:
        if workload.request.pinned:
            uid, pod = workload.pod.uid, replace(workload.pod, started=True)
            names = workload.containers or [name for name in cpusets[uid] if (uid, name) not in in_parts]
            own = [cpusets[uid].get(name, Cpuset(frozenset())) for name in names] or [Cpuset(frozenset())]
            pinned = pin(replace(workload, pod=pod), own, topology, hardware)
            domains = pinned.request.exclusive_domains
            assumed.append(f"{pod.key} on {spell_ids(domains) if domains else 'all'}")
            result.append(pinned)
        else:
            result.append(workload)
    listed = ", ".join(assumed[:_MAX_LISTED]) + (", ..." if assumed[_MAX_LISTED:] else "")
    assumption = (
        "assumed that kubelet pins each whole-CPU container of a Guaranteed pod to the first L3 domain with room"
        if topology
        else "this hardware does not tell which CPUs share each L3 cache"
    )
    return tuple(result), [f"{DOMAINS}: {assumption}. L3 domains: {listed}"]


def _assign_cpus(pods: Iterable[Pod], topology: Topology) -> dict[str, dict[str, Cpuset]]:
    """As the static policy with `prefer-align-cpus-by-uncorecache`, on a node that reserves no CPUs.

    The result is by uid and container. Init containers are left out, as later containers reuse their CPUs.
    """
    free = {domain: sorted(cpus) for domain, cpus in topology.items()}
    assigned: dict[str, dict[str, Cpuset]] = {}
    for pod in pods:
        assigned[pod.uid] = {}
        for container in pod.containers:
            if container.kind is not ContainerKind.INIT and (cpus := _take(free, container.dedicated_cpus)):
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
