"""Moves a mask off the ways that other tools' exclusive and pseudo-locked groups hold, which the kernel denies us."""

from cachelet.outcome import Note, Reason, State
from cachelet.policy import convert, units
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Cache, Hardware
from cachelet.resctrl.tree import label


def avoid_foreign_ways(
    mask: int, amount: units.CacheAmount, cache: Cache, domain: int, hardware: Hardware
) -> tuple[int, Note | None]:
    """A size keeps its number of ways, a range is scaled, and a literal mask keeps those of its ways that are free."""
    usable, held = cache.usable(domain), cache.foreign.get(domain, 0)
    if usable == cache.full:
        return mask, None
    count, cause = usable.bit_count(), f"the {cache.level} ways that another tool holds in {holders(hardware)}"
    if isinstance(amount, units.Size):
        granted = masks.deposit(masks.span(0, mask.bit_count()), usable)
        in_a_row = "" if usable | held == cache.full else " in a row"
        problem = f"needs {mask.bit_count()} ways, and {cause} leave only {count}{in_a_row}"
        return granted, Note(Reason.FOREIGN_WAYS, problem) if mask.bit_count() > count else None
    scaled = masks.deposit(convert.scale(mask, cache.ways, count, cache.min_ways), usable)
    if isinstance(amount, units.Mask):
        if not mask & held:
            return mask, None
        if free := cache.accepted_part(mask & ~held):
            return free, Note(Reason.FOREIGN_WAYS, f"{amount} is cut by {cause}")
        return scaled, Note(Reason.FOREIGN_WAYS, f"{amount} is moved off {cause}, and may overlap another mask")
    if scaled.bit_count() > convert.scale(mask, cache.ways, count, 0).bit_count():
        problem = f"{cause} leave too few to keep {amount} apart from the range beside it"
        return scaled, Note(Reason.FOREIGN_WAYS, problem)
    return scaled, Note(Reason.SCALED, f"scaled into {count} of {cache.ways} ways, to avoid {cause}", State.APPLIED)


def holders(hardware: Hardware) -> str:
    """The names of the groups that hold such ways."""
    return ", ".join(label(name) for name, mode in hardware.modes.items() if mode.holds_ways)


def why_no_new_group(hardware: Hardware) -> str:
    """Empty unless mkdir must fail. The kernel gives a new group the lowest run of free ways, however short it is."""
    for cache in hardware.caches:
        for domain, held in cache.foreign.items():
            start, end = next(iter(masks.runs(cache.full & ~held)), (0, 0))
            if end - start < cache.min_ways:
                return (
                    f"the ways that another tool holds in {holders(hardware)} leave too few at the low end of "
                    f"{cache.level} domain {domain} for the kernel to make a group"
                )
    return ""
