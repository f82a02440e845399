"""The rules of `schemata`, `mode`, `size` and `bit_usage`, for one machine under one set of mount options."""

import errno
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from cachelet.resctrl import masks
from cachelet.resctrl.hardware import GroupMode
from cachelet.resctrl.schemata import UNLIMITED_MIBPS
from cachelet.sim.groups import Group
from cachelet.sim.machine import Bandwidth, Cache, Linux, Padding, Profile
from cachelet.sim.syntax import SPACE, SyscallError, fields, invalid, unsigned


@dataclass(frozen=True)
class Line:
    name: str
    resource: Cache | Bandwidth
    halves: tuple[str, ...]  # the lines that fill the same cache: this one, and under CDP the other of CODE and DATA

    @property
    def closids(self) -> int:
        return self.resource.closids // len(self.halves)


class Allocation:
    """Holds the control groups, the default group first."""

    def __init__(self, profile: Profile, options: Collection[str]) -> None:
        self.lines = {line.name: line for line in _lines(profile, options)}
        self.closids = min((line.closids for line in self.lines.values()), default=0)
        self.mibps = "mba_MBps" in options
        self.controls: list[Group] = []
        self._caches = [(line, line.resource) for line in self.lines.values() if isinstance(line.resource, Cache)]
        self._padding, self._pseudo_locking = profile.padding, profile.pseudo_locking
        self._kernel = profile.kernel
        # Names leave room for CODE and DATA wherever CDP is possible, mounted with it or not.
        names = [len(line.name) for line in self.lines.values()] + [6 for _, cache in self._caches if cache.cdp]
        self._name_width = max(names, default=0) if profile.padding is not Padding.ZEROS else 0
        widths = [_digits(line.resource) for line in self.lines.values()]
        self._value_width = max(widths, default=0) if profile.padding is not Padding.NONE else 0

    def initial_values(self) -> dict[str, dict[int, int]]:
        values = {}
        for name, line in self.lines.items():
            if isinstance(resource := line.resource, Cache):
                values[name] = {domain: self._initial_mask(line, resource, domain) for domain in resource.domains}
            else:
                start = resource.maximum if resource.initial is None else resource.initial
                values[name] = dict.fromkeys(resource.domains, UNLIMITED_MIBPS if self._in_mibps(line) else start)
        return values

    def _initial_mask(self, line: Line, cache: Cache, domain: int) -> int:
        exclusive = _union(self.controls, line.halves, domain, exclusive=True)
        shared = _union(self.controls, line.halves, domain, exclusive=False)
        mask = cache.full & ~exclusive | shared | cache.shareable_bits
        if mask and not (cache.sparse_masks and self._kernel is Linux.V7_2):
            mask = masks.span(*masks.runs(mask)[0])
        if mask.bit_count() < cache.min_cbm_bits:
            raise SyscallError(errno.ENOSPC, f"No space on {line.name}:{domain}\n")
        return mask

    def _in_mibps(self, line: Line) -> bool:
        return self.mibps and line.name == "MB"

    def write_schemata(self, group: Group, text: str) -> None:
        if group.mode == GroupMode.LOCKED:
            raise invalid("Resource group is pseudo-locked")
        staged: dict[tuple[str, int], int] = {}
        for row in text.split("\n"):
            name, colon, entries = row.partition(":")
            name = name.strip(SPACE)
            if not colon:
                raise invalid("Missing ':'")
            if not entries:
                raise invalid(f"Missing '{name}' value")
            if name not in self.lines:
                raise invalid(f"Unknown or unsupported resource name '{name}'")
            line = self.lines[name]
            if group.pseudo_locking and not isinstance(line.resource, Cache):
                raise invalid("Cannot pseudo-lock MBA resource")
            for domain, written in _entries(line, entries):
                if (name, domain) in staged:
                    raise invalid(f"Duplicate domain {domain}")
                if isinstance(line.resource, Cache):
                    staged[name, domain] = _mask(line.resource, written)
                    self._check_overlap(group, line, line.resource, domain, staged[name, domain])
                    if group.pseudo_locking:
                        self._lock(group, name, domain, staged[name, domain])
                        return
                elif self._in_mibps(line):  # This takes effect even if the rest of the write is refused.
                    group.values[name][domain] = _mibps(line.resource, _decimal(written))
                else:
                    staged[name, domain] = _rounded(line.resource, _decimal(written))
        for (name, domain), value in staged.items():
            group.values[name][domain] = value

    def _lock(self, group: Group, name: str, domain: int, mask: int) -> None:
        """The group keeps this one region, and gives its CLOSID back."""
        for line, cache in self._caches:
            group.values[line.name] = dict.fromkeys(cache.domains, 0)
        group.values[name][domain], group.mode, group.closid = mask, GroupMode.LOCKED, -1

    def _check_overlap(self, group: Group, line: Line, cache: Cache, domain: int, mask: int) -> None:
        others = [other for other in self.controls if other is not group]
        if locked := _union([g for g in others if g.mode == GroupMode.LOCKED], line.halves, domain, exclusive=True):
            if group.pseudo_locking:
                raise invalid("Pseudo-locked region in hierarchy")
            if mask & locked:
                raise invalid("CBM overlaps with pseudo-locked region")
        if mask & _union(others, line.halves, domain, exclusive=True):
            raise invalid("Overlaps with exclusive group")
        if (group.exclusive or group.pseudo_locking) and mask & self._ways_of_others(group, line, cache, domain):
            raise invalid("Overlaps with other group")

    def _ways_of_others(self, group: Group, line: Line, cache: Cache, domain: int) -> int:
        """Returns the ways that anyone but this group may fill, devices included."""
        taken = cache.shareable_bits
        for other in self.controls:
            for half in line.halves if other is not group and other.mode != GroupMode.LOCK_SETUP else ():
                taken |= other.values[half][domain]
        return taken

    def write_mode(self, group: Group, mode: str, has_tasks: Callable[[], bool]) -> None:
        if mode == group.mode:
            return
        if group.mode == GroupMode.LOCKED:
            raise invalid("Cannot change pseudo-locked group")
        if mode == GroupMode.LOCK_SETUP:
            self._check_lock_setup(group, has_tasks())
        elif mode not in ("shareable", "exclusive"):
            raise invalid("Unknown or unsupported mode")
        if mode == "exclusive":
            if not self._caches:
                raise invalid("Cannot be exclusive without CAT/CDP")
            for line, cache in self._caches:
                if any(
                    mask & self._ways_of_others(group, line, cache, d) for d, mask in group.values[line.name].items()
                ):
                    raise invalid("Schemata overlaps")
        group.mode = mode

    def _check_lock_setup(self, group: Group, has_tasks: bool) -> None:
        for refused, status in (
            (group is self.controls[0], "Cannot pseudo-lock default group"),
            (any(len(line.halves) > 1 for line, _ in self._caches), "CDP enabled"),
            (not self._pseudo_locking, "Pseudo-locking not supported"),
            (group.monitors, "Monitoring in progress"),
            (has_tasks, "Tasks assigned to resource group"),
            (group.cpus, "CPUs assigned to resource group"),
        ):
            if refused:
                raise invalid(status)

    def schemata(self, group: Group) -> str:
        if group.mode == GroupMode.LOCK_SETUP:
            return "".join(f"{name}:uninitialized\n" for name in self.lines)
        if group.mode == GroupMode.LOCKED:
            masks_held = ((line.name, *entry) for line, _ in self._caches for entry in group.values[line.name].items())
            return "".join(f"{name}:{domain}={mask:x}\n" for name, domain, mask in masks_held if mask)
        fill = "0" if self._padding is Padding.ZEROS else ""

        def format_value(resource: Cache | Bandwidth, _: int, value: int) -> str:
            if isinstance(resource, Cache):
                return f"{value:x}".zfill(self._value_width)
            return str(value).rjust(self._value_width, fill or " ")

        return self._table(group, format_value)

    def size(self, group: Group) -> str:
        def format_value(resource: Cache | Bandwidth, domain: int, value: int) -> str:
            return str(resource.bytes_of(value, domain) if isinstance(resource, Cache) else value)

        return self._table(group, format_value)

    def _table(self, group: Group, format_value: Callable[[Cache | Bandwidth, int, int], str]) -> str:
        return "".join(
            f"{name.rjust(self._name_width)}:"
            + ";".join(f"{d}={format_value(line.resource, d, value)}" for d, value in group.values[name].items())
            + "\n"
            for name, line in self.lines.items()
        )

    def bit_usage(self, name: str, cache: Cache) -> str:
        def letters(domain: int) -> Iterator[str]:
            shared = _union(self.controls, [name], domain, exclusive=False)
            exclusive = _union(self.controls, [name], domain, exclusive=True)
            locked = _union([group for group in self.controls if group.pseudo_locking], [name], domain, exclusive=True)
            for way in (1 << index for index in reversed(range(cache.ways))):
                if way & cache.shareable_bits:
                    yield "X" if way & shared else "H"
                else:
                    yield "S" if way & shared else "P" if way & locked else "E" if way & exclusive else "0"

        return ";".join(f"{domain}={''.join(letters(domain))}" for domain in cache.domains) + "\n"


