"""The control manager: the one writer. It plans the node, and applies the difference to what exists."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from cachelet.control.assigner import Seat, Seating
from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.groups import Groups
from cachelet.control.limbo import Limbo
from cachelet.control.pacing import Backoff
from cachelet.control.recovery import RecoveredState
from cachelet.control.store import Locked, Store
from cachelet.control.view import LOCKED, NodeView, PodView
from cachelet.planner.inputs import Inputs, Unconfirmed
from cachelet.planner.layout import Layout, adopt
from cachelet.planner.plan import plan
from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl.hardware import Hardware, NoResctrl, discover
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.resctrl.tree import DEFAULT
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

_MOUNT_RETRY = 2.0
_LOCK_RETRY = 0.05
_RECHECK = 1.0
_GRACE = 3.0  # for a source's first list, before groups without threads are taken for orphans
_REVIEW = 60.0


@dataclass(frozen=True)
class Terms:
    """All that a plan depends on, besides the pods and the node."""

    config: Config = field(default_factory=Config)
    complete: bool = False
    config_pending: bool = False
    reservations: tuple[Reservation, ...] | None = ()


@dataclass
class Mount:
    """The parts that last as long as one mount of resctrl does."""

    store: Store
    groups: Groups
    seating: Seating
    findings: RecoveredState
    backoff: Backoff


class _Errand(NamedTuple):
    repair: str = ""  # the kind of repair that it is, if threads turn out to be astray
    pids: tuple[int, ...] = ()  # processes that the runtime named


class Manager:
    """Runs on its reconciler's thread. Other threads read only `node`, `views` and `counters`."""

    def __init__(
        self, fs: Resctrl, cgroups: Cgroups, original: DefaultGroupBackup, explain_absence: Callable[[str], str] = str
    ) -> None:
        self._fs, self._cgroups, self._original, self._explain_absence = fs, cgroups, original, explain_absence
        self._terms = Terms()
        self._policy = Policy(self._terms.config, Hardware(), "resctrl has not been looked at yet")
        self._layout, self._holds = Layout(self._policy), Unconfirmed()
        self._backlog: dict[str, _Errand] = {}  # the pods whose threads are to be looked at
        self._surveyed = False
        self._stale = True  # the control groups may differ from the layout
        self.pods: dict[str, Pod] = {}
        self.mount: Mount | None = None
        self.counters: Counter[str] = Counter()
        self.node = NodeView(self._layout)
        self.views: dict[str, PodView] = {}
        self.on_store: Callable[[Store | None], object] = lambda store: None

    def attach(self, loop: EventLoop, on_view: Callable[[str], object], on_node: Callable[[], object]) -> None:
        self._loop, self._on_view, self._on_node = loop, on_view, on_node
        self._chores = Backoff(loop, self.survey)

    def update(
        self, pods: Mapping[str, Pod | None], terms: Terms, pids: Mapping[str, Sequence[int]], urgent: Iterable[str]
    ) -> None:
        """Take changed pods, None for one that is gone. The urgent ones are placed now, the rest in the background."""
        self._stale |= terms != self._terms
        self._terms = terms
        for uid, pod in pods.items():
            before = self.pods.get(uid)
            self._stale |= pod is None or before is None or _planned_part(pod) != _planned_part(before)
            if pod:
                self.pods[uid] = pod
                self._backlog[uid] = _Errand("", (*self._backlog.get(uid, _Errand()).pids, *pids.get(uid, ())))
            else:
                self.pods.pop(uid, None)
                self._backlog.pop(uid, None)
            if self.mount and self.mount.findings:
                self._account_for(self.mount.findings, uid, pod)
        if not self._surveyed:
            self.survey()
        if self._stale:
            self._catch_up()
        for uid in urgent:
            self._work_on(uid)
        self.enqueue(())

    def _account_for(self, findings: RecoveredState, uid: str, pod: Pod | None) -> None:
        if pod is None:
            findings.release(uid)
            self._loop.later("review", 0, self._review)
        elif uid not in self._layout.placements and findings.may_know(uid):
            self._layout = findings.claim(uid, self._cgroups.pod_threads(uid, pod.cgroup_parent), self._layout)

    def survey(self, anew: bool = False) -> None:
        """Read the hardware and the tree, and converge on what is there. `anew`: inotify's word cannot be trusted."""
        self._surveyed, store = True, None
        if anew:
            self._unmount()
        try:
            store = self.mount.store if self.mount else Store(self._fs, self.counters)
            store.refresh()
            hardware = discover(self._fs, store.seen())
            if hardware.slots and not store.tree[DEFAULT].schemata:
                raise NoResctrl("it was mounted while it was being read")
            self._set_machine(hardware, "")
            self.mount = self.mount or self._open(store)
        except (NoResctrl, OSError) as error:
            if store and not self.mount:
                store.close()
            self._unmount()
            self._set_machine(Hardware(), self._explain_absence(getattr(error, "strerror", None) or str(error)))
            self._loop.later("mount", _MOUNT_RETRY, self.survey)
        self._catch_up()

    def _set_machine(self, hardware: Hardware, unavailable: str) -> None:
        if (hardware, unavailable) != (self._policy.hardware, self._policy.unavailable):
            self._policy = Policy(self._terms.config, hardware, unavailable)
            if unavailable:
                log.warning("no resctrl, so pods run unconfined: %s", unavailable)

    def _unmount(self) -> None:
        if self.mount:
            self.mount.groups.limbo.restore()
            self.on_store(None)
            self.mount.store.close()
            self.mount, self._layout = None, Layout(self._policy)

    def _open(self, store: Store) -> Mount:
        found = adopt(self._policy, store.tree)
        findings, backoff = RecoveredState(store, found), Backoff(self._loop, self.survey)
        groups = Groups(store, self._original, backoff, self.counters, findings.empty_groups, Limbo(store, self._loop))
        seating = Seating(store, groups, self._cgroups, self._loop, self.counters, self.pods, found, self.enqueue)
        self._layout = found
        for uid, pod in self.pods.items():
            self._account_for(findings, uid, pod)
        self.on_store(store)
        self._loop.later("review", _GRACE, self._review)
        return Mount(store, groups, seating, findings, backoff)

    def _review(self) -> None:
        if self.mount and self.mount.findings:
            self._loop.later("review", _REVIEW, self._review)
            self.mount.findings.review(self.pods)
            self._catch_up()

    @contextmanager
    def _writing(self, mount: Mount) -> Iterator[None]:
        """Hold the lock from the first write on. What a foreign lock or a failure leaves undone is done later."""
        try:
            with mount.store.batch():
                yield
        except Locked:
            self._stale = True
            self._await_lock()
        except OSError as error:
            self.counters["errors"] += 1
            self._chores.failed("tidy", f"cannot tidy resctrl: {mount.store.explain(error)}")

    def _await_lock(self) -> None:
        def retry() -> None:
            if self.mount and not self.mount.store.lock_is_free():
                self._await_lock()
            else:
                self._catch_up()

        self._loop.later("lock", _LOCK_RETRY, retry)

    def _catch_up(self) -> None:
        if self._policy.config is not self._terms.config:
            self._policy = Policy(self._terms.config, self._policy.hardware, self._policy.unavailable)
        self._stale = False
        if mount := self.mount:
            with self._writing(mount):
                self._converge(mount)
        else:
            self._layout = plan(Inputs(self._policy, all_workloads(self._policy, self.pods.values()), {}, self._layout))
            self._backlog.clear()
        self._publish()

    def _converge(self, mount: Mount) -> None:
        terms, previous, hardware = self._terms, self._layout, self._policy.hardware
        self._holds = mount.findings.holds(self.pods, terms.complete, terms.config_pending)
        original, tree = self._original.usable_on(hardware), mount.store.tree
        workloads = all_workloads(self._policy, self.pods.values())
        reservations = None if terms.reservations is None else tuple(terms.reservations)
        self._layout = plan(Inputs(self._policy, workloads, tree, previous, self._holds, original, reservations))
        mount.seating.follow(self._layout, previous)
        mount.groups.converge(self._layout, mount.seating, leave_default=terms.config_pending)
        mount.seating.remove_orphans()
        self._chores.clear("tidy")
        shown = max(mount.store.newest.get(BANDWIDTH, {}).values(), default=0)
        if hardware.bandwidth and shown > hardware.bandwidth.maximum:
            self._loop.later("mount", 0, self.survey)  # the default group was lowered, and hid the real maximum

    def enqueue(self, uids: Iterable[str], repair: str = "") -> None:
        """Have pods' threads looked at soon."""
        for uid in uids:
            self._backlog.setdefault(uid, _Errand(repair))
        if self._backlog and not self._stale:
            self._loop.in_background("backlog", self._work_off())

    def _work_off(self) -> Iterator[None]:
        while self._backlog and not self._stale:
            self._work_on(next(iter(self._backlog)))
            yield

    def check(self, uid: str) -> None:
        """Look at one pod's threads now, as part of a sweep."""
        self._backlog.setdefault(uid, _Errand("tasks"))
        self._work_on(uid)

    def _work_on(self, uid: str) -> None:
        if self._stale or (errand := self._backlog.pop(uid, None)) is None:
            return
        if (mount := self.mount) and uid in mount.seating.seats:
            with self._writing(mount):
                self._settle(mount, uid, errand)
            if self._stale:  # locked out
                self._backlog[uid] = errand
                self._publish()

    def _settle(self, mount: Mount, uid: str, errand: _Errand) -> None:
        was_due = mount.seating.is_due(uid)
        census = mount.seating.settle(uid, errand.pids).census
        if census and census.moved and errand.repair and not was_due:
            self.counters[f"repairs.{errand.repair}"] += 1
            name = self.pods[uid].key if uid in self.pods else f"the pod with uid {uid}"
            level = logging.DEBUG if errand.repair == "exec" else logging.INFO
            log.log(level, "repaired: moved %d threads of %s to its group", census.moved, name)
        if errand.pids or (census and census.churning):  # a thread may have been in the middle of being born
            self._loop.later(("recheck", uid), _RECHECK, lambda: self.enqueue([uid]))
        if was_due:
            self.node = self.node._replace(rmids_free=max(0, mount.seating.spare_rmids()))
        self._show(uid)

    def evict_strangers(self, group: str) -> None:
        mount = self.mount
        if mount and group in self._layout.groups and group in mount.store.tree and group not in self._holds.groups:
            with self._writing(mount):
                if count := mount.seating.evict_strangers(group):
                    self.counters["repairs.tasks"] += 1
                    log.info("repaired: moved %d threads that are no pod's out of %s", count, group)

    def _publish(self) -> None:
        mount, layout = self.mount, self._layout
        for problem in layout.problems if mount else ():
            if problem not in self.node.problems:
                log.warning("%s", problem)
        self.node = self._describe(mount) if mount else NodeView(layout)
        for uid in self.views.keys() - layout.placements.keys():
            del self.views[uid]
            self._on_view(uid)
        if mount:
            unready = {name for name in layout.groups if not mount.groups.is_ready(name)}
            self.enqueue(u for u, p in layout.placements.items() if p.group in unready or mount.seating.is_due(u))
        for uid in layout.placements:
            if uid not in self._backlog or self._stale:  # the others are shown once they are in place
                self._show(uid, locked_out=uid in self._backlog)
        self._on_node()

    def _describe(self, mount: Mount) -> NodeView:
        failures = [backoff.message(key) for backoff in (mount.backoff, self._chores) for key in backoff.failing()]
        return NodeView(
            self._layout,
            {name: group.schemata for name, group in mount.store.tree.items()},
            (*self._layout.problems, *failures, *([LOCKED] if self._stale else [])),
            max(0, mount.seating.spare_rmids()),
        )

    def _show(self, uid: str, locked_out: bool = False) -> None:
        seat = self.mount.seating.seats[uid] if self.mount else Seat()
        schemata = self.node.schemata.get(seat.group, {})
        view = PodView(self.pods.get(uid), self._layout.placements[uid], seat, schemata, locked_out)
        if view != self.views.get(uid):
            self.views[uid] = view
            self._on_view(uid)


def _planned_part(pod: Pod) -> object:
    return (pod.namespace, pod.name, pod.labels, pod.annotations, pod.qos, pod.priority, pod.created, pod.provisional)
