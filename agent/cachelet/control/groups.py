"""Bringing the control groups to a layout, in an order that is safe after every single write.

Exclusive ways never overlap another group that has threads, and no pod is ever in a group that is being rewritten
for others.
"""

import errno
import logging
from collections.abc import Callable
from contextlib import suppress

from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.exclusive import ExclusiveDomains
from cachelet.control.rmids import Rmids
from cachelet.control.store import Store
from cachelet.planner.layout import Layout
from cachelet.planner.ways import l3_masks
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.rounding import as_written
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT, label
from cachelet.service.backoff import Backoff
from cachelet.status.counts import Counts

log = logging.getLogger(__name__)

Leaving = Callable[[str], list[str]]
"""Gives the uids of the pods that must leave a group."""

MoveOut = Callable[[str, str], bool]
"""Moves the pod with a uid out of a group, and returns whether it left."""

_ROUNDING = 2  # Vendors' MPAM kernels read a bandwidth back this far off, although they say that their step is 1.


class Groups:
    def __init__(
        self,
        store: Store,
        backup: DefaultGroupBackup,
        rmids: Rmids,
        backoff: Backoff[str],
        counts: Counts,
        empty: set[str],
    ) -> None:
        self._store, self._backup, self._rmids, self._counts = store, backup, rmids, counts
        self.backoff = backoff  # the groups that the kernel refuses to make, write or remove
        self.empty = empty  # No thread is in these, so their masks harm nobody.
        self._exclusive = ExclusiveDomains(store, empty)
        self._hardware = Hardware()
        self._planned: set[str] = set()  # These were made or kept for a request. Any other group of ours is an orphan.
        self._unwritten: set[str] = set()  # We made these, and they have only the schemata that the kernel gave them.
        self._targets: dict[str, Schemata] = {}
        self._rounded: dict[str, tuple[Schemata, Schemata]] = {}  # what was written, and what it read back as
        self._reached: dict[str, Schemata] = {}  # A group that differs from a target it had reached has drifted.

    def is_ready(self, name: str) -> bool:
        """Whether pods may move in."""
        if name == DEFAULT:
            return True
        present = name in self._store.tree and name in self._targets and not self._exclusive.is_unfinished(name)
        return present and not self._difference(name) and not self._overlaps(name, self._targets[name])

    def is_usable(self, name: str) -> bool:
        """Whether pods may wait in a group: it is ready, or awaits a rewrite and overlaps no exclusive ways."""
        if self.is_ready(name):
            return True
        if name not in self.empty:
            return name in self._store.tree
        if self._exclusive.is_unfinished(name):
            return False
        group = self._store.tree.get(name)
        return group is not None and name not in self.backoff.failing() and not self._overlaps(name, group.schemata)

    def why_not_ready(self, name: str) -> str:
        failures = map(self.backoff.message, [name, *self.backoff.failing()])
        return next(filter(None, failures), f"the group {name} cannot be made yet")

    def converge(self, layout: Layout, leaving: Leaving, move_out: MoveOut, leave_default: bool) -> None:
        """Take the first step that is safe now, until none is left."""
        hardware = self._hardware = layout.policy.hardware
        untouched = leave_default and not layout.max_exclusive_ways_used
        default = {} if untouched else {**self._backup.usable_on(hardware), **layout.default}
        self._set_targets({DEFAULT: default, **{name: group.schemata for name, group in layout.groups.items()}})
        self._exclusive.set_layout(layout)
        wanted = {name for name, group in layout.groups.items() if not group.allocation.found}
        self._planned = self._planned & self._store.tree.keys() | wanted

        def move_pods(may_go: Callable[[str], bool]) -> bool:
            moved = [move_out(uid, name) for uid, name in self._blocking_pods(leaving) if may_go(uid)]
            return any(moved)

        steps: list[Callable[[], bool]] = [
            lambda: move_pods(lambda uid: self.is_ready(layout.placements[uid].group)),
            lambda: self._remove(leaving),
            lambda: self._write(leaving, force=False),
            lambda: self._make(hardware.slots),
            self._give_up_slot,
            lambda: self._write_some_domains(leaving),
            # Nothing can go straight to its place: a slot or some ways have to be freed first.
            lambda: move_pods(lambda uid: True),
            lambda: self._write_detour(leaving),
            # Only drift leaves exclusive groups in each other's way, and then they overlap already.
            lambda: not (self.backoff.failing() or self._blocking_pods(leaving)) and self._write(leaving, force=True),
        ]
        while any(step() for step in steps):
            pass
        if not leave_default and not self._difference(DEFAULT):
            # A line that needed no change is saved too, or a later start would take it for one that we had changed.
            saved = {**self._store.tree[DEFAULT].schemata, **self._backup.usable_on(hardware)}.items()
            self._backup.save({name: line for name, line in saved if name in layout.default}, hardware)

    def _set_targets(self, targets: dict[str, Schemata]) -> None:
        for name in self._targets.keys() | targets.keys():
            if self._targets.get(name) != targets.get(name):
                self.backoff.forget(name)
                self._rounded.pop(name, None)
                self._reached.pop(name, None)
                self._accept_found_rounding(name, targets.get(name, {}))
        self._targets = targets
        tree = self._store.tree
        right = {name: target for name, target in targets.items() if name in tree and not self._difference(name)}
        for name in self.backoff.failing():
            if name in right or (name not in targets and name not in tree):
                self.backoff.forget(name)
        self.empty.intersection_update(tree)
        self._reached |= right

    def _accept_found_rounding(self, name: str, target: Schemata) -> None:
        """An earlier agent may have written the target. A later change of it is written, however small it is."""
        is_first = BANDWIDTH not in self._targets.get(name, {}) if name == DEFAULT else name not in self._planned
        if is_first and (group := self._store.tree.get(name)) and not self._beyond_rounding(group.schemata, target):
            self._rounded[name] = (target, group.schemata)

    def _beyond_rounding(self, current: Schemata, target: Schemata) -> Schemata:
        return schemata.difference(as_written(current, target, self._hardware.bandwidth), target)

    def _difference(self, name: str) -> Schemata:
        current, target = self._store.tree[name].schemata, self._targets[name]
        return {} if self._rounded.get(name) == (target, current) else schemata.difference(current, target)

    def _overlaps(self, name: str, lines: Schemata) -> bool:
        """Whether a group with these lines overlaps what another has now, where one of the two is exclusive."""
        return bool(self._exclusive.conflicts(name, lines))

    def _obsolete(self) -> list[str]:
        return [name for name in self._store.tree if names.is_ours(name) and name not in self._targets]

    def _outdated(self) -> list[str]:
        return [name for name in self._targets if name in self._store.tree and self._difference(name)]

    def _blocking_pods(self, leaving: Leaving) -> list[tuple[str, str]]:
        """The pods that must leave a group before it is removed or rewritten, each with that group."""
        changing = (name for name in self._obsolete() + self._outdated() if name != DEFAULT)
        return [(uid, name) for name in changing for uid in leaving(name)]

    def _remove(self, leaving: Leaving) -> bool:
        for name in self._obsolete():
            rmids = 1 + len(self._store.tree[name].monitors)
            if not leaving(name) and self._attempt(name, "remove", self._store.remove):
                orphan = name not in self._planned
                self._planned.discard(name)
                self._counts.repairs["orphan"] += orphan
                log.info("%s %s", "repaired: removed the orphan" if orphan else "removed the group", name)
                self._rmids.freed(rmids)
                return True
        return False

    def _make(self, slots: int) -> bool:
        tree = self._store.tree
        if sum(map(names.is_ours, tree)) + len(self._hardware.foreign_slots(tree)) >= slots:
            return False
        for name in self._targets:
            if name not in self._store.tree and self._attempt(name, "make", self._make_one, final=False):
                self.empty.add(name)
                self._unwritten.add(name)
                drifted = self._reached.pop(name, None) is not None
                self._counts.repairs["group"] += drifted
                log.info("%s the group %s", "repaired: made again" if drifted else "made", name)
                return True
        return False

    def _give_up_slot(self) -> bool:
        """Removes a group that we made and cannot write, as nobody can use it. It is made again after its back-off."""
        for name in self._unwritten & self.empty & self._store.tree.keys():
            if self.backoff.remaining(name) and name in self._targets and self._difference(name):
                self._unwritten.remove(name)
                with suppress(OSError):  # The refused write is reported already.
                    self._store.remove(name)
                    self._rmids.freed(1)
                    return True
        return False

    def _make_one(self, name: str) -> None:
        try:
            self._store.make(name)
        except OSError as error:
            if error.errno == errno.EBUSY:
                self._rmids.end_limbo()
            raise

    def _write(self, leaving: Leaving, force: bool) -> bool:
        for name in self._outdated():
            # An empty class or ceiling waits too: a pod that gives up exclusive ways may need it as its fallback.
            harmless = name in self.empty and not names.is_static(name)
            safe = harmless or not self._overlaps(name, self._targets[name])
            if not force and not (safe and (name == DEFAULT or not leaving(name))):
                continue
            if self._attempt(name, "write the schemata of", self._write_one):
                return True
        return False

    def _write_some_domains(self, leaving: Leaving) -> bool:
        for name in self._outdated():
            lines = self._exclusive.safe_part(name, self._targets[name])
            if lines and (name == DEFAULT or not leaving(name)) and self._write_part(name, lines):
                return True
        return False

    def _write_detour(self, leaving: Leaving) -> bool:
        if self.backoff.failing():  # The new domain may only be waiting for a retry, so the old one is kept.
            return False
        for name, lines in self._exclusive.detours():
            if not leaving(name) and self._write_part(name, lines):
                self._exclusive.record(name, pooled=l3_masks(lines).keys())
                return True
        return False

    def _write_part(self, name: str, lines: Schemata) -> bool:
        def write(name: str) -> None:
            self._write_lines(name, lines)
            if self._beyond_rounding(current := self._store.tree[name].schemata, lines):
                raise OSError(errno.EIO, f"it reads back as {schemata.summarize(current)}")

        return self._attempt(name, "write the schemata of", write)

    def _write_lines(self, name: str, changes: Schemata) -> None:
        if name == DEFAULT:
            before = {line: self._store.tree[DEFAULT].schemata[line] for line in changes}
            self._backup.save({**before, **self._backup.usable_on(self._hardware)}, self._hardware)
        self._store.write_schemata(name, changes)
        self._unwritten.discard(name)
        self._exclusive.record(name)

    def _write_one(self, name: str) -> None:
        target, drifted = self._targets[name], name in self._reached
        self._write_lines(name, self._difference(name))
        current = self._store.tree[name].schemata
        for resource, line in self._beyond_rounding(current, target).items():
            if resource != BANDWIDTH or any(abs(current[resource][d] - value) > _ROUNDING for d, value in line.items()):
                raise OSError(errno.EIO, f"it reads back as {schemata.summarize(current)}")
        self._rounded[name] = (target, current)
        self._reached[name] = target
        self._counts.repairs["schemata"] += drifted
        log.info("%s %s to %s", "repaired: set" if drifted else "set", label(name), schemata.summarize(target))

    def _attempt(self, name: str, verb: str, operation: Callable[[str], None], final: bool = True) -> bool:
        """An operation that is not `final` ends the group's back-off only if it leaves nothing to write."""
        if self.backoff.remaining(name):
            return False
        try:
            operation(name)
        except OSError as error:
            self._counts.errors += 1
            self.backoff.failed(name, f"cannot {verb} the group {label(name)}: {self._store.explain(error)}")
            return False
        if final or not self._difference(name):
            self.backoff.forget(name)
        return True
