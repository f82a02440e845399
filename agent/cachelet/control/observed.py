"""A workload's threads under Observe. They leave our control groups, and never leave another tool's.

The kernel lets a thread into a monitoring group only if it is in that group's parent already. So joining one cannot
change an allocation, even if another tool moves the thread at the same moment.
"""

import errno
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from cachelet.control.store import Store
from cachelet.control.threads import FEW, MAX_ROUNDS, ThreadCounts
from cachelet.resctrl import names
from cachelet.resctrl.port import Membership
from cachelet.resctrl.tree import DEFAULT, read_tasks

_OVERTAKEN = (errno.EINVAL, errno.ENOENT, errno.ENODEV)  # Another tool has just moved a thread, or removed its group.


def follow(
    store: Store, before: Membership, list_threads: Callable[[], set[int]], monitor_under: Callable[[str], str]
) -> tuple[str, ThreadCounts]:
    """Measure threads where they are. Returns their control group, and how many of them it has.

    `monitor_under` brings the workload's monitoring group under a control group, and returns its name if it has one.
    """
    own, dead = before, set[int]()
    for _ in range(MAX_ROUNDS):  # A thread may start outside the monitoring group while its creator is moved.
        found = _locate(store, list_threads() - dead, own)
        if limited := sorted(tid for tid, where in found.items() if names.is_ours(where.control)):
            dead |= store.write_tasks(DEFAULT, "", limited)
            continue
        control = _choose_parent(found, own.control)
        own = Membership(control, monitor_under(control) if control in store.tree else "")
        outside = (tid for tid, where in found.items() if where.control == control and where != own)
        joining = sorted(tid for tid in outside if not names.is_foreign(found[tid].monitor))
        if not (own.monitor and joining):
            break
        try:
            dead |= store.write_tasks(*own, joining)
        except OSError as error:
            if error.errno not in _OVERTAKEN:
                raise
    inside = [where for where in found.values() if where.control == own.control]
    monitors = sorted({where.monitor for where in inside if names.is_foreign(where.monitor)})
    return own.control, ThreadCounts(frozenset(found), len(inside), foreign_monitors=tuple(monitors))


def _choose_parent(found: Mapping[int, Membership], current: str) -> str:
    """The control group with most of the threads. A move costs an RMID, so it takes twice as many to cause one."""
    current = current if names.is_foreign(current) else DEFAULT
    counts = Counter(sorted(where.control for where in found.values()))
    counts[DEFAULT] -= 1  # A runtime leaves the idle pause process there when it gives the containers a class.
    fullest, most = counts.most_common(1)[0]
    if most <= 0:
        return DEFAULT if found else current
    return fullest if most >= 2 * counts[current] else current


def _locate(store: Store, tids: set[int], own: Membership) -> dict[int, Membership]:
    if len(tids) > FEW:
        return _locate_by_listing(store, tids, own)
    found = {}
    for tid in tids:
        with suppress(ProcessLookupError):
            if (where := store.fs.membership(tid)) is None:
                return _locate_by_listing(store, tids, own)
            found[tid] = where
    return found


def _locate_by_listing(store: Store, tids: set[int], own: Membership) -> dict[int, Membership]:
    found = dict.fromkeys(tids & read_tasks(store.fs, *own), own) if own.monitor else {}
    # The default group's own list is by far the slowest to read, so it is taken to have the rest.
    for control in sorted(store.tree, key=lambda name: name == DEFAULT):
        inside = tids - found.keys()
        if inside and control != DEFAULT:
            inside &= read_tasks(store.fs, control)
        for monitor in filter(names.is_foreign, store.tree[control].monitors) if inside else ():
            found |= dict.fromkeys(inside & read_tasks(store.fs, control, monitor), Membership(control, monitor))
        found |= dict.fromkeys(inside - found.keys(), Membership(control, ""))
    return found
