"""A CacheThrottle: a temporary ceiling that an operator puts on some pods."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from cachelet.api.document import Document
from cachelet.api.reservation import TIME_PATTERN
from cachelet.api.schema import DATE_TIME, REQUIRED, doc, one_of, rules

KIND, PLURAL = "CacheThrottle", "cachethrottles"
MAX_REQUIREMENTS = 32


class Phase(StrEnum):
    ACTIVE = "Active"
    EXPIRED = "Expired"
    INVALID = "Invalid"


def _validations(*checks: tuple[str, str]) -> Meta:
    listed = [{"rule": rule, "message": message} for rule, message in checks]
    return Meta(extra_json_schema={"x-kubernetes-validations": listed})


def _amount(pattern: str) -> Meta:
    """Text, or a map from domains to text, as in the config.

    A CRD cannot name two types. But only text and maps fail the contradiction under `not`, so only they are accepted.
    """
    text = {"maxLength": 40, "pattern": f"^({pattern})$"}
    by_domain = {"minProperties": 1, "maxProperties": 64, "additionalProperties": {"type": "string", **text}}
    contradiction = {"minLength": 1, "maxLength": 0, "minProperties": 1, "maxProperties": 0}
    return Meta(extra_json_schema=text | by_domain | {"not": contradiction}, extra={"untyped": True})


_NUMBER = "([1-9][0-9]{0,14}([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)"
_PERCENT = "(100|[1-9][0-9]?([.][0-9]{1,3})?|0[.][0-9]{0,2}[1-9]0?)"
_CACHE = (
    f"{_PERCENT}%|{_NUMBER}([kKMGT]i?B?)|[1-9][0-9]{{0,5}}ways?"
    f"|(0|{_PERCENT})-{_PERCENT}%|0x0{{0,8}}[1-9a-fA-F][0-9a-fA-F]{{0,23}}"
)
_LABEL_VALUE = "([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?"
_DNS_NAME = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"

CacheAmount = Annotated[str | dict[str, str], _amount(_CACHE)] | None
BandwidthAmount = Annotated[str | dict[str, str], _amount(f"{_PERCENT}%|{_NUMBER}[kKMGT]i?B/s")] | None
BitRate = Annotated[str, rules(pattern="^([1-9][0-9]{1,5}(k|Ki)|[1-9][0-9]{0,5}([.][0-9]{1,3})?[MG]i?)$")] | None
LabelValue = Annotated[str, rules(maxLength=63, pattern=f"^{_LABEL_VALUE}$")]


class NetworkCeiling(Document, frozen=True, omit_defaults=True):
    ingress: Annotated[BitRate, doc("Bits a second that a pod receives, such as 100M.")] = None
    egress: Annotated[BitRate, doc("Bits a second that a pod sends.")] = None


class ThrottleCeiling(Document, frozen=True, omit_defaults=True):
    cache: Annotated[CacheAmount, doc("The L3 cache: 25%, 8Mi, 3ways, 20-80% or 0x3c.")] = None
    code: Annotated[CacheAmount, doc("The L3 ways for code, under CDP.")] = None
    data: Annotated[CacheAmount, doc("The L3 ways for data, under CDP.")] = None
    l2: Annotated[CacheAmount, doc("The L2 cache.")] = None
    l2_code: Annotated[CacheAmount, doc("The L2 ways for code, under CDP.")] = None
    l2_data: Annotated[CacheAmount, doc("The L2 ways for data, under CDP.")] = None
    bandwidth: Annotated[BandwidthAmount, doc("Memory bandwidth: 20% or 4GB/s.")] = None
    network: Annotated[NetworkCeiling, rules(minProperties=1)] | None = None


class PodRequirement(Document, frozen=True, omit_defaults=True):
    key: Annotated[str, REQUIRED, rules(maxLength=317, pattern="^[A-Za-z0-9]([-A-Za-z0-9_./]*[A-Za-z0-9])?$")]
    operator: Annotated[str, REQUIRED, one_of("In", "NotIn", "Exists", "DoesNotExist")]
    values: Annotated[tuple[LabelValue, ...], rules(maxItems=MAX_REQUIREMENTS)] = ()


_VALUES_RULE = (
    "(has(self.values) && size(self.values) > 0) == (self.operator in ['In', 'NotIn'])",
    "In and NotIn take at least one value, and the other operators none",
)
_KEYS_RULE = ("self.all(key, size(key) > 0 && size(key) <= 317)", "a label's name has 1 to 317 characters")


class PodSelector(Document, frozen=True, omit_defaults=True):
    match_labels: Annotated[dict[str, LabelValue], rules(maxProperties=MAX_REQUIREMENTS), _validations(_KEYS_RULE)] = {}
    match_expressions: Annotated[
        tuple[Annotated[PodRequirement, _validations(_VALUES_RULE)], ...], rules(maxItems=MAX_REQUIREMENTS)
    ] = ()


class ThrottleSpec(Document, frozen=True, omit_defaults=True, kw_only=True):
    namespace: Annotated[
        str, doc("The namespace of the pods."), REQUIRED, rules(maxLength=63, pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
    ]
    selector: Annotated[
        PodSelector | None, doc("The pods, by their labels. One that has matched stays bound. {} is every pod.")
    ] = None
    pod_name: Annotated[
        str,
        doc("The pod of this name, and the pods that its controller makes from now on."),
        rules(maxLength=253, pattern=_DNS_NAME),
    ] = ""
    node_name: Annotated[str, doc("It binds only on this node."), rules(maxLength=253, pattern=_DNS_NAME)] = ""
    ceiling: Annotated[
        ThrottleCeiling,
        doc("The most that each pod gets. As in the config, an amount may be a map from `all` and domains' ids."),
        REQUIRED,
        rules(minProperties=1),
    ]
    expires: Annotated[str, doc("When it ends. Never, if absent."), DATE_TIME, rules(pattern=TIME_PATTERN)] = ""
    set_by: Annotated[
        str, doc("Your name in `kubectl auth whoami`. The admission policy refuses any other."), rules(maxLength=512)
    ] = ""


ValidatedThrottleSpec = Annotated[
    ThrottleSpec, _validations(("has(self.selector) != has(self.podName)", "give either selector or podName"))
]


class ThrottleStatus(Document, frozen=True):
    """It is only for people to read. No agent's decision to throttle depends on it."""

    phase: Annotated[str, one_of(*Phase)] = ""
    time_left: Annotated[str, doc("In minutes, hours or days, rounded up."), rules(maxLength=16)] = ""
    message: Annotated[str, doc("Why it is Invalid."), rules(maxLength=1024)] = ""
    updated_by: Annotated[str, doc("The node whose agent keeps this status."), rules(maxLength=253)] = ""
    update_time: Annotated[str, DATE_TIME] = ""