def _lines(profile: Profile, options: Collection[str]) -> Iterator[Line]:
    for bandwidth in (*profile.other_lines, profile.mb):
        if bandwidth:
            yield Line(bandwidth.name, bandwidth, (bandwidth.name,))
    for level, cache, option in ("L2", profile.l2, "cdpl2"), ("L3", profile.l3, "cdp"):
        if cache:
            halves = (level + "DATA", level + "CODE") if option in options else (level,)
            yield from (Line(name, cache, halves) for name in halves)


def _digits(resource: Cache | Bandwidth) -> int:
    return masks.ceil_div(resource.ways, 4) if isinstance(resource, Cache) else len(str(resource.maximum))


def _union(groups: list[Group], names: Collection[str], domain: int, *, exclusive: bool) -> int:
    ways = 0
    for group in groups:
        for name in names if group.exclusive == exclusive and group.mode != GroupMode.LOCK_SETUP else ():
            ways |= group.values[name][domain]
    return ways


def _entries(line: Line, text: str) -> Iterator[tuple[int, str]]:
    for entry in fields(text, ";"):
        written, equals, value = entry.partition("=")
        if not equals or (domain := unsigned(written, 10)) is None:
            raise invalid("Missing '=' or non-numeric domain")
        if domain not in line.resource.domains:
            raise SyscallError(errno.EINVAL)  # The kernel leaves `last_cmd_status` at `ok` here.
        yield domain, value.strip(SPACE)


