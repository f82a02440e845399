"""How goresctrl divides one cache among partitions, and a partition among classes."""

from collections.abc import Mapping, Sequence

from cachelet.errors import InputError
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Cache
from cachelet.tools.imports.goresctrl_file import CDP_PARTS, PERCENTAGES, UNIFIED, Section, Share, Shares

PartitionMasks = Mapping[str, Mapping[str, int]]  # by unified, code or data, then by partition, a mask


def divide(partitions: Sequence[Section], cache: Cache, domain: int) -> PartitionMasks:
    """The values for code and data are checked even without CDP, where they have no effect."""
    asked = {partition.name: _shares(partition, cache, domain) for partition in partitions}
    partition_masks = {}
    for part in (UNIFIED, *CDP_PARTS):
        shares = {name: given[part] for name, given in asked.items() if part in given}
        if not shares:
            continue
        subject = f"{cache.level} id {domain}" + ("" if part == UNIFIED else f" ({part})")
        for partition in partitions:
            if partition.name not in shares:
                raise partition.field.error(f"has no value for {subject}; all partitions must give one, or none")
        by_mask = next(iter(shares.values())).mask != 0
        for share in shares.values():
            if share.is_range:
                raise share.field.error("only a class may have a range; give a partition one percentage, or a mask")
            if bool(share.mask) != by_mask:
                raise share.field.error(
                    f"masks and percentages are mixed for {subject}; use one kind in all partitions"
                )
        partition_masks[part] = _disjoint(shares, subject) if by_mask else _proportional(shares, cache, subject)
    return partition_masks


def class_mask(
    rdt_class: Section, partition: Section, partition_masks: PartitionMasks, cache: Cache, domain: int
) -> int:
    part = cache.name[2:].lower() or UNIFIED
    granted = partition_masks.get(part) or partition_masks.get(UNIFIED)
    if not granted:
        return cache.full
    if not (base := granted[partition.name]):
        raise rdt_class.field.error(f"its partition's share of {cache.name} id {domain} rounds to no way; give it more")
    shares = _shares(rdt_class, cache, domain)
    share, ways = shares.get(part) or shares.get(UNIFIED) or Share(rdt_class.field), base.bit_count()
    if not share.high:
        raise share.field.expected(PERCENTAGES)
    start, end = (share.low - 1) * ways // 100, (share.high - 1) * ways // 100 + 1
    mask = (share.mask or masks.widen(start, end, cache.min_ways, ways)) << masks.lowest(base)
    if mask & ~base:
        raise share.field.error(f"{share.mask:#x} does not fit in the {ways} ways of its partition on id {domain}")
    if mask & ~cache.full:
        problem = f"{base:#x} reaches beyond this node's {cache.ways} {cache.level} ways"
        raise partition.caches[cache.level].field.error(problem)
    return mask


def _shares(section: Section, cache: Cache, domain: int) -> Shares:
    allocation = section.caches.get(cache.level)
    return allocation.at(domain) or {UNIFIED: Share(allocation.field)} if allocation else {}


def _disjoint(shares: Mapping[str, Share], subject: str) -> dict[str, int]:
    used = 0
    for share in shares.values():
        if overlap := share.mask & used:
            raise share.field.error(f"shares the ways {overlap:#x} of {subject} with another partition")
        used |= share.mask
    return {name: share.mask for name, share in shares.items()}


def _proportional(shares: Mapping[str, Share], cache: Cache, subject: str) -> dict[str, int]:
    total = sum(share.high for share in shares.values())
    if total > 100:
        raise InputError(f"partitions: their shares of {subject} total {total}%; the most is 100%")
    left = budget = total * cache.ways // 100
    counts: dict[str, int] = {}
    for name in sorted(shares, key=lambda name: (shares[name].high, name)):
        if left < cache.min_ways or not budget:
            problem = f"leaves this partition {left} of the {cache.ways} ways of {subject}, which is too few"
            raise shares[name].field.error(f"rounding {problem}; give it more, or have fewer partitions")
        fair = shares[name].high * left // max(1, left * total // budget)
        counts[name] = left if len(counts) == len(shares) - 1 else min(max(fair, cache.min_ways), left)
        left -= counts[name]
    partition_masks, start = {}, 0
    for name in sorted(counts):
        partition_masks[name] = masks.span(start, start := start + counts[name])
    return partition_masks
