"""Each online CPU's socket and L3 cache, from sysfs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SYSFS = Path("/sys/devices/system/cpu")
_ASSUMED_CACHE_BYTES = 128 << 20  # A guess that is too high only costs memory.


@dataclass(frozen=True)
class Cpu:
    number: int
    socket: int
    domain: int  # the id of its L3, as in `schemata` and `mon_data`
    cache_bytes: int


def read_cpus(sysfs: Path = _SYSFS) -> list[Cpu]:
    """Where the firmware describes no L3, each socket is taken to have one."""
    cpus = []
    for file in sysfs.glob("cpu[0-9]*/topology/physical_package_id"):
        folder, socket = file.parent.parent, max(0, int(file.read_text()))
        domain, size = socket, _ASSUMED_CACHE_BYTES
        for cache in folder.glob("cache/index*"):
            with suppress(OSError, ValueError):
                if int((cache / "level").read_text()) == 3:
                    size = int((cache / "size").read_text().strip().removesuffix("K")) << 10
                    domain = int((cache / "id").read_text())
        cpus.append(Cpu(int(folder.name.removeprefix("cpu")), socket, domain, size))
    return sorted(cpus, key=lambda cpu: cpu.number)
