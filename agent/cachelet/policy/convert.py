"""Converts one amount for one machine: to a mask, or to a bandwidth in the kernel's unit."""

import math
from fractions import Fraction
from typing import NamedTuple

from cachelet.outcome import Note, Reason
from cachelet.policy import units
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Bandwidth, Cache, Unit

# Koordinator takes a percentage on AMD as a share of this.
_AMD_CAPACITY = units.Rate(20_000_000_000)


class Converted(NamedTuple):
    value: int | None  # None if the amount cannot be used on this machine at all.
    note: Note | None = None


def to_mask(amount: units.CacheAmount, cache: Cache, domain: int) -> Converted:
    if isinstance(amount, units.Mask):
        return _literal(amount, cache)
    if isinstance(amount, units.Range):
        start, end = (math.ceil(cache.ways * edge / 100) for edge in (amount.low, amount.high))
        return Converted(masks.widen(start, end, cache.min_ways, cache.ways))
    if isinstance(amount, units.Percent):
        count = math.ceil(cache.ways * amount.value / 100)
    elif isinstance(amount, units.Ways):
        count = amount.count
    elif way := cache.way_bytes.get(domain):
        count = masks.ceil_div(amount.count, way)
        if amount.count < (way + 1) * cache.ways:  # The kernel rounds a way's size down.
            count = min(count, cache.ways)
    else:
        problem = f"{amount} cannot be turned into ways, as this node shows no cache size; use a percentage or ways"
        return Converted(None, Note(Reason.UNCONVERTIBLE_UNIT, problem))
    if count <= cache.ways:
        return Converted(masks.span(0, max(count, cache.min_ways)))
    whole = (
        units.Ways(cache.ways) if isinstance(amount, units.Ways) else units.Bytes(cache.way_bytes[domain] * cache.ways)
    )
    problem = f"{amount} is more than this node's {whole} per {cache.level} domain; ask for less, or use a percentage"
    return Converted(cache.full, Note(Reason.TOO_LARGE, problem))


def _literal(amount: units.Mask, cache: Cache) -> Converted:
    mask, note = amount.bits & cache.full, None
    if mask != amount.bits:
        problem = f"{amount} reaches beyond this node's {cache.ways} {cache.level} ways; use a range such as 20-80%"
        note = Note(Reason.TOO_LARGE, problem)
    if not mask:
        return Converted(None, note)
    if not cache.accepts(mask) and len(masks.runs(mask)) > 1:
        mask = masks.longest_run(mask)
        problem = f"this node does not take the gaps in {amount}, so its longest run is used; write a contiguous mask"
        note = Note(Reason.UNSUPPORTED_MASK, problem)
    if not cache.accepts(mask):
        mask = masks.widen(*masks.runs(mask)[0], cache.min_ways, cache.ways)
    return Converted(mask, note)


def to_bandwidth(amount: units.BandwidthAmount, bandwidth: Bandwidth, capacity: units.Rate | None) -> Converted:
    exact = exact_bandwidth(amount, bandwidth, capacity)
    if exact is None:
        problem = f"{amount} cannot be converted to this node's unit ({bandwidth.unit}); set bandwidthCapacity"
        return Converted(None, Note(Reason.UNCONVERTIBLE_UNIT, problem))
    whole = math.ceil(exact) if bandwidth.unit is Unit.PERCENT else math.floor(exact)
    return Converted(round_bandwidth(whole, bandwidth))


def exact_bandwidth(
    amount: units.BandwidthAmount, bandwidth: Bandwidth, capacity: units.Rate | None
) -> Fraction | None:
    """The amount in the kernel's unit, before any rounding. None if that takes a capacity, and there is none."""
    capacity = capacity or (_AMD_CAPACITY if bandwidth.unit is Unit.EIGHTHS else None)
    per_unit = bandwidth.unit.bytes_per_second
    if isinstance(amount, units.Rate):
        if per_unit:
            return Fraction(amount.bytes_per_second, per_unit)
        return Fraction(amount.bytes_per_second * 100, capacity.bytes_per_second) if capacity else None
    if amount.value == 100:
        return Fraction(bandwidth.maximum)
    if not per_unit:
        return amount.value
    return capacity.bytes_per_second * amount.value / 100 / per_unit if capacity else None


def round_bandwidth(value: int, bandwidth: Bandwidth) -> int:
    """Rounds up to a value that the kernel stores unchanged. That is never 0."""
    stepped = masks.ceil_div(max(value, bandwidth.minimum), bandwidth.step) * bandwidth.step
    return min(stepped, bandwidth.maximum)


def scale(mask: int, ways: int, fewer: int, min_ways: int) -> int:
    """A mask of `ways`, as the same share of `fewer`. Disjoint masks stay so, unless one must grow to `min_ways`."""
    scaled = 0
    for run in masks.runs(mask):
        start, end = (masks.ceil_div(edge * fewer, ways) for edge in run)
        scaled |= masks.widen(start, end, min_ways, fewer)
    return scaled


def shared_pool(cache: Cache, domain: int, exclusive_ways: int) -> int:
    """The usable ways above the lowest `exclusive_ways` of them. It always has enough for a mask."""
    usable = cache.usable(domain)
    ways = usable.bit_count()
    return masks.deposit(masks.span(min(exclusive_ways, ways - cache.min_ways), ways), usable)


def into_pool(mask: int, sized: bool, cache: Cache, domain: int, exclusive_ways: int) -> int:
    """Moves a mask into the shared pool.

    A size keeps its number of ways. A range or a literal mask is scaled, so that disjoint ones stay disjoint. A mask
    that another tool's ways part from the usable ones stays where it is.
    """
    if not exclusive_ways or not mask & (usable := cache.usable(domain)):
        return mask
    pool = shared_pool(cache, domain, exclusive_ways)
    if sized:
        return masks.deposit(masks.span(0, mask.bit_count()), pool)
    return masks.deposit(scale(masks.extract(mask, usable), usable.bit_count(), pool.bit_count(), cache.min_ways), pool)


def out_of_pool(mask: int, cache: Cache, domain: int, exclusive_ways: int) -> int:
    """A position that `into_pool` scales to this mask. A mask that is not in the pool is returned as it is."""
    usable, pool = cache.usable(domain), shared_pool(cache, domain, exclusive_ways)
    if mask & ~pool:
        return mask
    ways, shared = usable.bit_count(), pool.bit_count()
    runs = masks.runs(masks.extract(mask, pool))
    return masks.deposit(sum(masks.span(start * ways // shared, end * ways // shared) for start, end in runs), usable)


def clamp(mask: int, limit: int, cache: Cache) -> int:
    """The part of a mask inside `limit`, or `limit` itself if too little remains."""
    return mask & limit if cache.accepts(mask & limit) else limit
