"""A simulated machine, as a profile file and `cachelet sim profiles -o json` give it.

`cachelet.sim.machine` says what each field means. A field that has a default here is left out when it has that value.
"""

from cachelet.api.document import Document


class _Section(Document, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Unknown keys are refused, so that a new field of the simulator cannot be dropped unnoticed."""


class CacheProfile(_Section, frozen=True):
    domains: tuple[int, ...]
    ways: int
    size_bytes: int
    closids: int
    min_cbm_bits: int
    shareable_bits: str
    sparse_masks: bool
    cdp: bool
    other_sizes: dict[int, int] = {}
    cpus: dict[int, str] = {}


class BandwidthProfile(_Section, frozen=True, kw_only=True):
    domains: tuple[int, ...]
    closids: int
    minimum: int
    step: int
    maximum: int
    linear: bool
    throttle_mode: str | None = None
    name: str
    initial: int | None = None
    rounds_mibps: bool = False
    fraction_bits: int | None = None


class MonitoringProfile(_Section, frozen=True, kw_only=True):
    domains: tuple[int, ...]
    rmids: int
    features: tuple[str, ...]
    unit_bytes: int
    threshold_limit: int | None = None
    nodes_per_domain: int
    idle_unavailable: bool
    counted_groups: int | None = None
    rate_domains: tuple[int, ...] = ()
    running_totals: bool = False
    assign_on_mkdir: bool = True
    pmgs: int | None = None


class GroupProfile(_Section, frozen=True):
    name: str
    mode: str
    schemata: tuple[str, ...] = ()


class HardwareProfile(_Section, frozen=True, kw_only=True):
    api_version: str
    kind: str
    name: str
    description: str
    origin: str
    cpus: int
    l3: CacheProfile | None = None
    l2: CacheProfile | None = None
    mb: BandwidthProfile | None = None
    other_lines: tuple[BandwidthProfile, ...] = ()
    monitoring: MonitoringProfile | None = None
    options: tuple[str, ...] = ()
    padding: str
    comma_lists: bool
    rename: bool
    cpu_resctrl_groups: bool
    missing_files: tuple[str, ...] = ()
    other_tasks: tuple[str, ...] = ()
    kernel: str = "6.12"
    pseudo_locking: bool = False
    groups: tuple[GroupProfile, ...] = ()
    network: tuple[str, ...] = ()


class ProfileList(Document, frozen=True):
    profiles: tuple[HardwareProfile, ...]
