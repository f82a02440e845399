"""Bringing the control groups to a layout, in an order that is safe after every single write.

Exclusive ways never overlap another group that has threads, and no pod is ever in a group that is being rewritten
for others.
"""

import errno
import logging
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.limbo import Limbo
from cachelet.control.pacing import Backoff
from cachelet.control.store import Store
from cachelet.planner.layout import Layout
from cachelet.planner.ways import overlap
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT, label

log = logging.getLogger(__name__)

_EXCLUSIVE = Kind.EXCLUSIVE.named("")
_ROUNDING = 2  # MPAM keeps a bandwidth as a binary fraction, so it reads back a little off


class Tenants(Protocol):
    def leaving(self, group: str) -> list[str]:
        """The pods in a group that belong elsewhere, and may not wait in it either."""

    def move_out(self, uid: str, group: str) -> bool:
        """Move a pod from `group` to its own group if that is ready, else to its refuge. Returns whether it left."""

    def freed_rmid(self) -> None: ...


class Groups:
    def __init__(
        self,
        store: Store,
        original: DefaultGroupBackup,
        backoff: Backoff,
        counters: Counter[str],
        blank: set[str],
        limbo: Limbo,
    ) -> None:
        self._store, self._original, self._backoff, self._counters = store, original, backoff, counters
        self._hardware, self.limbo = Hardware(), limbo
        self.blank = blank  # no thread is in these, so their masks harm nobody
        self._planned: set[str] = set()  # made or kept for a request; any other group of ours is an orphan
        self._targets: dict[str, Schemata] = {}
        self._rounded: dict[str, tuple[Schemata, Schemata]] = {}  # what was written, and what it read back as
        self._settled: dict[str, Schemata] = {}  # a target once reached; to be off it again is drift

    def is_ready(self, name: str) -> bool:
        """Whether pods may move in."""
        if name == DEFAULT:
            return True
        present = name in self._store.tree and name in self._targets
        return present and not self._difference(name) and not self._conflicts(name)

    def is_usable(self, name: str) -> bool:
        """Whether pods may wait in a group: it is ready, or awaits a rewrite and is in nobody's way until then."""
        if self.is_ready(name):
            return True
        if name not in self.blank:
            return name in self._store.tree
        group = self._store.tree.get(name)
        return group is not None and name not in self._backoff.failing() and not self._clashes(name, group.schemata)

    def trouble(self, name: str) -> str:
        """Why a group is not ready."""
        failures = map(self._backoff.message, [name, *self._backoff.failing()])
        return next(filter(None, failures), f"the group {name} cannot be made yet")

    def converge(self, layout: Layout, tenants: Tenants, leave_default: bool) -> None:
        hardware = self._hardware = layout.policy.hardware
        saved = self._original.usable_on(hardware)
        self._retarget(
            {
                DEFAULT: {} if leave_default and not layout.max_exclusive_ways_used else {**saved, **layout.default},
                **{name: group.schemata for name, group in layout.groups.items()},
            }
        )
        wanted = {name for name, group in layout.groups.items() if not group.allocation.found}
        self._planned = self._planned & self._store.tree.keys() | wanted
        steps: list[Callable[[], bool]] = [
            lambda: self._vacate(tenants, lambda uid: self.is_ready(layout.placements[uid].group)),
            lambda: self._remove(tenants),
            lambda: self._write(tenants, force=False),
            lambda: self._make(hardware.slots),
            # Nothing can go straight to its place: a slot or some ways have to be freed first.
            lambda: self._vacate(tenants, lambda uid: True),
            # Only drift leaves exclusive groups in each other's way, and then they overlap already.
            lambda: not self._backoff.failing() and not self._blocked_by(tenants) and self._write(tenants, force=True),
        ]
        while any(step() for step in steps):
            pass
        if not leave_default and not self._difference(DEFAULT):
            owned = self._original.usable_on(hardware).items()
            self._original.save({name: line for name, line in owned if name in layout.default}, hardware)

    def _retarget(self, targets: dict[str, Schemata]) -> None:
        for name in self._targets.keys() | targets.keys():
            if self._targets.get(name) != targets.get(name):
                self._backoff.clear(name)
                self._rounded.pop(name, None)
                self._settled.pop(name, None)
        self._targets = targets
        tree = self._store.tree
        right = {name: target for name, target in targets.items() if name in tree and not self._difference(name)}
        for name in self._backoff.failing():
            if name in right or (name not in targets and name not in tree):
                self._backoff.clear(name)
        self.blank &= tree.keys()
        self._settled |= right

    def _difference(self, name: str) -> Schemata:
        current, target = self._store.tree[name].schemata, self._targets[name]
        return {} if self._rounded.get(name) == (target, current) else schemata.difference(current, target)

    def _conflicts(self, name: str) -> bool:
        return self._clashes(name, self._targets[name])

    def _clashes(self, name: str, lines: Schemata) -> bool:
        """Whether a group with these lines overlaps what another has now, where one of the two is exclusive."""
        return any(
            (_is_exclusive(name) or _is_exclusive(other)) and overlap(lines, group.schemata)
            for other, group in self._store.tree.items()
            if other != name and other not in self.blank and not names.is_foreign(other)
        )

    def _obsolete(self) -> list[str]:
        return [name for name in self._store.tree if names.is_ours(name) and name not in self._targets]

    def _outdated(self) -> list[str]:
        return [name for name in self._targets if name in self._store.tree and self._difference(name)]

    def _blocked_by(self, tenants: Tenants) -> list[tuple[str, str]]:
        """The pods that must leave a group before it is removed or rewritten, each with that group."""
        changing = (name for name in self._obsolete() + self._outdated() if name != DEFAULT)
        return [(uid, name) for name in changing for uid in tenants.leaving(name)]

    def _vacate(self, tenants: Tenants, may_go: Callable[[str], bool]) -> bool:
        moves = [tenants.move_out(uid, name) for uid, name in self._blocked_by(tenants) if may_go(uid)]
        return any(moves)

    def _remove(self, tenants: Tenants) -> bool:
        for name in self._obsolete():
            rmids = 1 + len(self._store.tree[name].monitors)
            if not tenants.leaving(name) and self._attempt(name, "remove", self._store.remove):
                orphan = name not in self._planned
                self._planned.discard(name)
                self._counters["repairs.orphan"] += orphan
                log.info("%s %s", "repaired: removed the orphan" if orphan else "removed the group", name)
                for _ in range(rmids):
                    tenants.freed_rmid()
                return True
        return False

    def _make(self, slots: int) -> bool:
        if len(self._store.tree) > slots:
            return False
        for name in self._targets:
            if name not in self._store.tree and self._attempt(name, "make", self._make_one):
                self.blank.add(name)
                drifted = self._settled.pop(name, None) is not None
                self._counters["repairs.group"] += drifted
                log.info("%s the group %s", "repaired: made again" if drifted else "made", name)
                return True
        return False

    def _make_one(self, name: str) -> None:
        try:
            self._store.make(name)
        except OSError as error:
            if error.errno == errno.EBUSY:
                self.limbo.end()
            raise

    def _write(self, tenants: Tenants, force: bool) -> bool:
        for name in self._outdated():
            # An empty standing group waits too: a pod that gives up the ways may need it as its refuge first.
            static_groups = names.kind_of(name) in (Kind.CEILING, Kind.CLASS)
            safe = (name in self.blank and not static_groups) or not self._conflicts(name)
            if not force and not (safe and (name == DEFAULT or not tenants.leaving(name))):
                continue
            if self._attempt(name, "write the schemata of", self._write_one):
                return True
        return False

    def _write_one(self, name: str) -> None:
        target, drifted = self._targets[name], name in self._settled
        changes = self._difference(name)
        if name == DEFAULT:
            before = {line: self._store.tree[DEFAULT].schemata[line] for line in changes}
            self._original.save({**before, **self._original.usable_on(self._hardware)}, self._hardware)
        self._store.write_schemata(name, changes)
        current = self._store.tree[name].schemata
        if off := schemata.difference(current, target):
            if off.keys() != {BANDWIDTH} or any(
                abs(current[BANDWIDTH][d] - v) > _ROUNDING for d, v in off[BANDWIDTH].items()
            ):
                raise OSError(errno.EIO, f"it reads back as {schemata.summarize(current)}")
            self._rounded[name] = (target, current)
        self._settled[name] = target
        self._counters["repairs.schemata"] += drifted
        log.info("%s %s to %s", "repaired: set" if drifted else "set", label(name), schemata.summarize(target))

    def _attempt(self, name: str, verb: str, operation: Callable[[str], None]) -> bool:
        if self._backoff.must_wait(name):
            return False
        try:
            operation(name)
        except OSError as error:
            self._counters["errors"] += 1
            self._backoff.failed(name, f"cannot {verb} the group {label(name)}: {self._store.explain(error)}")
            return False
        self._backoff.clear(name)
        return True


def _is_exclusive(name: str) -> bool:
    return name.startswith(_EXCLUSIVE)
