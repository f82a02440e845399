"""What a simulated machine has, as it is before mount options apply."""

from dataclasses import dataclass
from enum import StrEnum

OCCUPANCY, TOTAL_BYTES, LOCAL_BYTES = COUNTERS = ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes")


class Origin(StrEnum):
    RECORDED = "recorded"  # from a real kernel on emulated hardware, and tested against it
    MODELLED = "modelled"  # on public reports
    CAPTURED = "captured"  # from a node's tree, by `cachelet sim capture`


class Padding(StrEnum):
    SPACES = "spaces"  # `    MB:0= 50`
    ZEROS = "zeros"  # `MB:0=0000050`
    NONE = "none"  # `MB:0=50`


@dataclass(frozen=True)
class Cache:
    domains: tuple[int, ...]
    ways: int
    size_bytes: int  # of one domain
    closids: int
    min_cbm_bits: int = 1
    shareable_bits: int = 0
    sparse_masks: bool = False
    cdp: bool = False  # whether it can be split into code and data
    other_sizes: tuple[tuple[int, int], ...] = ()  # (domain, bytes) of the domains that differ from `size_bytes`

    @property
    def full(self) -> int:
        return (1 << self.ways) - 1

    def bytes_of(self, mask: int, domain: int) -> int:
        return dict(self.other_sizes).get(domain, self.size_bytes) // self.ways * mask.bit_count()


@dataclass(frozen=True)
class Bandwidth:
    """MB, or another schemata line of decimal numbers."""

    domains: tuple[int, ...]
    closids: int
    minimum: int = 10
    step: int = 10
    maximum: int = 100  # above 100, the unit is AMD's 1/8 GB/s
    linear: bool = True
    throttle_mode: str | None = None
    name: str = "MB"
    initial: int | None = None  # a new group's value, where that is not the maximum


@dataclass(frozen=True)
class Monitoring:
    domains: tuple[int, ...]
    rmids: int
    features: tuple[str, ...] = COUNTERS
    unit_bytes: int = 64  # every reading is a multiple of this
    threshold_limit: int | None = None  # the largest `max_threshold_occupancy`, where that is not the L3's size
    nodes_per_domain: int = 1  # above 1 with sub-NUMA clustering, which adds `mon_sub_L3_*`
    idle_unavailable: bool = False  # byte counters read `Unavailable` in a domain where the group never ran
    counted_groups: int | None = None  # with assignable counters, later groups read `Unassigned`
    rate_domains: tuple[int, ...] = ()  # `mon_MB_*`, whose `mbm_total_bytes` is a rate in MB/s


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    origin: Origin
    cpus: int = 4
    l3: Cache | None = None
    l2: Cache | None = None
    mb: Bandwidth | None = None
    other_lines: tuple[Bandwidth, ...] = ()
    monitoring: Monitoring | None = None
    options: tuple[str, ...] = ()  # always mounted with these: a captured node keeps its own
    padding: Padding = Padding.SPACES
    comma_lists: bool = True
    rename: bool = True
    cpu_resctrl_groups: bool = True
    missing_files: tuple[str, ...] = ()  # by name, wherever they would be
    other_tasks: tuple[str, ...] = ()  # lines of the default group's `tasks` that are not thread ids

    @property
    def recorded(self) -> bool:
        return self.origin is Origin.RECORDED

    def supported_options(self) -> tuple[str, ...]:
        counters = self.monitoring
        # mba_MBps is a feedback loop, which needs a linear throttle and a counter of the same domain's local traffic.
        has_feedback = counters and LOCAL_BYTES in counters.features and counters.nodes_per_domain == 1
        possible = {
            "cdp": self.l3 and self.l3.cdp,
            "cdpl2": self.l2 and self.l2.cdp,
            "mba_MBps": self.mb and self.mb.linear and has_feedback,
            "debug": True,
        }
        return tuple(option for option, works in possible.items() if works or option in self.options)
