"""An allocation: a request that is rounded to one machine, and ready to be written."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from cachelet.policy import convert
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.schemata import BANDWIDTH, Schemata

Cell = tuple[str, int]
"""One value of the schemata: the name of its line, and its domain."""

WaysByDomain = Mapping[int, int]
"""A number of ways for each L3 domain."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """Schemata for each number of exclusive ways that an L3 domain may come to have.

    Two allocations are equal only if they are so for every number. Pods that share a group therefore never have to
    be separated when exclusive ways are granted or returned.
    """

    by_exclusive_ways: tuple[Schemata, ...]
    sized: frozenset[Cell] = frozenset()  # The L3 masks that were asked for as a size, not as a range or a mask.
    found: bool = False  # It was read from a group, so its request is unknown.
    guarded: str = ""  # The guard throttles it as this class, so it shares a group with no other.
    throttled: str = ""  # The pods of this CacheThrottle divide its bandwidth limit, so it too shares with no other.

    @property
    def nominal(self) -> Schemata:
        """The schemata while no way is exclusive."""
        return self.by_exclusive_ways[0]

    def at(self, exclusive_ways: WaysByDomain, hardware: Hardware) -> Schemata:
        """The schemata while each L3 domain has the given number of exclusive ways."""
        lines, last = dict(self.nominal), len(self.by_exclusive_ways) - 1
        for cache in hardware.caches:
            counts = exclusive_ways if cache.level == "L3" else {}
            if cache.foreign or any(counts.values()):
                lines[cache.name] = line = {}
                for domain in self.nominal.get(cache.name, ()):
                    count = counts.get(domain, 0)
                    mask = self.by_exclusive_ways[min(count, last)][cache.name][domain]
                    # An allocation that was found, or made for another config or other free ways, may not fit now.
                    pool = convert.shared_pool(cache, domain, count)
                    taken = cache.foreign.get(domain, 0) | cache.usable(domain) & ~pool
                    line[domain] = convert.clamp(mask, pool, cache) if mask & taken else mask
        return lines

    @cached_property
    def _values(self) -> Hashable:
        return (
            self.sized,
            self.guarded,
            self.throttled,
            tuple(
                tuple((name, *sorted(line.items())) for name, line in sorted(schemata.items()))
                for schemata in self.by_exclusive_ways
            ),
        )

    @cached_property
    def _hash(self) -> int:
        return hash(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Allocation) and self._hash == other._hash and self._values == other._values

    def __hash__(self) -> int:
        return self._hash


def is_within(schemata: Schemata, limits: Schemata) -> bool:
    """Whether no value exceeds its limit. A line or a domain that `limits` lacks has no limit."""
    return all(
        value <= limit if name == BANDWIDTH else not value & ~limit
        for name, line in schemata.items()
        for domain, value in line.items()
        if (limit := limits.get(name, {}).get(domain)) is not None
    )
