"""Capacity bit masks, as ranges of cache ways. Bit 0 is way 0."""

from functools import lru_cache


def span(start: int, end: int) -> int:
    """Returns the mask of the ways from `start` up to, not including, `end`."""
    return (1 << end) - (1 << start) if end > start else 0


def lowest(mask: int) -> int:
    """Returns the first way of a mask that is not empty."""
    return (mask & -mask).bit_length() - 1


def runs(mask: int) -> list[tuple[int, int]]:
    """Returns the contiguous spans of a mask, lowest first."""
    found = []
    while mask:
        start = lowest(mask)
        end = lowest(mask + (1 << start))
        found.append((start, end))
        mask &= ~span(start, end)
    return found


def longest_run(mask: int) -> int:
    return max((span(*run) for run in runs(mask)), key=int.bit_count, default=0)


def widen(start: int, end: int, minimum: int, ways: int) -> int:
    """Returns the span, grown downward and then upward until it has `minimum` of `ways`."""
    start = max(0, min(start, end - minimum))
    return span(start, min(ways, max(end, start + minimum)))


@lru_cache(maxsize=1024)
def deposit(mask: int, ways: int) -> int:
    """Returns the mask whose bit n has moved to the nth lowest of `ways`, like the PDEP instruction."""
    result = 0
    for start, end in runs(ways):
        result |= (mask << start) & span(start, end)
        mask >>= end - start
    return result


def extract(mask: int, ways: int) -> int:
    """The reverse of `deposit`. What lies outside `ways` is dropped."""
    result = 0
    for start, end in reversed(runs(ways)):
        result = result << (end - start) | (mask & span(start, end)) >> start
    return result


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
