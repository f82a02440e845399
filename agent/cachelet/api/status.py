"""The agent's status, which `cachelet status -o json` prints. Every view of a running node is rendered from it."""

from msgspec import UNSET, UnsetType

from cachelet.api.document import Document
from cachelet.api.guard import GuardStatus
from cachelet.api.node import NodeLayout, PlannedGroup
from cachelet.api.pod import PodStatus


class SourceStatus(Document, frozen=True):
    connected: bool
    detail: str  # the peer's name and version, or why there is no connection


class ConfigStatus(Document, frozen=True):
    path: str = ""
    generation: int = 0
    error: str = ""  # why the file is refused, and an older config is in force
    hash: str = ""  # the start of the SHA-256 of the file in force; empty without one
    restored: bool = False  # The file was refused at the start, and the stored copy of an older one is in force.


class RepairCounts(Document, frozen=True):
    schemata: int = 0
    tasks: int = 0
    exec: int = 0
    group: int = 0
    orphan: int = 0


class Counters(Document, frozen=True):
    missed_deadlines: int = 0
    refusals: int = 0
    writes: int = 0
    errors: int = 0
    wakeups: int = 0
    repairs: RepairCounts = RepairCounts()
    dropped_log_lines: int = 0


class RmidCounts(Document, frozen=True):
    total: int = 0
    free: int = 0


class HeldPod(Document, frozen=True):
    """A pod that was found in our groups, and that no source has reported yet."""

    group: str


class NetworkStatus(Document, frozen=True):
    enabled: bool = True
    writes: int = 0
    repairs: int = 0
    wakeups: int = 0


class KubernetesStatus(Document, frozen=True):
    node: str
    placement: str  # AtStart with NRI; Late without it, when a container runs briefly before it is confined


class PlannerState(Document, frozen=True):
    """What another process needs, besides the hardware, to plan as this agent would."""

    config: str = "{}"  # as JSON text, with the node's entry of `nodes` applied
    classes: tuple[str, ...] = ()  # the names of all its classes
    groups: tuple[PlannedGroup, ...] = ()
    confirmed: bool = False  # The config is known to be the one for this node.


class NodeStatus(NodeLayout, frozen=True, kw_only=True):
    version: str = ""
    simulated: str = ""  # the hardware profile, if resctrl is simulated inside the agent
    resctrl_root: str = ""
    cgroup_root: str = ""
    complete: bool = False  # A runtime has listed all of its pods.
    sources: dict[str, SourceStatus] = {}
    config: ConfigStatus = ConfigStatus()
    counters: Counters = Counters()
    rmids: RmidCounts = RmidCounts()
    exec_events: str = "none"
    network: NetworkStatus = NetworkStatus()
    kubernetes: KubernetesStatus | UnsetType = UNSET
    guard: GuardStatus | UnsetType = UNSET
    planner: PlannerState = PlannerState()
    problems_by_part: dict[str, tuple[str, ...]] = {}  # the lines of `problems`, by the part of the agent that has them
    held: dict[str, HeldPod] = {}  # by uid
    pods: dict[str, PodStatus] = {}  # by NAMESPACE/NAME; an older pod of the same name has @UID after that
    pending: tuple[str, ...] = ()  # the pods that a hook has yet to look at
