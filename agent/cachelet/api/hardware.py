"""A node's hardware, as the status, the plan, the usage and the ResctrlNode give it."""

from cachelet.api.document import Document


class CacheInfo(Document, frozen=True):
    domains: tuple[int, ...]
    ways: int
    min_ways: int
    shareable_bits: str  # the ways that devices fill too, as a mask
    sparse_masks: bool
    way_bytes: dict[int, int]  # the size of one way, by domain


class BandwidthInfo(Document, frozen=True):
    domains: tuple[int, ...]
    unit: str
    minimum: int
    step: int
    maximum: int
    per_core: bool  # Each core is throttled alone, so pods can share a group.


class HardwareInfo(Document, frozen=True):
    caches: dict[str, CacheInfo] = {}  # by the name of the schemata line, such as L3, L3CODE or L2
    bandwidth: BandwidthInfo | None = None
    slots: int = 0
    rmids: int = 0
    counters: tuple[str, ...] = ()
