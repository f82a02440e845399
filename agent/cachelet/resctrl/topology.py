"""Which CPUs share each L3 cache, and the kernel's notation for lists of CPUs."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby

MAX_CPUS = 8192  # This is the kernel's own limit.

Topology = Mapping[int, frozenset[int]]
"""The online CPUs of each L3 domain. It is empty if that is not known."""

_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


def domains_of(cpus: frozenset[int], topology: Topology) -> frozenset[int]:
    return frozenset(domain for domain, members in topology.items() if not cpus.isdisjoint(members))


def parse_cpus(text: str) -> frozenset[int]:
    """Reads a list as the kernel prints it, such as `0-7,64-71`. Raises ValueError."""
    cpus: set[int] = set()
    for part in set(text.strip().split(",")) if text.strip() else ():
        match = _RANGE.fullmatch(part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MAX_CPUS:
            raise ValueError(f"{part[:20]!r} is no CPU and no range of CPUs")
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(cpus)


def spell_ids(ids: Iterable[int]) -> str:
    """Writes the ids of CPUs or domains as the kernel would, such as `0-2,7`."""
    runs = ([each for _, each in run] for _, run in groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def spell_topology(topology: Topology) -> str:
    """In the manner of a schemata line, such as `0=0-3;1=4-7`."""
    return ";".join(f"{domain}={spell_ids(cpus)}" for domain, cpus in topology.items())


def parse_topology(text: str) -> Topology:
    entries = (entry.partition("=") for entry in text.split(";") if entry)
    return {int(domain): parse_cpus(cpus) for domain, _, cpus in entries}
