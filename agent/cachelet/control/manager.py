"""The control manager: the one writer. It plans the node, and applies the difference to what exists."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from cachelet.control.cgroups import Cgroups
from cachelet.control.groups import Groups
from cachelet.control.holds import Findings
from cachelet.control.original import Original
from cachelet.control.pacing import Backoff
from cachelet.control.reconciler import Reconciler
from cachelet.control.seating import Seat, Seating
from cachelet.control.store import Locked, Store
from cachelet.control.view import LOCKED, NodeView, PodView
from cachelet.planner.layout import Holds, Layout, adopt
from cachelet.planner.plan import plan
from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware, NoResctrl, discover
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH

log = logging.getLogger(__name__)

_MOUNT_RETRY = 2.0
_LOCK_RETRY = 0.1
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
    findings: Findings
    backoff: Backoff


class Manager:
    """Runs on its reconciler's thread. Other threads read only `node`, `views` and `counters`."""

    def __init__(
        self,
        fs: Resctrl,
        cgroups: Cgroups,
        original: Original,
        explain_absence: Callable[[str], str] = str,
    ) -> None:
        self._fs, self._cgroups, self._original = fs, cgroups, original
        self._explain_absence = explain_absence
        self._terms = Terms()
        self._policy = Policy(self._terms.config, Hardware(), "resctrl has not been looked at yet")
        self._layout, self._holds = Layout(self._policy), Holds()
        self._backlog: dict[str, tuple[str, Sequence[int]]] = {}  # by uid: why, and processes that the runtime named
        self._stale = True  # the control groups may differ from the layout
        self.pods: dict[str, Pod] = {}
        self.mount: Mount | None = None
        self.counters: Counter[str] = Counter()
        self.node = NodeView(self._layout)
        self.views: dict[str, PodView] = {}
        self.found_running: set[str] = set()  # the pods that were in our groups when we started
        self.on_store: Callable[[Store | None], object] = lambda store: None
        self._surveyed = False
        self._orphans_seen: set[str] = set()

    def attach(self, loop: Reconciler, on_view: Callable[[str], object], on_node: Callable[[], object]) -> None:
        self._loop, self._on_view, self._on_node = loop, on_view, on_node

    def update(
        self,
        pods: Mapping[str, Pod | None],
        terms: Terms,
        pids: Mapping[str, Sequence[int]],
        urgent: Iterable[str],
    ) -> None:
        """Take changed pods, None for one that is gone. The urgent ones are placed now, the rest in the background."""
        self._stale |= terms != self._terms
        self._terms = terms
        for uid, pod in pods.items():
            before = self.pods.get(uid)
            self._stale |= pod is None or before is None or _planned_part(pod) != _planned_part(before)
            if pod:
                self.pods[uid] = pod
                self._backlog[uid] = ("", (*self._backlog.get(uid, ("", ()))[1], *pids.get(uid, ())))
            else:
                self.pods.pop(uid, None)
                self._backlog.pop(uid, None)
                self.found_running.discard(uid)
            if self.mount and self.mount.findings:
                self._account_for(self.mount.findings, uid, pod)
        if not self._surveyed:
            self.survey()
        with self._writing():
            if self._stale:
                self._converge()
            for uid in urgent:
                if uid in self._backlog:
                    self._work_on(uid)
        self.enqueue(())

    def _account_for(self, findings: Findings, uid: str, pod: Pod | None) -> None:
        if pod is None:
            findings.release(uid)
            self._loop.later("review", 0, self._review)
        elif uid not in self._layout.placements and findings.may_know(uid):
            self._layout = findings.claim(uid, self._cgroups.pod_threads(uid, pod.cgroup_parent), self._layout)

    def survey(self, anew: bool = False) -> None:
        """Read the hardware and the tree, and converge on what is there. `anew`: inotify's word cannot be trusted."""
        before, self._stale, self._surveyed = self.mount, True, True
        store = before.store if before and not anew else None
        try:
            store = store or Store(self._fs, self.counters)
            store.refresh()
            hardware, unavailable = discover(self._fs, store.seen()), ""
        except (NoResctrl, OSError) as error:
            cause = str(error) if isinstance(error, NoResctrl) else str(error.strerror)
            hardware, unavailable = Hardware(), self._explain_absence(cause)
        if (hardware, unavailable) != (self._policy.hardware, self._policy.unavailable):
            self._policy = Policy(self._terms.config, hardware, unavailable)
            if unavailable:
                log.warning("no resctrl, so pods run unconfined: %s", unavailable)
        if unavailable or not before or store is not before.store:
            self._remount(None if unavailable else store)
        if unavailable:
            self._loop.later("mount", _MOUNT_RETRY, self.survey)
            if store and not (before and store is before.store):
                store.close()
        with self._writing():
            self._converge()

    def _remount(self, store: Store | None) -> None:
        before, self.mount = self.mount, None
        self.on_store(None)
        if before:
            before.store.close()
        if store is None:
            self._layout = Layout(self._policy)
            return
        self._layout = adopt(self._policy, store.tree)
        findings, backoff = Findings(store, self._layout), Backoff(self._loop, self.survey)
        groups = Groups(store, self._original, backoff, self.counters)
        groups.blank = findings.empty_groups
        seating = Seating(
            store, groups, self._cgroups, self._loop, self.counters, self.pods, self._layout, self.enqueue
        )
        self.mount = Mount(store, groups, seating, findings, backoff)
        self.found_running = {uid for uid, found in self._layout.placements.items() if found.applied}
        for uid, pod in self.pods.items():
            self._account_for(findings, uid, pod)
        self.on_store(store)
        self._loop.later("review", _GRACE, self._review)

    def _review(self) -> None:
        if self.mount and self.mount.findings:
            self.mount.findings.review(self.pods)
            self._loop.later("review", _REVIEW, self._review)
            self._catch_up()

    def _catch_up(self) -> None:
        with self._writing():
            self._converge()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Hold the lock from the first write on. What a foreign lock or a failure leaves undone is done later."""
        if self.mount is None:
            yield
            return
        mount = self.mount
        try:
            with mount.store.batch():
                yield
        except Locked:
            self._stale = True
            self._loop.later("lock", _LOCK_RETRY, self._catch_up)
            self._publish()
        except OSError as error:
            self._stale = True
            self.counters["errors"] += 1
            mount.backoff.failed("/tidy", f"cannot tidy resctrl: {mount.store.explain(error)}")
            self._publish()

    def _converge(self) -> None:
        if self._policy.config is not self._terms.config:
            self._policy = Policy(self._terms.config, self._policy.hardware, self._policy.unavailable)
        previous, mount = self._layout, self.mount
        self._stale = False
        if mount is None:
            self._layout = plan(self._policy, self.pods.values(), {}, previous)
            self._backlog.clear()
            self._publish()
            return
        self._holds = mount.findings.holds(self.pods, self._terms.complete, self._terms.config_pending)
        original = self._original.usable_on(self._policy.hardware)
        self._layout = plan(
            self._policy,
            self.pods.values(),
            mount.store.tree,
            previous,
            self._holds,
            original,
            self._terms.reservations,
        )
        self.counters["repairs.orphan"] += self._orphans(mount, previous)
        mount.seating.follow(self._layout, previous)
        mount.groups.converge(self._layout, mount.seating, leave_default=self._terms.config_pending)
        mount.seating.remove_orphans()
        self._publish()
        bandwidth = self._policy.hardware.bandwidth
        if bandwidth and max(mount.store.newest.get(BANDWIDTH, {}).values(), default=0) > bandwidth.maximum:
            self._loop.later("mount", 0, self.survey)  # the default group was lowered, and hid the real maximum

    def _orphans(self, mount: Mount, previous: Layout) -> int:
        """How many of the groups that are about to go belong to no pod that we saw leave."""
        groups, placements = self._layout.groups, self._layout.placements
        known = {name for name, group in previous.groups.items() if not group.allocation.found}
        tree = mount.store.tree
        orphans = {name for name in tree if names.is_ours(name) and name not in groups and name not in known}
        for group in tree.values():
            uids = (names.uid_in(monitor) for monitor in group.monitors if names.is_ours(monitor))
            orphans.update(u for u in uids if u not in placements and not (u in self.views and self.views[u].pod))
        new, self._orphans_seen = orphans - self._orphans_seen, orphans
        for name in sorted(new):
            log.info("repaired: removing what is left of %s", name)
        return len(new)

    def enqueue(self, uids: Iterable[str], why: str = "") -> None:
        """Have pods' threads looked at soon. `why` names the kind of repair, if any turn out to be astray."""
        for uid in uids:
            self._backlog.setdefault(uid, (why, ()))
        if self._backlog:
            self._loop.in_background("backlog", self._work_off())

    def _work_off(self) -> Iterator[None]:
        while self._backlog and not self._stale:
            with self._writing():
                self._work_on(next(iter(self._backlog)))
            yield

    def _work_on(self, uid: str) -> None:
        why, pids = self._backlog[uid]
        if self.mount and uid in self.mount.seating.seats:
            self._settle(self.mount, uid, why, pids)
        del self._backlog[uid]

    def check(self, uid: str) -> None:
        """Look at one pod's threads now, as part of a sweep."""
        self._backlog.setdefault(uid, ("tasks", ()))
        if not self._stale:
            with self._writing():
                self._work_on(uid)

    def _settle(self, mount: Mount, uid: str, why: str, pids: Sequence[int]) -> None:
        was_due = mount.seating.is_due(uid)
        census = mount.seating.settle(uid, pids).census
        if census and census.moved and why and not was_due:
            self.counters[f"repairs.{why}"] += 1
            level = logging.DEBUG if why == "exec" else logging.INFO
            log.log(level, "repaired: moved %d threads of %s back to its group", census.moved, self._name(uid))
        if census and census.churning:
            self._loop.later(("recheck", uid), _RECHECK, lambda: self.enqueue([uid]))
        self._show(uid)
        if was_due:
            self.node = replace(self.node, rmids_free=max(0, mount.seating.spare_rmids()))

    def evict_strangers(self, group: str) -> None:
        mount = self.mount
        if mount and group in self._layout.groups and group in mount.store.tree and group not in self._holds.groups:
            with self._writing():
                if count := mount.seating.evict_strangers(group):
                    self.counters["repairs.tasks"] += 1
                    log.info("repaired: moved %d threads that are no pod's out of %s", count, group)

    def _name(self, uid: str) -> str:
        return self.pods[uid].key if uid in self.pods else f"the pod with uid {uid}"

    def _publish(self) -> None:
        mount, layout = self.mount, self._layout
        problems, schemata = list(layout.problems), {}
        if mount:
            problems += map(mount.backoff.message, mount.backoff.failing())
            problems += [LOCKED] if self._stale and mount.store.contended else []
            schemata = {name: group.schemata for name, group in mount.store.tree.items()}
        for problem in layout.problems if mount else ():
            if problem not in self.node.problems:
                log.warning("%s", problem)
        self.node = NodeView(layout, schemata, tuple(problems), max(0, mount.seating.spare_rmids()) if mount else 0)
        for uid in self.views.keys() - layout.placements.keys():
            del self.views[uid]
            self._on_view(uid)
        for uid in layout.placements:
            due = mount is not None and mount.seating.is_due(uid)
            if due:
                self._backlog.setdefault(uid, ("", ()))
            if not due or self._stale:  # otherwise it is shown once it is there
                self._show(
                    uid, locked_out=self._stale and bool(mount and mount.store.contended) and uid in self._backlog
                )
        self.enqueue(())
        self._on_node()

    def _show(self, uid: str, locked_out: bool = False) -> None:
        seat = self.mount.seating.seats[uid] if self.mount else Seat()
        schemata = self.node.schemata.get(seat.group, {})
        view = PodView(self.pods.get(uid), self._layout.placements[uid], seat, schemata, locked_out)
        if view != self.views.get(uid):
            self.views[uid] = view
            self._on_view(uid)


def _planned_part(pod: Pod) -> object:
    return (pod.namespace, pod.name, pod.labels, pod.annotations, pod.qos, pod.priority, pod.created, pod.provisional)
