"""The spec and the status of a CacheReservation, with the parts of Kubernetes' own types that they use."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, field

from cachelet.api.document import Document
from cachelet.api.schema import DATE_TIME, INT64, KEEP_UNKNOWN_FIELDS, REQUIRED, doc, one_of, rules

ALIGNED, RESTRICTED = "Aligned", "Restricted"


class Phase(StrEnum):
    PENDING = "Pending"
    AVAILABLE = "Available"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Toleration(Document, frozen=True):
    key: str = ""
    operator: Annotated[str, one_of("", "Equal", "Exists")] = ""
    value: str = ""
    effect: Annotated[str, one_of("", "NoSchedule", "PreferNoSchedule", "NoExecute")] = ""
    toleration_seconds: Annotated[int, INT64] | None = None


class NodeSelectorRequirement(Document, frozen=True):
    key: Annotated[str, REQUIRED]
    operator: Annotated[str, REQUIRED, one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")]
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Document, frozen=True):
    match_expressions: tuple[NodeSelectorRequirement, ...] = ()
    match_fields: tuple[NodeSelectorRequirement, ...] = ()


class NodeSelector(Document, frozen=True):
    node_selector_terms: Annotated[tuple[NodeSelectorTerm, ...], REQUIRED] = ()


class NodeAffinity(Document, frozen=True):
    required: NodeSelector | None = field(name="requiredDuringSchedulingIgnoredDuringExecution", default=None)


class Affinity(Document, frozen=True):
    node_affinity: Annotated[NodeAffinity, KEEP_UNKNOWN_FIELDS] = NodeAffinity()


class TemplateMetadata(Document, frozen=True):
    annotations: dict[str, str] = {}


class TemplateSpec(Document, frozen=True):
    node_name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    affinity: Annotated[Affinity, KEEP_UNKNOWN_FIELDS] = Affinity()


class PodTemplate(Document, frozen=True):
    metadata: Annotated[TemplateMetadata, KEEP_UNKNOWN_FIELDS] = TemplateMetadata()
    spec: Annotated[TemplateSpec, KEEP_UNKNOWN_FIELDS] = TemplateSpec()


class PodReference(Document, frozen=True):
    api_version: Annotated[str, one_of("v1")] = ""
    kind: Annotated[str, one_of("Pod")] = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class ControllerReference(Document, frozen=True):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class LabelSelectorRequirement(Document, frozen=True):
    key: Annotated[str, REQUIRED]
    operator: Annotated[str, REQUIRED, one_of("In", "NotIn", "Exists", "DoesNotExist")]
    values: tuple[str, ...] = ()


class LabelSelector(Document, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()


class OwnerRule(Document, frozen=True):
    """One entry of `owners`. A part or a field that is left out matches every pod."""

    object: PodReference = PodReference()
    controller: Annotated[
        ControllerReference | None,
        doc("One of the pod's own ownerReferences, such as its ReplicaSet, and its namespace."),
    ] = None
    label_selector: LabelSelector = LabelSelector()


_DURATION_RULE = {
    "rule": "type(self) == int ? self == 0 : self.matches('^(0|([0-9]{1,9}([.][0-9]+)?(h|m|s|ms))+)$')",
    "message": "must be a duration with its unit, such as 90m or 1h30m, or 0 for never",
}
TIME_PATTERN = (
    "^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$"
)


class ReservationSpec(Document, frozen=True):
    template: Annotated[
        PodTemplate,
        doc("A pod template. Only the fields named here count, and only until the reservation is placed."),
        REQUIRED,
    ] = PodTemplate()
    owners: Annotated[
        tuple[OwnerRule, ...],
        doc("The pods that may use it. One entry must match, in all of its parts."),
        REQUIRED,
        rules(minItems=1, maxItems=64),
    ] = ()
    ttl: Annotated[
        int | str,
        doc("How long it lasts from its creation, such as 90m or 1h30m. 0 is for ever."),
        Meta(extra_json_schema={"maxLength": 64, "x-kubernetes-validations": [_DURATION_RULE]}),
    ] = "24h"
    expires: Annotated[str, doc("When it ends. Replaces ttl."), DATE_TIME, rules(pattern=TIME_PATTERN)] = ""
    allocate_once: Annotated[
        bool, doc("The first owner uses it up. If false, it is free again when its owners have left.")
    ] = True
    allocate_policy: Annotated[
        str,
        doc("Aligned owners may top up from the node's free capacity. Restricted ones must fit inside."),
        one_of(ALIGNED, RESTRICTED),
    ] = ALIGNED
    unschedulable: Annotated[bool, doc("It keeps what it holds, and takes no new owner.")] = False
    replicas: Annotated[
        int | None,
        doc("How many to hold, by default 1. This object is the first, and owns a CacheReservation for each other."),
        rules(minimum=1, maximum=100),
    ] = None


class CurrentOwner(Document, frozen=True):
    namespace: Annotated[str, REQUIRED]
    name: Annotated[str, REQUIRED]
    uid: Annotated[str, REQUIRED]


class Condition(Document, frozen=True):
    type: Annotated[str, REQUIRED]
    status: Annotated[str, REQUIRED]
    reason: str = ""
    message: str = ""
    last_transition_time: Annotated[str, DATE_TIME] = ""


Amounts = Annotated[
    dict[str, Annotated[int | str, rules(minimum=0, pattern="^[0-9]{1,19}(Ki|Mi|Gi)?$")]],
    doc("Control groups, exclusive L3 ways, and the cache of one L3 domain that may be filled."),
]


class ReservationStatus(Document, frozen=True):
    phase: Annotated[str, one_of(*Phase)] = ""
    node_name: str = ""
    allocatable: Amounts = {}
    allocated: Amounts = {}
    size: Annotated[str, doc("The allocatable cache, rounded for people, such as 4.36Mi.")] = ""
    current_owners: Annotated[tuple[CurrentOwner, ...], doc("The node's agent admits these pods, and no others.")] = ()
    conditions: tuple[Condition, ...] = ()
    available_replicas: Annotated[
        int | None, doc("With spec.replicas: how many are Available. The rest of the status is that of the first.")
    ] = None
