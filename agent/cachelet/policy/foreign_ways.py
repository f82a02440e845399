"""Moves a mask off the ways that other tools' exclusive and pseudo-locked groups hold, which the kernel denies us."""

from cachelet.outcome import Note, Reason, State
from cachelet.policy import convert, units
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Cache, Hardware
from cachelet.resctrl.tree import label


def avoid_foreign_ways(
    mask: int, amount: units.CacheAmount, cache: Cache, domain: int, hardware: Hardware
) -> tuple[int, Note | None]:
    """A mask that has no such way stays, as in release 21cb34e. Else a size is moved, and a position is cut.

    Scaling a position would push it into the one beside it, which stays.
    """
    usable, held = cache.usable(domain), cache.foreign.get(domain, 0)
    if usable == cache.full or not mask & held:
        return mask, None
    count, cause = usable.bit_count(), f"the {cache.level} ways that another tool holds in {holders(hardware)}"
    moved = into_usable(mask, isinstance(amount, units.Size), cache, domain)
    if isinstance(amount, units.Size):
        in_a_row = "" if usable | held == cache.full else " in a row"
        problem = f"needs {mask.bit_count()} ways, and {cause} leave only {count}{in_a_row}"
        return moved, Note(Reason.FOREIGN_WAYS, problem) if mask.bit_count() > count else None
    free = cache.accepted_part(mask & ~held)
    if not free:  # Any more than the narrowest mask could be more than a wider position is left with.
        below = (usable & masks.span(0, masks.lowest(mask))).bit_count()
        nearest = masks.deposit(masks.widen(below, below, cache.min_ways, count), usable)
        return nearest, Note(Reason.FOREIGN_WAYS, f"{amount} is moved off {cause}, and may overlap another mask")
    if isinstance(amount, units.Range) and free.bit_count() >= moved.bit_count():
        return free, Note(Reason.SCALED, f"has its share of the {count} ways that {cause} leave", State.APPLIED)
    return free, Note(Reason.FOREIGN_WAYS, f"{amount} is cut by {cause}")


def into_usable(mask: int, sized: bool, cache: Cache, domain: int) -> int:
    """A size keeps its number of ways, from the lowest usable one. A position gets the same share of those."""
    usable = cache.usable(domain)
    if sized:
        return masks.deposit(masks.span(0, mask.bit_count()), usable)
    return masks.deposit(convert.scale(mask, cache.ways, usable.bit_count(), cache.min_ways), usable)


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
