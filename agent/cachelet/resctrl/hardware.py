"""Reads what a node can do from `info/`, the schemata and the mount options. Nothing is assumed from the vendor."""

import errno
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from cachelet.resctrl import masks, names, schemata
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH, CACHES, UNLIMITED_MIBPS, Schemata

REMOUNT = "unmount resctrl, which removes every group, and mount it without the options caPbm and mbMax"
_SMALLEST_AMD_MAXIMUM = 2048


class NoResctrl(Exception):
    """The folder is not a usable resctrl mount. The message says why."""


class RenamedLines(NoResctrl):
    """It is resctrl, but its mount options have renamed every line that we use. The message has the remedy too."""


class Unit(StrEnum):
    PERCENT = "percent"
    EIGHTHS = "1/8 GB/s"  # AMD
    MIBPS = "MiB/s"  # mounted with mba_MBps

    @property
    def bytes_per_second(self) -> int | None:
        return {Unit.EIGHTHS: 125_000_000, Unit.MIBPS: 1 << 20}.get(self)


class GroupMode(StrEnum):
    """What a control group's `mode` file says, if not `shareable`."""

    EXCLUSIVE = "exclusive"
    LOCK_SETUP = "pseudo-locksetup"
    LOCKED = "pseudo-locked"  # It has given its CLOSID back.

    @property
    def holds_ways(self) -> bool:
        return self is not GroupMode.LOCK_SETUP


@dataclass(frozen=True)
class Cache:
    """One cache line of the schemata. Under CDP a cache has two: L3CODE and L3DATA."""

    name: str
    domains: tuple[int, ...]
    ways: int
    min_ways: int = 1
    shareable: int = 0  # ways that devices fill too
    sparse: bool = False
    way_bytes: Mapping[int, int] = field(default_factory=dict)  # by domain; empty without a `size` file
    # By domain, the ways of other tools' exclusive and pseudo-locked groups. The kernel refuses a mask that has one.
    foreign: Mapping[int, int] = field(default_factory=dict)

    @property
    def level(self) -> str:
        return self.name[:2]

    @cached_property
    def full(self) -> int:
        return masks.span(0, self.ways)

    def accepts(self, mask: int) -> bool:
        found = masks.runs(mask)
        if not found or mask & ~self.full or (len(found) > 1 and not self.sparse):
            return False
        return found[0][1] - found[0][0] >= self.min_ways  # The kernel checks only the lowest run.

    def accepted_part(self, mask: int) -> int:
        """The mask, or else its longest run, or else 0. Any part of the result with `min_ways` in a row is accepted."""
        if self.sparse and self.min_ways == 1:
            return mask
        return run if self.accepts(run := masks.longest_run(mask)) else 0

    def usable(self, domain: int) -> int:
        """The widest mask that a group of ours can have. If there is none, no group is planned, and this is `full`."""
        held = self.foreign.get(domain)
        return (held and self.accepted_part(self.full & ~held)) or self.full


@dataclass(frozen=True)
class Bandwidth:
    domains: tuple[int, ...]
    unit: Unit
    minimum: int
    step: int
    maximum: int
    per_core: bool  # each core is throttled alone, so pods in one group do not share the limit
    # Under mba_MBps, older kernels round a value up to a multiple of this. It never changes what is planned.
    kernel_step: int = field(default=1, compare=False)


@dataclass(frozen=True)
class Hardware:
    caches: tuple[Cache, ...] = ()
    bandwidth: Bandwidth | None = None
    slots: int = 0  # control groups, besides the default group
    rmids: int = 0  # every group takes one, the default group too; 0 without monitoring
    counters: tuple[str, ...] = ()
    modes: Mapping[str, GroupMode] = field(default_factory=dict)  # of the groups that another tool has made unshareable

    def level(self, level: str) -> tuple[Cache, ...]:
        return tuple(cache for cache in self.caches if cache.level == level)

    def foreign_slots(self, groups: Iterable[str]) -> tuple[str, ...]:
        """Those of the groups that are another tool's, and have a CLOSID."""
        return tuple(name for name in groups if names.is_foreign(name) and self.modes.get(name) is not GroupMode.LOCKED)

    def unrestricted(self) -> dict[str, dict[int, int]]:
        lines = {cache.name: {domain: cache.usable(domain) for domain in cache.domains} for cache in self.caches}
        if self.bandwidth:
            lines[BANDWIDTH] = dict.fromkeys(self.bandwidth.domains, self.bandwidth.maximum)
        return lines


