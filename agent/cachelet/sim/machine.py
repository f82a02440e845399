"""A hardware profile: what a simulated machine has, before mount options apply.

Each field is also a key of the profile's file, and its annotation says which values a person may give there.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Annotated

OCCUPANCY, TOTAL_BYTES, LOCAL_BYTES = COUNTERS = ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes")


@dataclass(frozen=True)
class Range:
    low: int
    high: int


@dataclass(frozen=True)
class OneOf:
    choices: tuple[str, ...]


class Syntax(Enum):
    """The values that have a syntax of their own in the file."""

    CPUS_BY_DOMAIN = auto()
    DOMAINS = auto()
    DOMAINS_OR_EMPTY = auto()
    HEX_MASK = auto()
    IDENTIFIER = auto()
    GROUP_NAME = auto()
    SIZES_BY_DOMAIN = auto()


DOMAIN_IDS, CACHE_SIZES = Range(0, 2**32 - 1), Range(1, 1 << 40)
_OPTIONAL_FILES = ("size", "mode", "bit_usage", "sparse_masks", "shareable_bits", "thread_throttle_mode")

Domains = Annotated[tuple[int, ...], Syntax.DOMAINS]
Identifier = Annotated[str, Syntax.IDENTIFIER]
CacheSize = Annotated[int, CACHE_SIZES]
ClosidCount = Annotated[int, Range(1, 65536)]
MountOption = Annotated[str, OneOf(("cdp", "cdpl2", "mba_MBps", "debug"))]
NetworkFeature = Annotated[str, OneOf(("tcx", "tc-bpf", "clsact", "netkit", "ebpf-cni"))]
OptionalFile = Annotated[str, OneOf(_OPTIONAL_FILES)]


class Origin(StrEnum):
    RECORDED = "recorded"  # from a real kernel on emulated hardware, and tested against it
    MODELLED = "modelled"  # on public reports
    CAPTURED = "captured"  # from a node's tree, by `cachelet sim capture`


class Linux(StrEnum):
    """The kernels whose behaviour the simulator is held to."""

    V6_1 = "6.1"
    V6_12 = "6.12"
    V7_2 = "7.2"


class Padding(StrEnum):
    SPACES = "spaces"  # `    MB:0= 50`
    ZEROS = "zeros"  # `MB:0=0000050`
    NONE = "none"  # `MB:0=50`


@dataclass(frozen=True)
class Cache:
    domains: Domains
    ways: Annotated[int, Range(1, 64)]
    size_bytes: CacheSize  # of one domain
    closids: ClosidCount
    min_cbm_bits: Annotated[int, Range(0, 64)] = 1
    shareable_bits: Annotated[int, Syntax.HEX_MASK] = 0
    sparse_masks: bool = False
    cdp: bool = False  # whether it can be split into code and data
    # These are the id and the bytes of each domain that differs from `size_bytes`.
    other_sizes: Annotated[tuple[tuple[int, int], ...], Syntax.SIZES_BY_DOMAIN] = ()
    # These are the id and the CPUs of each L3 domain. Without them, the machine's topology is unreadable.
    cpus: Annotated[tuple[tuple[int, frozenset[int]], ...], Syntax.CPUS_BY_DOMAIN] = ()

    @property
    def full(self) -> int:
        return (1 << self.ways) - 1

    def bytes_of(self, mask: int, domain: int) -> int:
        return dict(self.other_sizes).get(domain, self.size_bytes) // self.ways * mask.bit_count()


@dataclass(frozen=True)
class Bandwidth:
    """MB, or another schemata line of decimal numbers."""

    domains: Domains
    closids: ClosidCount
    minimum: Annotated[int, Range(0, 2**32 - 1)] = 10
    step: Annotated[int, Range(1, 2**32 - 1)] = 10
    maximum: Annotated[int, Range(1, 2**32 - 1)] = 100  # above 100, the unit is AMD's 1/8 GB/s
    linear: bool = True
    throttle_mode: Annotated[str, OneOf(("max", "per-thread", "undefined"))] | None = None
    name: Identifier = "MB"
    initial: Annotated[int, Range(0, 2**32 - 1)] | None = None  # a new group's value, if not the maximum
    rounds_mibps: bool = False  # Under mba_MBps a value is rounded up to the step in 32 bits, as until October 2024.
    fraction_bits: Annotated[int, Range(1, 16)] | None = None  # MPAM keeps a percentage as a fraction of this width.


@dataclass(frozen=True)
class Monitoring:
    domains: Domains
    rmids: Annotated[int, Range(1, 1 << 24)]
    features: tuple[Identifier, ...] = COUNTERS
    unit_bytes: Annotated[int, Range(1, 1 << 30)] = 64  # every reading is a multiple of this
    threshold_limit: CacheSize | None = None  # the largest `max_threshold_occupancy`, where that is not the L3's size
    nodes_per_domain: Annotated[int, Range(1, 16)] = 1  # above 1 with sub-NUMA clustering, which adds `mon_sub_L3_*`
    idle_unavailable: bool = False  # byte counters read `Unavailable` in a domain where the group never ran
    # With assignable counters, a domain has enough of them to count every event of this many groups.
    counted_groups: Annotated[int, Range(0, 1 << 24)] | None = None
    # These have a folder `mon_MB_*`, whose `mbm_total_bytes` is a rate in MB/s.
    rate_domains: Annotated[tuple[int, ...], Syntax.DOMAINS_OR_EMPTY] = ()
    running_totals: bool = False  # `mon_MB_*` counts bytes, as `mon_L3_*` does elsewhere
    assign_on_mkdir: bool = True  # A new group takes assignable counters, if any are free.
    # On MPAM, a control group has only this many RMIDs for itself and its monitoring groups.
    pmgs: Annotated[int, Range(1, 1 << 24)] | None = None


@dataclass(frozen=True)
class ExistingGroup:
    """A control group that another tool has set up before the simulation begins."""

    name: Annotated[str, Syntax.GROUP_NAME]  # `/` is the default group
    mode: Annotated[str, OneOf(("shareable", "exclusive", "pseudo-locksetup", "pseudo-locked"))] = "shareable"
    schemata: tuple[str, ...] = ()  # lines, as they are written to the kernel


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    origin: Origin
    cpus: Annotated[int, Range(1, 8192)] = 4
    l3: Cache | None = None
    l2: Cache | None = None
    mb: Bandwidth | None = None
    other_lines: tuple[Bandwidth, ...] = ()
    monitoring: Monitoring | None = None
    options: tuple[MountOption, ...] = ()  # always mounted with these: a captured node keeps its own
    padding: Padding = Padding.SPACES
    comma_lists: bool = True
    rename: bool = True
    cpu_resctrl_groups: bool = True
    missing_files: tuple[OptionalFile, ...] = ()  # by name, wherever they would be
    other_tasks: tuple[str, ...] = ()  # lines of the default group's `tasks` that are not thread ids
    kernel: Linux = Linux.V6_12
    pseudo_locking: bool = False
    groups: tuple[ExistingGroup, ...] = ()
    network: tuple[NetworkFeature, ...] = ()  # what a captured node's links had; the simulator has no links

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
            "debug": self.kernel is not Linux.V6_1,
        }
        return tuple(option for option, works in possible.items() if works or option in self.options)
