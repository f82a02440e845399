"""The requests and replies of a kube-scheduler extender, named as in k8s.io/kube-scheduler/extender/v1.

Of a Pod or a Node, only the fields that the extender relies on are declared. Go writes an empty list or map as null.
"""

from typing import Any

from msgspec import Struct, field

from cachelet.api.document import Document


def _check_names(**names: str) -> None:
    """A name goes into paths of the API server and into the log."""
    for key, name in names.items():
        if not 0 < len(name) <= 253 or not name.isprintable() or name in (".", ".."):
            raise ValueError(f"{key}: expected a name")


class _Named(Document, frozen=True):
    name: str

    def __post_init__(self) -> None:
        _check_names(name=self.name)


class _PodMetadata(_Named, frozen=True):
    namespace: str
    uid: str
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        _check_names(name=self.name, namespace=self.namespace, uid=self.uid)


class _ClaimSource(Document, frozen=True):
    claim_name: str


class _Volume(_Named, frozen=True):
    persistent_volume_claim: _ClaimSource | None = None


class _PodSpec(Document, frozen=True):
    priority: int | None = None
    volumes: list[_Volume] | None = None


class _PodStatus(Document, frozen=True):
    qos_class: str | None = None


class _Pod(Document, frozen=True):
    metadata: _PodMetadata
    spec: _PodSpec | None = None
    status: _PodStatus | None = None


class _Node(Document, frozen=True):
    metadata: _Named


class _NodeList(Document, frozen=True):
    items: list[_Node] | None = None


class Message(Struct, frozen=True, rename="pascal"):
    """Go's types for these have no JSON tags, so the keys begin with a capital."""


class ExtenderArgs(Message, frozen=True):
    """The request of `filter` and of `prioritize`. `nodes` comes from a scheduler without `nodeCacheCapable`."""

    pod: _Pod
    node_names: list[str] | None = None
    nodes: _NodeList | None = None


class ExtenderFilterResult(Message, frozen=True):
    nodes: dict[str, Any] | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}
    error: str = ""


class HostPriority(Message, frozen=True, gc=False):
    host: str
    score: int


class ExtenderBindingArgs(Message, frozen=True):
    pod_name: str
    pod_namespace: str
    node: str
    pod_uid: str = field(name="PodUID")

    def __post_init__(self) -> None:
        _check_names(PodName=self.pod_name, PodNamespace=self.pod_namespace, PodUID=self.pod_uid, Node=self.node)


class ErrorResult(Message, frozen=True):
    """The reply of `bind`, and of a `filter` that failed."""

    error: str = ""


class MetaPod(Message, frozen=True):
    uid: str = field(name="UID")


class MetaVictims(Message, frozen=True):
    pods: list[MetaPod] | None = None
    num_pdb_violations: int | None = field(name="NumPDBViolations", default=0)


class _Uid(Document, frozen=True):
    uid: str


class _Victim(Document, frozen=True):
    metadata: _Uid


class _Victims(Message, frozen=True):
    pods: list[_Victim] | None = None
    num_pdb_violations: int | None = field(name="NumPDBViolations", default=0)


class ExtenderPreemptionArgs(Message, frozen=True):
    """`node_name_to_victims` comes from a scheduler without `nodeCacheCapable`."""

    pod: _Pod
    node_name_to_meta_victims: dict[str, MetaVictims] | None = None
    node_name_to_victims: dict[str, _Victims] | None = None


class ExtenderPreemptionResult(Message, frozen=True):
    node_name_to_meta_victims: dict[str, MetaVictims]
