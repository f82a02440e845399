"""The shape of the agent's config. This is the one place where a key is declared.

`policy/shape.py` checks a config's keys against these structs, `policy/config.py` gives the values their meaning, and
`hack/generate-schemas` makes docs/config.schema.json from them. People may leave out a key that has a default, or leave
its value empty. They may write a choice in any letter case, and a list of one plain value without its brackets.
"""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, field

from cachelet.api.document import Document
from cachelet.api.schema import doc, form, rules

DOMAIN_PATTERN = "^(all|[0-9]{1,10})$"
NAMESPACE_PATTERN = r"^([a-z0-9*?-]|\[!?[a-z0-9-]+\]){1,253}$"
MAX_CLASS_NAME_BYTES = 200  # A class's name is part of a folder's, which has at most 255 bytes.

Domain = Annotated[str, Meta(pattern=DOMAIN_PATTERN)]
CacheAmount = Annotated[str, form("cache")]
CacheByDomain = CacheAmount | dict[Domain, CacheAmount] | None
BandwidthAmount = Annotated[str, form("bandwidth")]
BandwidthByDomain = BandwidthAmount | dict[Domain, BandwidthAmount] | None
BitRate = Annotated[str, form("bitRate")]
ClassName = Annotated[str, form("className")]
ClassReference = Annotated[str, form("classReference")]
NamespacePattern = Annotated[str, form("namespacePattern")]
LabelValue = Annotated[str, form("labelValue")]


class Mode(StrEnum):
    ENFORCE = "Enforce"
    OBSERVE = "Observe"


class Monitoring(StrEnum):
    ALL = "all"
    MANAGED = "managed"
    NONE = "none"


class OnFailure(StrEnum):
    IGNORE = "Ignore"
    FAIL = "Fail"


class Sizes(StrEnum):
    FROM_LOWEST_WAY = "FromLowestWay"
    WITHIN_CLASS = "WithinClass"


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"


class Resources(Document, frozen=True):
    cache: Annotated[CacheByDomain, doc("The L3 cache. Under CDP it sets both code and data.")] = None
    code: Annotated[CacheByDomain, doc("The L3 ways for code. Needs the mount option cdp.")] = None
    data: Annotated[CacheByDomain, doc("The L3 ways for data. Needs the mount option cdp.")] = None
    l2: Annotated[CacheByDomain, doc("The L2 cache. Under CDP it sets both code and data.")] = None
    l2_code: Annotated[CacheByDomain, doc("The L2 ways for code. Needs the mount option cdpl2.")] = None
    l2_data: Annotated[CacheByDomain, doc("The L2 ways for data. Needs the mount option cdpl2.")] = None
    bandwidth: Annotated[BandwidthByDomain, doc("A limit on memory bandwidth.")] = None


class NetworkLimits(Document, frozen=True):
    ingress: Annotated[BitRate | None, doc("What a pod receives.")] = None
    egress: Annotated[BitRate | None, doc("What a pod sends.")] = None


class Allocation(Resources, frozen=True):
    network: Annotated[
        NetworkLimits | None, doc("Limits on each pod's network bandwidth. Not for the default group.")
    ] = None


class QosClasses(Document, frozen=True, rename="upper"):
    lsr: Annotated[ClassReference | None, doc("Pods labelled LSR or LSE, and Guaranteed pods without the label.")] = (
        None
    )
    ls: Annotated[ClassReference | None, doc("Pods labelled LS, and Burstable pods without the label.")] = None
    be: Annotated[ClassReference | None, doc("Pods labelled BE, and BestEffort pods without the label.")] = None


class Exclusive(Document, frozen=True):
    max: Annotated[str, form("size"), doc("The most of each L3 domain that may be exclusive at once.")]


class NamespaceEntry(Document, frozen=True):
    match: Annotated[
        tuple[NamespacePattern, ...], doc("Namespaces, or patterns with *, ? and [a-z]."), rules(minItems=1)
    ]
    classes: Annotated[
        tuple[ClassReference, ...] | None, doc("The classes that its pods may use. Every class, if absent.")
    ] = None
    ceiling: Annotated[
        Allocation | None, doc("The most that any of its pods gets, also one that asks for nothing.")
    ] = None
    exclusive: Annotated[bool, doc("Whether its pods may have exclusive ways.")] = False


class GuardedClass(Document, frozen=True):
    class_name: Annotated[ClassReference, doc("The class.")] = field(name="class")
    floor: Annotated[BandwidthAmount | None, doc("It is never throttled below this. The least, if absent.")] = None


