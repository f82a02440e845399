"""How an amount was rounded to the hardware, in words. An amount that needed no rounding gets none.

Ceilings and fallbacks come after the rounding, and have notes of their own.
"""

import math
from fractions import Fraction

from cachelet.policy import convert, units
from cachelet.policy.rounding import Machine
from cachelet.resctrl.hardware import Bandwidth, Cache, Unit
from cachelet.resctrl.schemata import BANDWIDTH


def describe_rounding(
    amount: units.CacheAmount | units.BandwidthAmount, line: str, domain: int, machine: Machine
) -> str:
    hardware = machine.hardware
    if line == BANDWIDTH:
        assert hardware.bandwidth
        assert isinstance(amount, units.BandwidthAmount)
        return _bandwidth_rounding(amount, hardware.bandwidth, machine.capacity)
    assert isinstance(amount, units.CacheAmount)
    cache = next(cache for cache in hardware.caches if cache.name == line)
    text, ways = _cache_rounding(amount, cache, domain)
    minimum = f"this node grants at least {cache.min_ways} ways" if ways < cache.min_ways else ""
    return "; ".join(filter(None, (text, minimum)))


def _cache_rounding(amount: units.CacheAmount, cache: Cache, domain: int) -> tuple[str, int]:
    """The text, and the number of ways that the amount comes to."""
    if isinstance(amount, units.Mask):
        return "", amount.bits.bit_count()
    if isinstance(amount, units.Ways):
        return "", amount.count
    if isinstance(amount, units.Range):
        low, high = (float(cache.ways * edge / 100) for edge in (amount.low, amount.high))
        text = f"{amount} of {cache.ways} ways runs from {low:.4g} to {high:.4g}; each end rounds up"
        return "" if low.is_integer() and high.is_integer() else text, math.ceil(high) - math.ceil(low)
    if isinstance(amount, units.Percent):
        exact, subject = cache.ways * amount.value / 100, f"{amount} of {cache.ways} ways"
    else:
        way_bytes = cache.way_bytes[domain]
        exact, subject = Fraction(amount.count, way_bytes), f"{amount} in ways of {units.format_bytes(way_bytes)}"
    ways = math.ceil(exact)
    if exact == ways or ways > cache.ways:  # More than the whole cache is cut, and has a note.
        return "", ways
    shown = f"{float(exact):.4g}"
    return f"{subject} is {shown if float(shown) % 1 else float(exact)}, rounded up to {ways}", ways


def _bandwidth_rounding(amount: units.BandwidthAmount, bandwidth: Bandwidth, capacity: units.Rate | None) -> str:
    exact = convert.exact_bandwidth(amount, bandwidth, capacity)
    granted = convert.to_bandwidth(amount, bandwidth, capacity).value
    if exact is None or granted is None or granted == exact or exact > bandwidth.maximum:
        return ""
    converted = isinstance(amount, units.Percent) != (bandwidth.unit is Unit.PERCENT)
    text = "converted by bandwidthCapacity, then " if converted else ""
    if bandwidth.unit is Unit.PERCENT:
        return f"{text}rounded up to this node's steps of {bandwidth.step}%, which start at {bandwidth.minimum}%"
    return f"{text}rounded {'up' if granted > exact else 'down'} to this node's unit, {bandwidth.unit}"
