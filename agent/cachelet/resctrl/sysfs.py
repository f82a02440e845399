"""Reads the topology. resctrl names the L3 caches by their ids, and only sysfs says which CPUs share each."""

import os
from contextlib import suppress
from dataclasses import dataclass

from cachelet.files import read_text
from cachelet.resctrl.topology import Topology, parse_cpus

SYSFS_CPUS = "/sys/devices/system/cpu"
_ASSUMED_CACHE_BYTES = 128 << 20  # A guess that is too high only costs `verify` memory.


@dataclass(frozen=True)
class Cpu:
    number: int
    socket: int
    domain: int  # the id of its L3, as in `schemata` and `mon_data`
    cache_bytes: int


def read_cpus(root: str = SYSFS_CPUS) -> list[Cpu]:
    """The online CPUs, or none if they cannot be read. Where no L3 is described, each socket is taken to have one."""
    domains = {cpu: domain for domain, cpus in read_topology(root).items() for cpu in cpus}
    cpus = []
    try:
        for number in sorted(parse_cpus(read_text(f"{root}/online"))):
            socket, size = _socket_of(root, number), _ASSUMED_CACHE_BYTES
            with suppress(OSError, ValueError):
                size = int(read_text(_l3_folder(f"{root}/cpu{number}/cache") + "/size").strip().removesuffix("K")) << 10
            cpus.append(Cpu(number, socket, domains.get(number, socket), size))
    except (OSError, ValueError):
        return []
    return cpus


def read_sockets(root: str = SYSFS_CPUS) -> dict[int, int]:
    """The socket of each L3 domain. It is empty if that is not known."""
    try:
        return {domain: _socket_of(root, min(cpus)) for domain, cpus in read_topology(root).items()}
    except (OSError, ValueError):
        return {}


def _socket_of(root: str, cpu: int) -> int:
    return max(0, int(read_text(f"{root}/cpu{cpu}/topology/physical_package_id")))


def read_topology(root: str = SYSFS_CPUS) -> Topology:
    """Some virtual machines give their caches no id, and then the result is empty."""
    domains: dict[int, frozenset[int]] = {}
    try:
        remaining = set(parse_cpus(read_text(f"{root}/online")))
        while remaining:
            cpu = remaining.pop()
            cache = _l3_folder(f"{root}/cpu{cpu}/cache")
            domain, cpus = int(read_text(f"{cache}/id")), parse_cpus(read_text(f"{cache}/shared_cpu_list"))
            domains[domain] = domains.get(domain, frozenset()) | cpus
            remaining -= cpus
    except (OSError, ValueError):
        return {}
    return dict(sorted(domains.items()))


def _l3_folder(caches: str) -> str:
    for name in sorted(os.listdir(caches), reverse=True):
        if name.startswith("index") and read_text(f"{caches}/{name}/level").strip() == "3":
            return f"{caches}/{name}"
    raise FileNotFoundError(caches)
