"""Following the cpusets of pods that ask for `cachelet.io/domains: pinned`.

They are read from the containers' cgroups, and again on a timer: when another NRI plugin moves a container, the runtime
sends no event. The timer runs only while there is such a pod.
"""

import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cachelet.control.cgroups import Cgroups
from cachelet.files import read_text
from cachelet.pod import Pod
from cachelet.policy import pinning
from cachelet.policy.pinning import Cpuset
from cachelet.policy.workloads import Workload
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.topology import Topology, parse_cpus
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

INTERVAL = 1.0
_SHARES_PER_CPU, _MAX_SHARES = 1024, 262144


@dataclass
class _Followed:
    pod: Pod
    folder: str | None = None
    # By container. One that is between two runs keeps its last cpuset, so that it comes back to its ways.
    cpusets: dict[str, Cpuset] = field(default_factory=dict)
    stale: bool = True


class Cpusets:
    def __init__(self, loop: EventLoop, fs: Resctrl, cgroups: Cgroups, on_change: Callable[[], object]) -> None:
        self._loop, self._fs, self._cgroups, self._on_change = loop, fs, cgroups, on_change
        self._followed: dict[str, _Followed] = {}
        self._topology: Topology = {}

    def pod_reported(self, uid: str) -> None:
        """A container that starts must find its ways ready, so it cannot wait for the timer."""
        if uid in self._followed:
            self._followed[uid].stale = True
            self._on_change()

    def pin(self, workloads: Sequence[Workload], pods: Mapping[str, Pod], hardware: Hardware) -> tuple[Workload, ...]:
        """The workloads, with the domains of those that ask to be pinned. Their pods are followed from now on."""
        uids = {workload.pod.uid for workload in workloads if workload.request.pinned}
        if not uids:
            self._followed = {}
            self._loop.cancel("cpusets")
            return tuple(workloads)
        if not self._followed:
            self._topology = self._fs.topology()
            self._loop.later("cpusets", INTERVAL, self._poll)
        self._followed = {uid: self._followed.get(uid) or _Followed(pods[uid]) for uid in uids}
        for uid, followed in self._followed.items():
            followed.pod = pods[uid]
            if followed.stale:
                self._read(followed)
        named = {(workload.pod.uid, name) for workload in workloads for name in workload.containers}
        asking = [self._with_cpusets(each, named) for each in workloads if each.request.pinned]
        pinned = pinning.pin_all(asking, self._topology, hardware)
        return tuple(pinned.get(each.id, each) for each in workloads)

    def _with_cpusets(
        self, workload: Workload, named: set[tuple[str, str]]
    ) -> tuple[Workload, pinning.ContainerCpusets]:
        followed, uid = self._followed[workload.pod.uid], workload.pod.uid

        def is_own(name: str) -> bool:
            return name in workload.containers if workload.containers else (uid, name) not in named

        expected = {each.name for each in followed.pod.containers if each.kind and not each.finished}
        cpusets = [followed.cpusets.get(name) for name in expected | followed.cpusets.keys() if is_own(name)]
        # A container of another workload may start long before this one's first, as a sidecar does.
        only_others_run = bool(followed.cpusets) and not any(cpusets)
        pod = replace(followed.pod, started=False) if only_others_run else followed.pod
        return replace(workload, pod=pod), cpusets

    def _poll(self) -> None:
        self._loop.later("cpusets", INTERVAL, self._poll)
        before = self._topology
        self._topology = self._fs.topology() or before  # A CPU that goes offline meanwhile spoils one reading.
        changed = [self._read(followed) for followed in self._followed.values()]
        if any(changed) or self._topology != before:
            self._on_change()

    def _read(self, followed: _Followed) -> bool:
        """Returns whether anything has changed."""
        pod, before = followed.pod, followed.cpusets
        followed.stale = False
        try:
            if not followed.folder or not os.path.isdir(followed.folder):
                followed.folder = self._cgroups.find(pod.uid, pod.cgroup_parent)
            folders = self._container_folders(pod, followed.folder) if followed.folder else {}
            found = {name: read_cpuset(self._cgroups.root, folder) for name, folder in folders.items()}
        except (OSError, ValueError) as error:
            log.debug("cannot read the cpusets of %s, so the last ones hold: %s", pod.key, error)
            return False
        may_return = (each for each in pod.containers if each.name in before and not each.finished)
        kept = {each.name: replace(before[each.name], ended=each.kind is None) for each in may_return}
        followed.cpusets = kept | {name: cpuset for name, cpuset in found.items() if cpuset}
        return followed.cpusets != before

    def _container_folders(self, pod: Pod, folder: str) -> dict[str, str]:
        if pod.containers:
            found = {each.name: self._cgroups.find_container(folder, each) for each in pod.containers}
            return {name: path for name, path in found.items() if path}
        # The source names no containers. The sandbox is then among the folders, and is never pinned.
        return (self._cgroups.children(folder) or {"": folder}) if pod.started else {}


def read_cpuset(root: str, folder: str) -> Cpuset | None:
    """The cpuset of a container's cgroup, or None if that is gone. Raises OSError and ValueError."""
    _, _, below_hierarchy = os.path.relpath(folder, root).partition("/")
    unified, legacy = f"{folder}/cpuset.cpus.effective", f"{root}/cpuset/{below_hierarchy}/cpuset.effective_cpus"
    cpus = parse_cpus(_read_optional(unified) or _read_optional(legacy))
    if not cpus:  # It is being made or removed, or no cpuset controller reaches it.
        return Cpuset(cpus) if os.path.isdir(folder) else None
    shares = min(len(cpus) * _SHARES_PER_CPU, _MAX_SHARES)
    if weight := _read_optional(f"{folder}/cpu.weight"):
        return Cpuset(cpus, dedicated=int(weight) in _weights(shares))
    return Cpuset(cpus, dedicated=_read_optional(f"{folder}/cpu.shares") == str(shares))


def _weights(shares: int) -> tuple[int, int]:
    """What runtimes make of CPU shares under cgroup v2. The second formula is that of runc 1.3.2 and crun 1.23."""
    bits = math.log2(shares)
    return 1 + (shares - 2) * 9999 // (_MAX_SHARES - 2), math.ceil(10 ** ((bits * bits + 125 * bits) / 612 - 7 / 34))


def _read_optional(path: str) -> str:
    try:
        return read_text(path).strip()
    except FileNotFoundError:
        return ""
