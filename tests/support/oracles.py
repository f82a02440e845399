"""What docs/annotations.md and docs/config.md promise, worked out with sets of ways and none of the product's code.

A `tree` maps group names to objects with `schemata`, and a `config` is the plain data of the config file.
"""

import re
from collections import Counter, namedtuple
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import lru_cache
from itertools import combinations
from math import ceil, floor

_BYTES = {"Mi": 2**20, "Gi": 2**30, "B/s": 1, "MB/s": 10**6, "GB/s": 10**9}
_KERNEL_UNITS = {"1/8 GB/s": 125_000_000, "MiB/s": 2**20}
_KEYS = {"L3": ["cache"], "L3CODE": ["code", "cache"], "L3DATA": ["data", "cache"], "MB": ["bandwidth"]}
_KEYS |= {"L2": ["l2"], "L2CODE": ["l2Code", "l2"], "L2DATA": ["l2Data", "l2"]}

_CacheDomain = namedtuple("_CacheDomain", "ways min_ways sparse way_bytes")


@lru_cache(4096)
def ways_in(mask):
    return frozenset(way for way in range(mask.bit_length()) if mask >> way & 1)


def l3_ways(group):
    """Every (domain, way) that a group can fill."""
    lines = (line for name, line in group.schemata.items() if name in ("L3", "L3CODE", "L3DATA"))
    return {(domain, way) for line in lines for domain, mask in line.items() for way in ways_in(mask)}


def is_exclusive(name):
    return name.startswith("cachelet-exclusive-")


def exclusive_overlaps(tree, names):
    """The pairs among these groups that share a way although one of them is exclusive."""
    pairs = [pair for pair in combinations(names, 2) if any(map(is_exclusive, pair))]
    ways = {name: l3_ways(tree[name]) for name in set().union(*pairs)}
    return [(one, other) for one, other in pairs if ways[one] & ways[other]]


def ceiling_of(config, namespace):
    for rule in config.get("namespaces") or ():
        patterns = [rule["match"]] if isinstance(rule["match"], str) else rule["match"]
        if any(fnmatchcase(namespace, pattern) for pattern in patterns):
            return rule.get("ceiling") or {}
    return {}


def above_ceiling(config, hardware, namespace, tree, group, count_only=False):
    """The (line, domain) of each value of a group that exceeds the namespace's ceiling.

    With `count_only`, or for an exclusive group, only the number of L3 ways is compared, and not where they lie.
    """
    ceiling, caches = ceiling_of(config, namespace), {cache.name: cache for cache in hardware.caches}
    exclusive = {cell for name in tree if _holds_exclusive_ways(name, tree, hardware) for cell in l3_ways(tree[name])}
    counts, above = Counter(domain for domain, _ in exclusive), []
    for name, line in tree[group].schemata.items():
        for domain, value in line.items():
            amounts = _amounts(ceiling, name, domain)
            if name == "MB":
                within = value <= _allowed_bandwidth(amounts, hardware.bandwidth, config.get("bandwidthCapacity"))
            elif name.startswith("L3") and (count_only or is_exclusive(group)):
                within = len(ways_in(value)) <= len(_allowed_ways(amounts, _cache_domain(caches[name], domain), 0))
            else:
                count = counts[domain] if name.startswith("L3") else 0
                within = ways_in(value) <= _allowed_ways(amounts, _cache_domain(caches[name], domain), count)
            above += [] if within else [(name, domain)]
    return above


def _holds_exclusive_ways(name, tree, hardware):
    """A reservation of only a slot has the shared pool, which always includes the highest way."""
    if name.startswith("cachelet-reserved-"):
        return not any(way == cache.ways - 1 for _, way in l3_ways(tree[name]) for cache in hardware.level("L3"))
    return is_exclusive(name)


def _amounts(allocation, line, domain):
    """The amounts that could decide one value, the most specific first."""
    given = (allocation[key] for key in _KEYS[line] if key in allocation)
    by_domain = (each if isinstance(each, dict) else {"all": each} for each in given)
    return tuple(each[key] for each in by_domain for key in (str(domain), "all") if key in each)


def _number_and_unit(amount):
    number, unit = re.fullmatch(r"(\d+)(\D+)", amount).groups()
    return Fraction(number), unit


def _cache_domain(cache, domain):
    return _CacheDomain(cache.ways, cache.min_ways, cache.sparse, cache.way_bytes.get(domain))


@lru_cache(4096)
def _allowed_ways(amounts, cache, exclusive):
    pool = cache.ways - exclusive
    for amount in amounts:
        if amount.startswith("0x") or "-" in amount:
            runs = _position(amount, cache)
            scaled = ([ceil(Fraction(edge * pool, cache.ways)) for edge in run] for run in runs)
            ways = {way for start, end in scaled for way in range(*_widened(start, end, cache))}
        else:
            ways = set(range(min(_size(amount, cache), pool)))
        if ways:
            return {exclusive + way for way in ways}
    return set(range(exclusive, cache.ways))


def _size(amount, cache):
    """The number of ways, or 0 if the machine cannot convert the amount."""
    number, unit = _number_and_unit(amount)
    if unit in _BYTES and not cache.way_bytes:
        return 0
    if unit in _BYTES:
        number = number * _BYTES[unit] / cache.way_bytes
    return max(ceil(number * cache.ways / 100 if unit == "%" else number), cache.min_ways)


def _position(amount, cache):
    """The (start, end) of each run of ways in a range or a mask."""
    if "-" in amount:
        return [_widened(*(ceil(Fraction(edge) * cache.ways / 100) for edge in amount[:-1].split("-")), cache)]
    bits = f"{int(amount, 16):064b}"[::-1][: cache.ways]
    runs = [match.span() for match in re.finditer("1+", bits)]
    if runs and not cache.sparse:
        runs = [max(runs, key=lambda run: run[1] - run[0])]
    return [_widened(*run, cache) for run in runs]


def _widened(start, end, cache):
    start = max(0, min(start, end - cache.min_ways))
    return start, max(end, start + cache.min_ways)


@lru_cache(4096)
def _allowed_bandwidth(amounts, bandwidth, capacity):
    if capacity := capacity or ("20GB/s" if bandwidth.unit == "1/8 GB/s" else None):
        number, unit = _number_and_unit(capacity)
        capacity = number * _BYTES[unit]
    kernel_unit = _KERNEL_UNITS.get(bandwidth.unit)
    for amount in amounts:
        number, unit = _number_and_unit(amount)
        if amount == "100%":
            break
        if (unit == "%") == bool(kernel_unit) and not capacity:
            continue  # A percentage and a rate convert into each other only through the capacity.
        if kernel_unit:
            value = floor((capacity * number / 100 if unit == "%" else number * _BYTES[unit]) / kernel_unit)
        else:
            value = number if unit == "%" else number * _BYTES[unit] * 100 / capacity
        return ceil(Fraction(max(value, bandwidth.minimum), bandwidth.step)) * bandwidth.step
    return bandwidth.maximum
