"""Choosing the limits to try, without I/O."""

from math import ceil

from cachelet.policy.units import format_rate
from cachelet.resctrl import masks, names
from cachelet.resctrl.hardware import Bandwidth, Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.tree import Tree
from cachelet.tools.verify.samples import Limit
from cachelet.tools.verify.scratch import GROUP

Masks = dict[str, dict[int, int]]

_PERCENTAGES = (10, 20, 30, 50, 70)
_HIGHEST_SHARE = 0.75


def bandwidth_limits(bandwidth: Bandwidth, full_speed: float) -> dict[Limit, int]:
    """Each limit with its value in the schemata, lowest first. `full_speed` is the work's on one domain."""
    unit_bytes = bandwidth.unit.bytes_per_second
    step = max(bandwidth.step, bandwidth.kernel_step)
    full = max(1, full_speed) / unit_bytes if unit_bytes else 100
    limits = {}
    for percent in _PERCENTAGES:
        value = max(bandwidth.minimum, ceil(full * percent / 100 / step) * step)
        if value / full <= _HIGHEST_SHARE:
            limits[Limit(format_rate(value * unit_bytes) if unit_bytes else f"{value}%", value / full)] = value
    return limits


def wide_masks(hardware: Hardware, tree: Tree) -> Masks:
    """The ways that the kernel gave the scratch group, less those that pods have to themselves."""
    taken = [group.schemata for name, group in tree.items() if names.kind_of(name) is Kind.EXCLUSIVE]
    wide: Masks = {}
    for cache in hardware.level("L3"):
        for domain, given in tree[GROUP].schemata[cache.name].items():
            # The kernel gives a new group the lowest run of free ways, which may be the shortest.
            free = cache.usable(domain) if domain in cache.foreign else given
            for lines in taken:
                # On a domain where it has no ways of its own, an exclusive group has the shared pool.
                if (mask := lines.get(cache.name, {}).get(domain, 0)) & tree[""].schemata[cache.name][domain] == 0:
                    free &= ~mask
            run = masks.longest_run(free)
            wide.setdefault(cache.name, {})[domain] = run if cache.accepts(run) else given
    return wide


def narrow_masks(hardware: Hardware, wide: Masks) -> Masks:
    """The fewest ways that the node accepts, from the low end, since devices fill the highest."""
    return {
        cache.name: {
            domain: masks.span(masks.lowest(mask), masks.lowest(mask) + cache.min_ways)
            for domain, mask in wide[cache.name].items()
        }
        for cache in hardware.level("L3")
    }
