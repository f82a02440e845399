"""Putting a pod's threads into its groups while they start and exit."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cachelet.control.store import Store
from cachelet.resctrl import names
from cachelet.resctrl.port import Membership
from cachelet.resctrl.tree import DEFAULT, read_tasks

# Reading a `tasks` file walks every thread of the machine. It costs as much as asking about this many one by one.
FEW = 40
MAX_ROUNDS = 8


@dataclass(frozen=True, slots=True)
class ThreadCounts:
    """Where a pod's threads are, once as many as possible have been placed."""

    tids: frozenset[int] = frozenset()
    placed: int = 0
    moved: int = 0
    foreign_groups: tuple[str, ...] = ()  # other tools' control groups that hold some, fullest first
    foreign_monitors: tuple[str, ...] = ()
    changing: bool = False  # Threads started during the move, so one may have been missed.

    def foreign_owner(self) -> str:
        """The other tool's group that the pod runs in, if none of its threads is in the group that we chose."""
        return self.foreign_groups[0] if self.foreign_groups and not self.placed else ""


def place(store: Store, target: Membership, list_threads: Callable[[], set[int]]) -> ThreadCounts:
    """A new thread starts in its creator's group, so the listing is repeated until no new thread is misplaced."""
    seen: set[int] = set()
    left: dict[int, Membership] = {}
    dead: set[int] = set()
    moved, changing = 0, False
    for round_number in range(MAX_ROUNDS):
        threads = list_threads()
        new, seen = threads - seen, seen | threads
        changing = changing or bool(round_number and new)
        outside: list[int] = []
        unmonitored: list[int] = []
        gone = False
        for where, tids in _misplaced(store, target, new):
            if where is None:
                dead.update(tids)
                gone = True  # They may have forked first.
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
    return ThreadCounts(
        frozenset(threads),
        len(threads) - len(foreign),
        moved,
        tuple(name for name, _ in Counter(sorted(foreign)).most_common()),
        tuple(sorted(monitors)),
        changing and moved > 0,
    )


def _misplaced(store: Store, target: Membership, tids: set[int]) -> Iterator[tuple[Membership | None, list[int]]]:
    """The threads that are not in `target`, by their groups. The key None has those that have exited."""
    unknown = set(tids)
    found: dict[Membership | None, list[int]] = {}
    for tid in sorted(tids) if len(tids) <= FEW else ():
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
        yield from _misplaced_by_listing(store, target, unknown)


def _misplaced_by_listing(store: Store, target: Membership, tids: set[int]) -> Iterator[tuple[Membership, list[int]]]:
    in_default = target == (DEFAULT, "")  # The default group's own list is by far the slowest to read.
    if not in_default:
        tids -= read_tasks(store.fs, *target)
    candidates = [Membership(name, "") for name in store.tree if names.is_foreign(name) or (in_default and name)]
    monitors = store.tree[target.control].monitors if target.monitor else ()
    candidates += [Membership(target.control, monitor) for monitor in monitors if names.is_foreign(monitor)]
    for candidate in candidates:
        if tids and (found := tids & read_tasks(store.fs, *candidate)):
            tids -= found
            yield candidate, sorted(found)
    if tids and not in_default:  # They are in the default group or one of ours, and the write is the same.
        yield Membership(names.PREFIX, ""), sorted(tids)