def discover(fs: Resctrl, seen: Iterable[Schemata] = ()) -> Hardware:
    """`seen` are other schemata of this node. No file holds AMD's maximum, and the default group's may be lowered."""
    try:
        resources = fs.folders("info")
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):  # These say nothing about resctrl.
            raise
        missing = error.errno in (errno.ENOENT, errno.ENOTDIR)
        raise NoResctrl("resctrl is not mounted there" if missing else f"info/: {error.strerror}") from error
    default = schemata.parse(text := read_optional(fs, "schemata"))
    if not default and (renamed := schemata.renamed_lines(text)):
        raise RenamedLines(f"its schemata have the lines {', '.join(renamed)} in place of L3 and MB; {REMOUNT}")
    sizes = schemata.parse(read_optional(fs, "size"), cache_base=10)
    # Every resource limits the number of groups, also those that we never write.
    closids = [count for name in resources if (count := _number(fs, f"{name}/num_closids", 0))]
    if default and not closids:
        raise NoResctrl("no info/*/num_closids says how many groups the node has")
    if closids and not default:
        raise NoResctrl("`schemata` is missing, or has no line that we know")
    features = read_optional(fs, "info/L3_MON/mon_features").split()
    modes = _modes(fs) if default else {}
    held = [schemata.parse(read_optional(fs, f"{name}/schemata".lstrip("/"))) for name in modes]
    caches = (_cache(fs, name, default[name], sizes.get(name, {})) for name in CACHES if name in default)
    return Hardware(
        caches=tuple(replace(cache, foreign=_foreign_ways(cache, held)) for cache in caches),
        modes=modes,
        bandwidth=_bandwidth(fs, default, seen) if BANDWIDTH in default else None,
        slots=min(closids) - 1 if default else 0,
        rmids=_number(fs, "L3_MON/num_rmids", 0),
        counters=tuple(name for name in features if not name.endswith("_config")),
    )


def read_optional(fs: Resctrl, path: str) -> str:
    """Returns an empty text if the file is missing, as many are on older kernels and partial hardware."""
    try:
        return fs.read(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENODEV):  # ENODEV means that its group was removed meanwhile.
            raise
        return ""


def _modes(fs: Resctrl) -> dict[str, GroupMode]:
    others = ("", *sorted(filter(names.is_foreign, set(fs.folders("")) - names.NOT_GROUPS)))
    texts = {name: read_optional(fs, f"{name}/mode".lstrip("/")).strip() for name in others}
    return {name: GroupMode(text) for name, text in texts.items() if text in list(GroupMode)}


def _foreign_ways(cache: Cache, held: Iterable[Schemata]) -> dict[int, int]:
    """Under CDP, a way that is held for code is denied for data too."""
    ways: dict[int, int] = {}
    for line in (line for lines in held for name, line in lines.items() if name.startswith(cache.level)):
        ways |= {domain: ways.get(domain, 0) | mask for domain, mask in line.items() if mask}
    return ways


def _number(fs: Resctrl, path: str, default: int, base: int = 10) -> int:
    text = read_optional(fs, f"info/{path}").strip()
    try:
        return int(text, base) if text else default
    except ValueError:
        raise NoResctrl(f"info/{path} holds {text[:40]!r}, not a number") from None


def _cache(fs: Resctrl, name: str, default: Mapping[int, int], sizes: Mapping[int, int]) -> Cache:
    ways = _number(fs, f"{name}/cbm_mask", max(default.values()), base=16).bit_length()
    if ways == 0:
        raise NoResctrl(f"info/{name}/cbm_mask shows no cache ways")
    min_cbm_bits = _number(fs, f"{name}/min_cbm_bits", 1)
    return Cache(
        name=name,
        domains=tuple(sorted(default)),
        ways=ways,
        min_ways=min(ways, max(1, min_cbm_bits)),
        shareable=_number(fs, f"{name}/shareable_bits", 0, base=16),
        # Kernels before `sparse_masks` allowed gaps on exactly the machines that allow an empty mask.
        sparse=bool(_number(fs, f"{name}/sparse_masks", min_cbm_bits == 0)),
        way_bytes={d: sizes[d] // mask.bit_count() for d, mask in default.items() if mask and sizes.get(d)},
    )


def _bandwidth(fs: Resctrl, default: Schemata, seen: Iterable[Schemata]) -> Bandwidth:
    domains = tuple(sorted(default[BANDWIDTH]))
    highest = max(value for lines in (default, *seen) for value in lines.get(BANDWIDTH, {}).values())
    minimum, step = _number(fs, "MB/min_bandwidth", 10), max(1, _number(fs, "MB/bandwidth_gran", 10))
    linear = _number(fs, "MB/delay_linear", -1)
    if "mba_MBps" in fs.mount_options() or highest == UNLIMITED_MIBPS or (highest > 100 and linear == 1):
        return Bandwidth(domains, Unit.MIBPS, 1, 1, UNLIMITED_MIBPS, per_core=False, kernel_step=step)
    if highest > 100 or (linear, minimum, step) == (0, 0, 1):
        return Bandwidth(domains, Unit.EIGHTHS, 1, 1, max(highest, _SMALLEST_AMD_MAXIMUM), per_core=False)
    throttle_mode = read_optional(fs, "info/MB/thread_throttle_mode").strip()
    per_core = throttle_mode in ("max", "per-thread") if throttle_mode else step == 10
    return Bandwidth(domains, Unit.PERCENT, max(1, minimum), step, 100, per_core)
