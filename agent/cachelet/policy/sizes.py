"""Where a size lies that a pod asks for in place of the ways that it would otherwise have."""

from dataclasses import dataclass

from cachelet.outcome import Note, Reason, State
from cachelet.policy.allocation import Allocation
from cachelet.policy.config import Sizes
from cachelet.policy.document import quote
from cachelet.policy.request import Request
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Cache


@dataclass(frozen=True)
class SizeRule:
    sizes: Sizes
    overrides: Request  # The rule is only for these settings. A class's own size always counts from the lowest way.
    base: Allocation  # What the pod would have without them.
    class_name: str  # Empty if `base` is not a class's.

    def place(self, mask: int, cache: Cache, domain: int, exclusive_ways: int) -> tuple[int, Note | None]:
        """`mask` is the size, counted from the lowest way of the shared pool."""
        base, count = self.base.by_exclusive_ways[exclusive_ways][cache.name][domain], mask.bit_count()
        if self.sizes is Sizes.FROM_LOWEST_WAY:
            return mask, None
        if count <= base.bit_count():
            lowest_ways = _lowest_ways(base, count)
            return lowest_ways if cache.accepts(lowest_ways) else base, None
        if not self.class_name:
            usable = cache.usable(domain)
            if not base & usable:  # Another tool's ways leave it no room to grow.
                return mask, None
            start = min(masks.lowest(masks.extract(base, usable)), usable.bit_count() - count)
            return masks.deposit(masks.span(start, start + count), usable), None
        problem = f"needs {count} ways, and is cut to the {base.bit_count()} of the class {quote(self.class_name)}"
        if count > self.base.nominal[cache.name][domain].bit_count():
            return base, Note(Reason.TOO_LARGE, problem)
        return base, Note(Reason.POOL_TOO_SMALL, f"{problem} while others are exclusive")

    def warning(self, granted: int, line: str, domain: int, exclusive_ways: int) -> Note | None:
        if not self.class_name or not granted & ~self.base.by_exclusive_ways[exclusive_ways][line][domain]:
            return None
        problem = (
            f"a size counts from the lowest way, so it reaches outside the ways of the class {quote(self.class_name)}, "
            "where it may share those of another; `sizes: WithinClass` in the config keeps it inside"
        )
        return Note(Reason.OUTSIDE_CLASS, problem, State.APPLIED)


def _lowest_ways(mask: int, count: int) -> int:
    while mask.bit_count() > count:
        mask ^= 1 << (mask.bit_length() - 1)
    return mask
