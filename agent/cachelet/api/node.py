"""A node's control groups and free capacity, as the status, the plan and the ResctrlNode give them."""

from typing import Annotated

from msgspec import UNSET, UnsetType

from cachelet.api.config import Mode
from cachelet.api.document import Document
from cachelet.api.hardware import HardwareInfo
from cachelet.api.schema import doc

SpelledSchemata = Annotated[
    dict[str, dict[int, str]], doc("By resource, then domain, as the kernel spells the values.")
]


class Availability(Document, frozen=True):
    available: bool = False
    message: Annotated[str, doc("Why it is not available.")] = ""


class SlotCounts(Document, frozen=True):
    """Control groups, besides the default group."""

    total: int = 0
    used: int = 0
    foreign: Annotated[int, doc("Held by other tools.")] = 0
    free: int = 0


class DomainWayCounts(Document, frozen=True):
    used: int = 0


class ExclusiveWayCounts(Document, frozen=True):
    """L3 ways that pods may have to themselves."""

    max: int = 0
    used: Annotated[int, doc("On the fullest L3 domain, as is `free`.")] = 0
    free: int = 0
    domains: Annotated[dict[int, DomainWayCounts], doc("By L3 domain.")] = {}


class Limits(Document, frozen=True):
    """What schemata come to in the units of the counters, by domain. A domain without a known limit is left out."""

    cache_bytes: dict[int, int] = {}
    bytes_per_second: dict[int, int] = {}
    percent: dict[int, int] = {}


class GroupStatus(Document, frozen=True):
    kind: str
    schemata: SpelledSchemata
    limits: Limits = Limits()
    exclusive_domains: tuple[int, ...] | UnsetType = UNSET  # the L3 domains of its exclusive ways, if not all

    def is_exclusive_on(self, domain: int) -> bool:
        return self.kind == "exclusive" and (self.exclusive_domains is UNSET or domain in self.exclusive_domains)


class PlannedGroup(Document, frozen=True):
    """A control group as the planner has it, with the pods that hold it. The scheduler plans from these."""

    name: str
    kind: str
    schemata: SpelledSchemata
    exclusive_ways: int = 0
    pods: Annotated[tuple[str, ...], doc("The uids of its pods. Empty for the default group.")] = ()
    waiting: Annotated[tuple[str, ...], doc("The uids of pods that are here only until there is room for them.")] = ()
    exclusive_domains: (
        Annotated[tuple[int, ...], doc("The L3 domains of its exclusive ways, if not all.")] | UnsetType
    ) = UNSET
    may_widen: Annotated[bool, doc("A container is yet to start, and may be pinned to any domain.")] | UnsetType = UNSET
    throttled: Annotated[tuple[str, ...], doc("Those of its pods that a CacheThrottle has put here.")] | UnsetType = (
        UNSET
    )


class NodeLayout(Document, frozen=True, kw_only=True):
    """The part of a node that `plan` and `status` both describe."""

    mode: str = Mode.ENFORCE.value
    resctrl: Availability = Availability()
    hardware: HardwareInfo = HardwareInfo()
    groups: dict[str, GroupStatus] = {}  # The default group is named "/".
    classes: dict[str, str] = {}  # the group of each class that has one
    slots: SlotCounts = SlotCounts()
    exclusive_ways: ExclusiveWayCounts = ExclusiveWayCounts()
    problems: tuple[str, ...] = ()
    would: "NodeLayout | UnsetType" = UNSET  # Under Observe, the node as Enforce would lay it out.