def _mask(cache: Cache, text: str) -> int:
    if (mask := unsigned(text, 16)) is None:
        raise invalid(f"Non-hex character in the mask {text}")
    if mask > cache.full or (not mask and cache.min_cbm_bits):
        raise invalid("Mask out of range")
    runs = masks.runs(mask)
    if len(runs) > 1 and not cache.sparse_masks:
        raise invalid(f"The mask {mask:x} has non-consecutive 1-bits")
    if runs and runs[0][1] - runs[0][0] < cache.min_cbm_bits:
        raise invalid(f"Need at least {cache.min_cbm_bits} bits in the mask")
    return mask


def _decimal(text: str) -> int:
    if (value := unsigned(text, 10, bits=32)) is None:
        raise invalid(f"Invalid MB value {text}")
    return value


def _rounded(bandwidth: Bandwidth, value: int) -> int:
    if not bandwidth.minimum <= value <= bandwidth.maximum:
        raise invalid(f"MB value {value} out of range [{bandwidth.minimum},{bandwidth.maximum}]")
    stepped = masks.ceil_div(value, bandwidth.step) * bandwidth.step
    if bandwidth.fraction_bits is None:
        return min(bandwidth.maximum, stepped)
    # The register counts bands from 0, and one beyond the last overflows into the first.
    bands = 1 << bandwidth.fraction_bits
    band = (max(1, (stepped * bands + 50) // 100) - 1) % bands
    return ((band + 1) * 100 + bands // 2) // bands


def _mibps(bandwidth: Bandwidth, value: int) -> int:
    return masks.ceil_div(value, bandwidth.step) * bandwidth.step % 2**32 if bandwidth.rounds_mibps else value
