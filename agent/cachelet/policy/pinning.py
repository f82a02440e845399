"""Which L3 domains a workload with `cachelet.io/domains: pinned` needs its exclusive ways on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from cachelet.outcome import Note, Reason, State
from cachelet.policy.annotations import DOMAINS
from cachelet.policy.workloads import Workload
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.topology import Topology, domains_of


@dataclass(frozen=True)
class Cpuset:
    """Where one container may run."""

    cpus: frozenset[int]  # Empty means anywhere.
    dedicated: bool = False  # It has just as many CPUs as it requested, as when kubelet pins it.
    ended: bool = False  # Its container has ended, and nothing tells whether it will run again.


class _Evidence(IntEnum):
    """How sure it is that a container is pinned. Only a workload's surest containers decide its domains.

    The static CPU policy gives every unpinned container the CPUs that no pinned one has. That cpuset may miss some
    domains too, and a sidecar that has it must not widen the reservation.
    """

    NONE = 0
    MISSES_DOMAINS = 1
    DEDICATED = 2


def everywhere(reason: Reason, cause: str) -> Note:
    return Note(reason, f"{DOMAINS}: {cause}, so it needs its exclusive ways on every L3 domain", State.APPLIED)


_NO_TOPOLOGY = everywhere(Reason.NO_TOPOLOGY, "this node does not tell which CPUs share each L3 cache")
_NOT_PINNED = everywhere(Reason.NOT_PINNED, "none of its containers is pinned to the CPUs of only some domains")


ContainerCpusets = Sequence[Cpuset | None]
"""Those of some containers, with None for one that is yet to run."""


def pin_all(
    asking: Sequence[tuple[Workload, ContainerCpusets]], topology: Topology, hardware: Hardware
) -> dict[str, Workload]:
    """The workloads that ask to be pinned, by id, each with the domains that its cpusets or its pod's give it."""
    by_pod: dict[str, list[Cpuset | None]] = defaultdict(list)
    for workload, cpusets in asking:
        by_pod[workload.pod.uid] += cpusets
    pinned = {}
    for workload, own in asking:
        of_pod = by_pod[workload.pod.uid]
        if _follows_pod(own, of_pod, topology):
            # Until the other containers run, it is no better known where this one belongs than before its start.
            pod = replace(workload.pod, started=False) if None in of_pod else workload.pod
            pinned[workload.id] = _pin(replace(workload, pod=pod), of_pod, topology, hardware)
        else:
            pinned[workload.id] = _pin(workload, own, topology, hardware)
    return pinned


def _follows_pod(own: ContainerCpusets, of_pod: ContainerCpusets, topology: Topology) -> bool:
    """A running workload that is less surely pinned than another of its pod adds no domain to that one's."""
    if not own or None in own:
        return False
    mine, best = (max(_evidence(each, topology) for each in cpusets if each) for cpusets in (own, of_pod))
    return mine is _Evidence.NONE or mine < best


def _pin(workload: Workload, cpusets: ContainerCpusets, topology: Topology, hardware: Hardware) -> Workload:
    """While the cpusets do not tell where it runs, its request has an empty set of domains."""
    request = workload.request
    if topology.keys() != set(hardware.level("L3")[0].domains):
        request = replace(request, notes=(*request.notes, _NO_TOPOLOGY))
    elif pinned := _pinned_cpus([each for each in cpusets if each], topology):
        request = replace(request, exclusive_domains=domains_of(pinned, topology))
    elif not cpusets or None in cpusets:
        request = replace(request, exclusive_domains=frozenset())
    else:
        request = replace(request, notes=(*request.notes, _NOT_PINNED))
    return replace(workload, request=request)


def _pinned_cpus(cpusets: Sequence[Cpuset], topology: Topology) -> frozenset[int]:
    """A container that has ended counts only if no running one is as surely pinned, as it may have been an init."""
    ranks = {each: (evidence, not each.ended) for each in cpusets if (evidence := _evidence(each, topology))}
    best = max(ranks.values(), default=None)
    return frozenset(cpu for each, rank in ranks.items() if rank == best for cpu in each.cpus)


def _evidence(cpuset: Cpuset, topology: Topology) -> _Evidence:
    if not (domains := domains_of(cpuset.cpus, topology)):
        return _Evidence.NONE
    if cpuset.dedicated:
        return _Evidence.DEDICATED
    return _Evidence.MISSES_DOMAINS if len(domains) < len(topology) else _Evidence.NONE
