"""Which L3 domains a workload with `cachelet.io/domains: pinned` needs its exclusive ways on."""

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


def pin(workload: Workload, cpusets: Sequence[Cpuset | None], topology: Topology, hardware: Hardware) -> Workload:
    """`cpusets` are those of its containers, with None for one that is yet to run.

    While they do not tell where it runs, its request has an empty set of domains.
    """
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
