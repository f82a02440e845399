"""What the commands of `kubectl cachelet` print with `-o json`, where `cachelet` has no such document."""

from cachelet.api.document import Document
from cachelet.api.node import ExclusiveWayCounts, SlotCounts, SpelledSchemata
from cachelet.api.usage import PodUsage


class NodeSummary(Document, frozen=True, kw_only=True):
    name: str
    status: tuple[str, ...]  # `Ready`, or each word that calls for attention
    slots: SlotCounts = SlotCounts()
    exclusive_ways: ExclusiveWayCounts = ExclusiveWayCounts()
    waiting: int = 0  # workloads that wait for a slot or for ways
    mode: str = ""
    guard: str = ""  # its phase
    config_hash: str = ""
    version: str = ""
    simulated: str = ""
    heartbeat_time: str = ""
    problems: tuple[str, ...] = ()


class NodeList(Document, frozen=True):
    items: tuple[NodeSummary, ...]


class PlacedUsage(PodUsage, frozen=True, kw_only=True):
    namespace: str
    name: str
    node: str
    simulated: str = ""


class ClusterUsage(Document, frozen=True):
    items: tuple[PlacedUsage, ...]  # the heaviest first
    unanswered: dict[str, str] = {}  # why, by node
    problems: dict[str, tuple[str, ...]] = {}  # what keeps a node that answered from measuring


class PublishedPod(Document, frozen=True, kw_only=True):
    """What the API server alone knows of a pod. `explain` prints this when the pod's agent gives no status."""

    pod: str
    uid: str
    node: str
    annotations: dict[str, str]  # those that cachelet reads
    state: str  # empty if no agent has the pod
    reason: str = ""
    message: str = ""
    remedy: str = ""
    group: str = ""
    schemata: SpelledSchemata = {}


class PodResult(Document, frozen=True, kw_only=True):
    pod: str
    node: str
    result: str  # Throttled, NotThrottled, Lifted, Pending, Observed, Unconfirmed or Displaced
    message: str = ""  # what is in force, or why that is not known


class ThrottleResult(Document, frozen=True, kw_only=True):
    """What `throttle` and `unthrottle` did."""

    throttles: dict[str, str]  # created, configured or deleted, by name
    expires: str = ""
    dry_run: bool = False
    pods: tuple[PodResult, ...] = ()
    remaining: tuple[str, ...] = ()  # the other throttles that still select one of the pods
