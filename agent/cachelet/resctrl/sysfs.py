"""Reads the topology. resctrl names the L3 caches by their ids, and only sysfs says which CPUs share each."""

import os

from cachelet.files import read_text
from cachelet.resctrl.topology import Topology, parse_cpus

SYSFS_CPUS = "/sys/devices/system/cpu"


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
