"""What a pod asked for and what it has, as `plan`, `status` and `explain` give it."""

from typing import NamedTuple

from msgspec import UNSET, UnsetType, field

from cachelet.api.document import Document
from cachelet.api.node import Limits


class PodNote(Document, frozen=True):
    reason: str
    message: str
    state: str = ""  # the state that this note alone would give the pod


class AskedSetting(Document, frozen=True):
    """One setting that bears on a pod."""

    key: str
    domain: int | None
    value: str
    origin: str = field(name="from")  # the annotation or config key that it was read from
    decides: dict[str, tuple[int, ...]] = {}  # the domains of each schemata line that take their value from it


class GrantedValue(Document, frozen=True):
    """One value of a pod's group, beside the setting that bears on it."""

    resource: str  # a schemata line, or the key of a setting that the node cannot use
    domains: tuple[int, ...]
    asked: str = ""
    origin: str = field(name="from", default="")
    rounding: str = ""  # empty if the amount needed none
    granted: str = ""  # as the kernel spells it; empty if the node cannot use the setting


class PodNetwork(Document, frozen=True):
    ingress: int  # bits a second; 0 is no limit
    egress: int
    links: tuple[str, ...] = ()
    ifb: str = ""


class PodThrottle(Document, frozen=True):
    """A CacheThrottle that binds a pod. The pod's notes say whether it is in force."""

    name: str
    ceiling: tuple[str, ...]
    expires: str = ""
    set_by: str = ""


class PodMonitoring(Document, frozen=True):
    group: str = ""  # the path of its monitoring group
    message: str = ""  # why the pod is not measured, which can be so although it has a group
    wanted: bool = False  # The config wants the pod measured.
    generation: int = 0  # It changes when the group is made again, and the counters with it.

    @property
    def monitored(self) -> bool:
        return bool(self.group) and not self.message


class PodThreads(Document, frozen=True):
    placed: int = 0
    total: int = 0


class ContainerStatus(Document, frozen=True, kw_only=True):
    """A container that is not in its pod's groups, as it asks for something else. The fields are as for a pod."""

    workload: str = ""  # Containers with the same value are in the same groups, and their threads are counted together.
    state: str = ""
    reason: str = ""
    message: str = ""
    notes: tuple[PodNote, ...] = ()
    granted: str = ""
    granted_in_words: str = ""
    group: str = ""
    class_name: str = field(name="class", default="")
    exclusive_ways: int = 0
    asked: tuple[AskedSetting, ...] = ()
    values: tuple[GrantedValue, ...] = ()
    # A plan leaves out the rest.
    monitoring: PodMonitoring | UnsetType = UNSET
    threads: PodThreads | UnsetType = UNSET
    limits: Limits | UnsetType = UNSET


class Part(NamedTuple):
    """The containers of a pod that are in the same groups, and what they have."""

    containers: tuple[str, ...]
    status: ContainerStatus


class MeasuredWorkload(NamedTuple):
    """What the monitor needs to know of a pod's own workload, or of one of its parts."""

    id: str
    containers: tuple[str, ...]  # empty for the pod's own
    group: str
    class_name: str
    monitoring: PodMonitoring
    limits: Limits


class PlannedPod(Document, frozen=True, kw_only=True):
    """The part of a pod that `plan` and `status` both describe."""

    uid: str = ""
    state: str = ""
    reason: str = ""
    message: str = ""
    notes: tuple[PodNote, ...] = ()  # the most severe first
    granted: str = ""  # in a few words, such as `L3=f MB=30`
    granted_in_words: str = ""  # its cache and bandwidth, for a person; empty if it asks for neither
    group: str = ""  # In a status, this is where the threads really are, which may be another tool's group.
    class_name: str = field(name="class", default="")
    ceiling: tuple[str, ...] = ()
    throttles: tuple[PodThrottle, ...] = ()  # the newest first
    exclusive_ways: int = 0
    asked: tuple[AskedSetting, ...] = ()
    values: tuple[GrantedValue, ...] = ()
    network: PodNetwork | UnsetType = UNSET
    containers: dict[str, ContainerStatus] = {}  # by name. The outcome above covers these too, and the rest does not.
    would: "Would | UnsetType" = UNSET  # set for an Observed pod

    @property
    def parts(self) -> list[Part]:
        names: dict[str, list[str]] = {}
        for name, container in self.containers.items():
            names.setdefault(container.workload, []).append(name)
        return [Part(tuple(alike), self.containers[alike[0]]) for alike in names.values()]

    @property
    def groups(self) -> set[str]:
        """Every control group that some of the pod is in."""
        return {self.group, *(container.group for container in self.containers.values())}


class Would(PlannedPod, frozen=True, kw_only=True):
    """What an Observed pod would have under Enforce."""

    limits: Limits = Limits()


class PodStatus(PlannedPod, frozen=True, kw_only=True):
    namespace: str = ""
    name: str = ""
    in_force: bool = False  # It holds an Applied allocation, and nothing of it runs outside that.
    up_to_date: bool = True  # Every hook has dealt with the pod as its sources have it now.
    overdue: bool = False  # A container was let go at the deadline, and a hook has yet to get to it.
    monitoring: PodMonitoring = PodMonitoring()
    threads: PodThreads = PodThreads()
    cgroup: str = ""
    limits: Limits = Limits()
    limit_holding: bool | UnsetType = UNSET  # set once a bandwidth limit in bytes has been compared with the traffic
    problems: tuple[str, ...] = ()  # those of the node's problems that are about this pod

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def workloads(self) -> list[MeasuredWorkload]:
        """The pod's own comes first."""
        found = [MeasuredWorkload(self.uid, (), self.group, self.class_name, self.monitoring, self.limits)]
        for names, part in self.parts:
            monitoring, limits = part.monitoring or PodMonitoring(), part.limits or Limits()
            found.append(MeasuredWorkload(part.workload, names, part.group, part.class_name, monitoring, limits))
        return found

    @property
    def unmonitored(self) -> str:
        """Why the pod is not measured as a whole. Empty if it is."""
        causes = (f"container {name}: {cause}" for name, each in self.containers.items() if (cause := _cause(each)))
        return self.monitoring.message or next(causes, "")


def _cause(container: ContainerStatus) -> str:
    return container.monitoring.message if container.monitoring else ""