class Guard(Document, frozen=True):
    capacity: Annotated[str, form("rate"), doc("The memory bandwidth of one socket, as cachelet verify measures it.")]
    throttle: Annotated[
        tuple[GuardedClass, ...], doc("Throttled first to last, and released last to first."), rules(minItems=1)
    ]
    high: Annotated[Annotated[str, form("percent")] | None, doc("Throttle above this. 80% by default.")] = None
    low: Annotated[Annotated[str, form("percent")] | None, doc("Release below this. 70% by default.")] = None
    protect: Annotated[tuple[ClassReference, ...], doc("Act only on sockets where these classes run.")] = ()
    mode: Annotated[Mode, doc("Observe only reports what the guard would do.")] = Mode.ENFORCE


class HookSwitches(Document, frozen=True):
    """Each hook that can be switched off has a field here, with the hook's name."""

    network: Annotated[bool, doc("Whether network limits are applied. Switching it off removes those in force.")] = True


class Settings(Document, frozen=True):
    """The keys that an entry of `nodes` can replace. The lengths are limited because each entry slows a reload."""

    mode: Annotated[
        Mode, doc("Observe sets no limit and refuses nothing, but measures each pod and says what it would get.")
    ] = Mode.ENFORCE
    classes: Annotated[
        dict[ClassName, Allocation],
        doc(
            "Named allocations. Each has a control group at all times, unless it has only network. "
            "A pod names one in cachelet.io/class, or gets one from qos."
        ),
        Meta(max_length=1024),
    ] = {}
    qos: Annotated[QosClasses | None, doc("The class of a pod that names none, by its Koordinator QoS class.")] = None
    default: Annotated[
        Resources | None,
        doc(
            "The default group, which holds the host's processes and the pods that get nothing else. "
            "Resources that it does not name are left alone."
        ),
    ] = None
    exclusive: Annotated[Exclusive | None, doc("Lets pods have L3 ways to themselves. Off unless given.")] = None
    sizes: Annotated[
        Sizes,
        doc(
            "Where a size in cachelet.io/cache lies. FromLowestWay counts from the cache's lowest shared way. "
            "WithinClass counts from the lowest way that the pod would otherwise have, and stays inside its class."
        ),
    ] = Sizes.FROM_LOWEST_WAY
    bandwidth_capacity: Annotated[
        Annotated[str, form("rate")] | None,
        doc(
            "The memory bandwidth of one domain, which converts between percentages and rates. "
            "On AMD it defaults to 20GB/s."
        ),
    ] = None
    namespaces: Annotated[
        tuple[NamespaceEntry, ...],
        doc(
            "What the pods of a namespace may have. "
            "The first match wins, and a namespace that matches none is unrestricted."
        ),
        Meta(max_length=1024),
    ] = ()
    monitoring: Annotated[
        Monitoring, doc("Which pods get a monitoring group: all, those that have an allocation (managed), or none.")
    ] = Monitoring.ALL
    on_failure: Annotated[
        OnFailure,
        doc(
            "Fail refuses the first container of a pod whose own annotation is Rejected or Degraded. "
            "Ignore lets every pod start."
        ),
    ] = OnFailure.IGNORE
    goresctrl_annotations: Annotated[
        bool, doc("Whether rdt.resources.beta.kubernetes.io/pod and /container.NAME are read as the names of classes.")
    ] = False
    guard: Annotated[Guard | None, doc("Throttles some classes while a socket's memory is contended.")] = None
    hooks: Annotated[HookSwitches | None, doc("Switches for the optional hooks.")] = None


class MatchExpression(Document, frozen=True):
    key: Annotated[str, doc("A label's name.")]
    operator: Annotated[Operator, doc("How the label is tested.")]
    values: Annotated[tuple[LabelValue, ...], doc("At least one for In and NotIn, and none otherwise.")] = ()


_VALUES_FIT_THE_OPERATOR = Meta(
    extra_json_schema={
        "if": {"properties": {"operator": {"pattern": "[Ii][Nn]$"}}},
        "then": {"required": ["values"], "properties": {"values": {"not": {"enum": [[], None]}}}},
        "else": {"properties": {"values": {"enum": [[], None]}}},
    }
)


class LabelSelector(Document, frozen=True):
    match_labels: Annotated[dict[str, LabelValue], doc("Labels that the node must have, with these values.")] = {}
    match_expressions: Annotated[
        tuple[Annotated[MatchExpression, _VALUES_FIT_THE_OPERATOR], ...], doc("Conditions that must all hold.")
    ] = ()


class NodeEntry(Settings, frozen=True, kw_only=True):
    selector: Annotated[LabelSelector, doc("A Kubernetes label selector for nodes. {} matches every node.")]


class AgentConfig(Settings, frozen=True):
    api_version: Annotated[Literal["cachelet.io/v1alpha1"] | None, doc("The version of this format.")] = None
    kind: Annotated[Literal["AgentConfig"] | None, doc("The kind of this document.")] = None
    nodes: Annotated[
        tuple[NodeEntry, ...],
        doc("Overrides for some nodes. The first entry that matches replaces whole top-level keys."),
        Meta(max_length=256),
    ] = ()
