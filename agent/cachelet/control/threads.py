"""Putting a pod's threads into its groups while they start and exit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cachelet.control.store import Store
from cachelet.resctrl import names
from cachelet.resctrl.port import Membership
from cachelet.resctrl.tree import DEFAULT, read_tasks

# Reading a `tasks` file walks every thread of the machine. It costs as much as asking about this many one by one.
_FEW = 40
_MAX_ROUNDS = 8


@dataclass(frozen=True, slots=True)
class Census:
    """Where a pod's threads are, once as many as possible have been placed."""

    threads: frozenset[int] = frozenset()
    placed: int = 0
    moved: int = 0
    foreign_groups: tuple[str, ...] = ()  # other tools' control groups that hold some
    foreign_monitors: tuple[str, ...] = ()
    churning: bool = False  # threads started during the move, so one may have slipped through


def place(store: Store, target: Membership, list_threads: Callable[[], set[int]]) -> Census:
    """A new thread starts in its creator's group, so the listing is repeated until it shows no new stray."""
    seen: set[int] = set()
    left: dict[int, Membership] = {}
    dead: set[int] = set()
    moved, churning = 0, False
    for round_number in range(_MAX_ROUNDS):
        threads = list_threads()
        new, seen = threads - seen, seen | threads
        churning = churning or bool(round_number and new)
        outside: list[int] = []
        unmonitored: list[int] = []
        gone = False
        for where, tids in _strays(store, target, new):
            if where is None:
                dead.update(tids)
                gone = True  # they may have forked first
            elif names.is_foreign(where.control) or (
                where.control == target.control and names.is_foreign(where.monitor)
            ):
                left |= dict.fromkeys(tids, where)
            elif where.control == target.control and target.monitor:
                unmonitored += tids
            else:
                outside += tids
        if not (outside or unmonitored or gone):
            break
        with store.batch():
            failed = store.write_tasks(target.control, "", outside)
            if target.monitor:
                joining = [tid for tid in outside if tid not in failed] if failed else outside
                failed |= store.write_tasks(target.control, target.monitor, joining + unmonitored)
        dead |= failed
        moved += len(outside) + len(unmonitored) - len(failed)
    threads -= dead
    held = [where for tid, where in left.items() if tid in threads]
    foreign = [where.control for where in held if where.control != target.control]
    monitors = {where.monitor for where in held if where.control == target.control}
    return Census(
        frozenset(threads),
        len(threads) - len(foreign),
        moved,
        tuple(sorted(set(foreign))),
        tuple(sorted(monitors)),
        churning and moved > 0,
    )


def _strays(store: Store, target: Membership, tids: set[int]) -> Iterator[tuple[Membership | None, list[int]]]:
    """The threads that are not in `target`, by their groups. None has the dead ones."""
    unknown = set(tids)
    found: dict[Membership | None, list[int]] = {}
    for tid in sorted(tids) if len(tids) <= _FEW else ():
        try:
            if (where := store.fs.membership(tid)) is None:
                break
        except ProcessLookupError:
            where = None
        unknown.remove(tid)
        if where != target:
            found.setdefault(where, []).append(tid)
    yield from found.items()
    if unknown:
        yield from _strays_by_listing(store, target, unknown)


def _strays_by_listing(store: Store, target: Membership, tids: set[int]) -> Iterator[tuple[Membership, list[int]]]:
    nowhere = target == (DEFAULT, "")  # the default group's own list is by far the dearest to read
    if not nowhere:
        tids -= read_tasks(store.fs, *target)
    suspects = [Membership(name, "") for name in store.tree if names.is_foreign(name) or (nowhere and name)]
    monitors = store.tree[target.control].monitors if target.monitor else ()
    suspects += [Membership(target.control, monitor) for monitor in monitors if names.is_foreign(monitor)]
    for suspect in suspects:
        if tids and (found := tids & read_tasks(store.fs, *suspect)):
            tids -= found
            yield suspect, sorted(found)
    if tids and not nowhere:  # in the default group or one of ours: which, does not change what to write
        yield Membership(names.PREFIX, ""), sorted(tids)
