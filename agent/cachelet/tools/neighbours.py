"""Finding the pods that compete with one pod. It does no I/O, and runs on any operating system."""

from collections.abc import Iterable, Mapping

from msgspec import UNSET

from cachelet.api.neighbours import Neighbour, Neighbours
from cachelet.api.node import GroupStatus
from cachelet.api.usage import Figure, GroupUsage, PodUsage, Usage

# Old cache lines and brief migrations leave a trace of a pod on domains where it does not run.
_MIN_SHARE = 0.05

Ways = Mapping[int, int]
"""A mask for each L3 domain."""


def find_neighbours(usage: Usage, key: str) -> Neighbours:
    """`key` is one of `usage.pods`. Traffic ranks first, as each miss both loads the memory and evicts a line."""
    pod = usage.pods[key]
    domains = _busy_domains(pod) or _all_domains(usage)
    sockets = {usage.sockets[domain] for domain in domains if domain in usage.sockets}
    memory_domains = domains | {domain for domain, socket in usage.sockets.items() if socket in sockets}
    all_ways = l3_ways(usage.groups, (each.group for each in pod.parts or [pod]))
    ways = {domain: mask for domain, mask in all_ways.items() if domain in domains}
    others = (_neighbour(usage, name, ways, memory_domains) for name in sorted(usage.pods) if name != key)
    return Neighbours(
        pod=key,
        simulated=usage.simulated,
        domains=tuple(sorted(domains)),
        memory_domains=tuple(sorted(memory_domains)),
        neighbours=tuple(sorted(filter(_competes, others), key=_rank)),
    )


def l3_ways(groups: Mapping[str, GroupStatus | GroupUsage], names: Iterable[str]) -> Ways:
    """The ways that any of the named groups may fill. Under CDP, code and data fill the same cache."""
    ways: dict[int, int] = {}
    for name in groups.keys() & set(names):
        for resource, line in groups[name].schemata.items():
            for domain, mask in line.items() if resource.startswith("L3") else ():
                ways[domain] = ways.get(domain, 0) | int(mask, 16)
    return ways


def shared_ways(ours: Ways, theirs: Ways) -> dict[int, str]:
    """Leaves out the domains on which they have no way in common."""
    return {domain: f"{both:x}" for domain in sorted(ours) if (both := ours[domain] & theirs.get(domain, 0))}


def _all_domains(usage: Usage) -> set[int]:
    caches = (cache for name, cache in usage.hardware.caches.items() if name.startswith("L3"))
    measured = (domain for pod in usage.pods.values() for domain in pod.domains)
    return {*measured, *(domain for cache in caches for domain in cache.domains)}


def _busy_domains(pod: PodUsage) -> set[int]:
    traffic = {domain: each.bytes_per_second or 0 for domain, each in pod.domains.items()}
    occupancy = {domain: each.occupancy_bytes or 0 for domain, each in pod.domains.items()}
    return {
        domain
        for figures in (traffic, occupancy)
        for domain, figure in figures.items()
        if figure > _MIN_SHARE * sum(figures.values())
    }


def _neighbour(usage: Usage, name: str, ways: Ways, memory_domains: set[int]) -> Neighbour:
    pod = usage.pods[name]
    parts, incomplete = pod.parts or [pod], pod.incomplete or ()
    occupancy = (
        part.domains[domain].occupancy_bytes
        for part in parts
        for domain in shared_ways(ways, l3_ways(usage.groups, [part.group])).keys() & part.domains.keys()
    )
    return Neighbour(
        pod=name,
        state=pod.state,
        class_name=pod.class_name,
        shared_ways=shared_ways(ways, l3_ways(usage.groups, (part.group for part in parts))),
        occupancy_bytes=_sum(occupancy, "occupancyBytes" in incomplete),
        bytes_per_second=_sum(_traffic(pod, memory_domains), "bytesPerSecond" in incomplete),
        unmonitored=pod.unmonitored,
    )


def _traffic(pod: PodUsage, domains: set[int]) -> list[Figure]:
    """A domain where a pod has never run may have no traffic counter for it, and holds none of its lines."""
    figures = (each for domain, each in pod.domains.items() if domain in domains)
    has_counter = pod.bytes_per_second is not UNSET
    return [
        0 if has_counter and each.bytes_per_second is UNSET and each.occupancy_bytes == 0 else each.bytes_per_second
        for each in figures
    ]


def _sum(figures: Iterable[Figure], incomplete: bool) -> Figure:
    """A 0 would clear a pod of suspicion, so it takes all of its counters."""
    known = [figure for figure in figures if figure is not UNSET]
    return sum(known) if known and (any(known) or not incomplete) else UNSET


def _competes(other: Neighbour) -> bool:
    """Only a measurement can rule a pod out."""
    return other.bytes_per_second != 0 or (bool(other.shared_ways) and other.occupancy_bytes != 0)


def _rank(other: Neighbour) -> list[int]:
    return [1 if figure is UNSET else -figure for figure in (other.bytes_per_second, other.occupancy_bytes)]
