"""A node's hardware, as the status, the plan, the usage and the ResctrlNode give it."""

from typing import Annotated

from msgspec import UNSET, UnsetType

from cachelet.api.document import Document
from cachelet.api.schema import INT64, doc


class CacheInfo(Document, frozen=True):
    domains: tuple[int, ...]
    ways: int
    min_ways: int
    shareable_bits: Annotated[str, doc("The ways that devices fill too, as a mask.")]
    sparse_masks: bool
    way_bytes: Annotated[dict[int, Annotated[int, INT64]], doc("The size of one way, by domain.")]
    foreign_ways: (
        Annotated[dict[int, str], doc("The mask of other tools' exclusive and pseudo-locked ways, by domain.")]
        | UnsetType
    ) = UNSET


class BandwidthInfo(Document, frozen=True):
    domains: tuple[int, ...]
    unit: str
    minimum: Annotated[int, INT64]
    step: Annotated[int, INT64]
    maximum: Annotated[int, INT64]
    per_core: Annotated[bool, doc("Each core is throttled alone, so pods can share a group.")]


class HardwareInfo(Document, frozen=True):
    caches: Annotated[dict[str, CacheInfo], doc("By the name of the schemata line, such as L3, L3CODE or L2.")] = {}
    bandwidth: BandwidthInfo | None = None
    slots: int = 0
    rmids: int = 0
    counters: tuple[str, ...] = ()
    modes: (
        Annotated[dict[str, str], doc("The mode of each group of another tool that is not shareable.")] | UnsetType
    ) = UNSET
