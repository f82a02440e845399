"""What pods use, beside what they were granted, which `cachelet top -o json` prints.

A figure that is not known has no key, and is never 0.
"""

from msgspec import UNSET, UnsetType, field

from cachelet.api.config import Mode
from cachelet.api.document import Document
from cachelet.api.guard import GuardStatus
from cachelet.api.hardware import HardwareInfo
from cachelet.api.node import SpelledSchemata
from cachelet.api.status import HeldPod

Figure = int | UnsetType


class Measured(Document, frozen=True, kw_only=True):
    occupancy_bytes: Figure = UNSET
    bytes_per_second: Figure = UNSET
    local_bytes_per_second: Figure = UNSET


class DomainUsage(Measured, frozen=True, kw_only=True):
    granted_cache_bytes: Figure = UNSET
    granted_bytes_per_second: Figure = UNSET
    granted_percent: Figure = UNSET


class Figures(Measured, frozen=True, kw_only=True):
    """The sums over all domains, and each domain."""

    domains: dict[int, DomainUsage] = {}
    # The keys of the sums that lack a part. Each of those is a lower bound, or is left out if that would be 0.
    incomplete: tuple[str, ...] | UnsetType = UNSET


class WouldUsage(Figures, frozen=True, kw_only=True):
    """An Observed workload's use, beside the grants that Enforce would give it."""

    group: str
    above: tuple[str, ...] = ()  # `bandwidth` and `cache`, if it uses more of that on some domain than it would get


class PartUsage(Figures, frozen=True, kw_only=True):
    containers: tuple[str, ...]  # Empty means the sandbox and every container that no other part names.
    group: str
    class_name: str = field(name="class")
    would: WouldUsage | UnsetType = UNSET


class PodUsage(Figures, frozen=True, kw_only=True):
    uid: str
    group: str
    class_name: str = field(name="class")
    state: str
    unmonitored: str  # why the pod is not measured
    limit_holding: bool | UnsetType = UNSET
    # Only for a pod in several groups. Its figures are then the sums of these, and only these have grants.
    parts: tuple[PartUsage, ...] | UnsetType = UNSET
    would: WouldUsage | UnsetType = UNSET  # A pod with parts has their `above` here, and no grants.


class GroupUsage(Figures, frozen=True, kw_only=True):
    kind: str
    schemata: SpelledSchemata


class Usage(Document, frozen=True, kw_only=True):
    simulated: str = ""
    mode: str = Mode.ENFORCE.value
    reading: int = 0  # It rises with each reading of the counters.
    seconds: float | None = None  # the time since the reading before, which the rates cover
    hardware: HardwareInfo = HardwareInfo()
    sockets: dict[int, int] = {}  # the socket of each L3 domain, if that is known
    node: Figures = Figures()
    classes: dict[str, Figures] = {}
    groups: dict[str, GroupUsage] = {}
    pods: dict[str, PodUsage] = {}
    held: dict[str, HeldPod] = {}  # as in the status
    guard: GuardStatus | UnsetType = UNSET
    problems: tuple[str, ...] = ()
