"""The default group's schemata from before we changed them: from their file, or else worked out from the tree."""

from collections.abc import Mapping
from pathlib import Path

from cachelet.api.state_file import StateFile
from cachelet.api.stored import StoredDefaultGroup
from cachelet.policy import convert
from cachelet.policy.node import Policy
from cachelet.resctrl import masks, names, schemata
from cachelet.resctrl.hardware import Cache, Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.rounding import as_written
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT, Tree


class DefaultGroupBackup:
    """Holds just the lines that we write. It is saved before a change, and deleted once all are restored."""

    def __init__(self, socket_path: Path | None) -> None:
        """The file is beside the socket. Without a socket, the backup is kept in memory."""
        self.socket_path = socket_path
        self.file = StateFile(socket_path, "default-group", StoredDefaultGroup)
        self.lines: Schemata = schemata.parse(self.file.value.schemata) if self.file.value else {}

    def usable_on(self, hardware: Hardware) -> Schemata:
        """A mount with other options has other lines, or counts bandwidth in another unit."""
        if not (stored := self.file.value):
            return {}
        usable = {c.name for c in hardware.caches if all(map(c.accepts, self.lines.get(c.name, {}).values()))}
        if stored.bandwidth_unit == _unit_of(hardware) and all(self.lines.get(BANDWIDTH, {}).values()):
            usable |= hardware.unrestricted().keys() & {BANDWIDTH}
        lines = {name: line for name, line in self.lines.items() if name in usable}
        if DEFAULT in hardware.modes:
            return {name: line for name, line in lines.items() if name == BANDWIDTH}
        return lines | {c.name: _free_part(lines[c.name], c) for c in hardware.caches if c.foreign and c.name in lines}

    def keep_narrowing(self, before: Schemata, after: Schemata, policy: Policy) -> None:
        """Takes the L3 masks that somebody else has just narrowed for the originals, unless the config sets them."""
        if any(setting.key.resource == "L3" for setting in policy.default.effective):
            return
        lines = dict(self.usable_on(policy.hardware))
        for cache in policy.hardware.level("L3"):
            was, now = before.get(cache.name, {}), after.get(cache.name, {})
            narrowed = {d: mask for d, mask in now.items() if mask and mask != was.get(d) and not mask & ~was.get(d, 0)}
            if narrowed and cache.name in lines:
                lines[cache.name] = {**lines[cache.name], **narrowed}
                self.save(dict(lines), policy.hardware)

    def save(self, lines: Schemata, hardware: Hardware) -> None:
        self.lines = lines
        self.file.store(StoredDefaultGroup(1, schemata.render(lines), _unit_of(hardware)) if lines else None)

    def recovered(self, tree: Tree, policy: Policy) -> Schemata:
        """The saved lines, and those that the tree shows an earlier agent to have changed although none is saved."""
        return {**_earlier_lines(tree, policy), **self.usable_on(policy.hardware)}


def _earlier_lines(tree: Tree, policy: Policy) -> Schemata:
    # Under Observe we make monitoring groups too, so they do not show that a line was ours.
    monitors = () if policy.config.observing else (name for group in tree.values() for name in group.monitors)
    if not any(map(names.is_ours, (*tree, *monitors))):
        return {}
    hardware = policy.hardware
    current: Schemata = tree[DEFAULT].schemata
    lines: dict[str, dict[int, int]] = {}
    exclusive_ways: dict[int, int] = {}
    for cache in hardware.level("L3"):
        exclusive_ways = {domain: _exclusive_ways(tree, cache, domain) for domain in cache.domains}
        if any(exclusive_ways.values()):
            lines[cache.name] = {
                d: _out_of_pool(current[cache.name][d], cache, d, n) for d, n in exclusive_ways.items()
            }
    # What the config overwrote has left no trace. It was most likely the kernel's own value.
    configured = {setting.key.resource for setting in policy.default.effective}
    wanted = policy.default.allocation.at(exclusive_ways, hardware) if configured else {}
    current = as_written(current, wanted, hardware.bandwidth)
    written = (name for name, line in wanted.items() if name[:2] in configured and line == current.get(name))
    return lines | {name: hardware.unrestricted()[name] for name in written}


def _exclusive_ways(tree: Tree, cache: Cache, domain: int) -> int:
    """How many ways the default group has left to our exclusive groups, which lie below it."""
    below = masks.span(0, masks.lowest(tree[DEFAULT].schemata[cache.name][domain]))
    holders = (group for name, group in tree.items() if names.kind_of(name) in (Kind.EXCLUSIVE, Kind.RESERVED))
    held = (group.schemata.get(cache.name, {}).get(domain, 0) for group in holders)
    return max(
        (masks.extract(mask, cache.usable(domain)).bit_length() for mask in held if not mask & ~below), default=0
    )


def _out_of_pool(mask: int, cache: Cache, domain: int, exclusive_ways: int) -> int:
    """The widest mask that `convert.into_pool` turns into this one, so that the next plan changes nothing."""
    usable, pool = cache.usable(domain), convert.shared_pool(cache, domain, exclusive_ways)
    ways, shared, widest = usable.bit_count(), pool.bit_count(), 0
    for start, end in masks.runs(masks.extract(mask, pool)):
        widest |= masks.span(max(0, (start - 1) * ways // shared + 1), end * ways // shared)
    original = masks.deposit(widest, usable)
    if not cache.accepts(original) or convert.into_pool(original, False, cache, domain, exclusive_ways) != mask:
        return mask
    return original


def _free_part(line: Mapping[int, int], cache: Cache) -> dict[int, int]:
    """Another tool may have made some of the saved ways its own since."""
    return {
        domain: convert.clamp(mask, cache.usable(domain), cache) if mask & cache.foreign.get(domain, 0) else mask
        for domain, mask in line.items()
    }


def _unit_of(hardware: Hardware) -> str:
    return hardware.bandwidth.unit.value if hardware.bandwidth else ""
