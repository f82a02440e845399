"""Bringing each pod to its place in the layout: its monitoring group first, then its threads."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cachelet.control import threads
from cachelet.control.cgroups import Cgroups, threads_of
from cachelet.control.groups import Groups
from cachelet.control.pacing import Backoff
from cachelet.control.store import Store
from cachelet.control.threads import Census
from cachelet.planner.layout import Layout
from cachelet.planner.monitors import NO_RMID, rmids_for_pods
from cachelet.pod import Pod
from cachelet.resctrl import names
from cachelet.resctrl.port import Membership
from cachelet.resctrl.tree import DEFAULT, label, path_of, read_tasks
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

# A freed RMID is of no use until its cache lines are gone, and the kernel does not say when that is.
LIMBO_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Seat:
    """Where a pod really is."""

    group: str = DEFAULT
    monitor: str = ""
    census: Census | None = None  # None until its threads have been looked at
    cgroup: str | None = None
    trouble: str = ""  # why it is not where the layout has it
    unmonitored: str = ""
    monitor_serial: int = 0  # changes when its monitoring group is made anew, so that the counters start again


class Seating:
    def __init__(
        self,
        store: Store,
        groups: Groups,
        cgroups: Cgroups,
        loop: EventLoop,
        counters: Counter[str],
        pods: Mapping[str, Pod],
        layout: Layout,
        retry: Callable[[list[str]], None],
    ) -> None:
        self._store, self._groups, self._cgroups, self._loop = store, groups, cgroups, loop
        self._counters, self._pods, self.layout = counters, pods, layout
        self.seats: dict[str, Seat] = {}
        self._departed: dict[str, Seat] = {}
        self.backoff = Backoff(loop, lambda: retry(self._due(self.backoff)))
        # For what is expected to come: a cgroup that the runtime has yet to make, or an RMID.
        self._patience = Backoff(loop, lambda: retry(self._due(self._patience)))
        self._limbo: deque[float] = deque()

    @staticmethod
    def _due(backoff: Backoff) -> list[str]:
        return [uid for uid in backoff.failing() if not backoff.must_wait(uid)]

    def freed_rmid(self) -> None:
        self.spare_rmids()  # forgets the clean ones
        self._limbo.append(self._loop.clock() + LIMBO_SECONDS)

    def spare_rmids(self) -> int:
        """How many more monitoring groups can be made without touching the RMIDs set aside for control groups."""
        while self._limbo and self._limbo[0] <= self._loop.clock():
            self._limbo.popleft()
        tree = self._store.tree
        used = sum(sum(map(names.is_ours, group.monitors)) for group in tree.values())
        return rmids_for_pods(self.layout.policy.hardware, tree) - used - len(self._limbo)

    def follow(self, layout: Layout, previous: Layout) -> None:
        """Take a new layout. The pods that it no longer has are let go."""
        self.layout = layout
        for uid in layout.placements.keys() - self.seats.keys():
            found = previous.placements.get(uid)
            self.seats[uid] = Seat(found.group if found else DEFAULT)
        for uid in self.seats.keys() - layout.placements.keys():
            seat, before = self.seats.pop(uid), previous.placements.get(uid)
            self.backoff.clear(uid)
            self._patience.clear(uid)
            if before and before.workload:
                self._departed[uid] = seat

    def remove_orphans(self) -> None:
        """Clear up after pods that left, and remove the monitoring groups that the layout has no use for."""
        placements, tree = self.layout.placements, self._store.tree
        jobs = [partial(self._release, seat) for seat in self._departed.values() if not seat.monitor]
        for control, group in tree.items():
            for monitor in filter(names.is_ours, group.monitors):
                placement = placements.get(names.uid_in(monitor))
                if not placement or not placement.monitored or names.is_foreign(control):
                    jobs.append(partial(self._remove_orphan, control, monitor))
        errors = []
        for job in jobs:
            try:
                job()
            except OSError as error:
                errors.append(error)
        self._departed.clear()
        if errors:
            raise errors[0]

    def _release(self, seat: Seat) -> None:
        if seat.cgroup and seat.group != DEFAULT and (tids := self._cgroups.threads(seat.cgroup)):
            self._send_home(tids & read_tasks(self._store.fs, seat.group))

    def _remove_orphan(self, control: str, monitor: str) -> None:
        uid = names.uid_in(monitor)
        gone = uid not in self.layout.placements
        if gone and names.is_ours(control):  # or threads that are left would stay in the parent
            self._send_home(read_tasks(self._store.fs, control, monitor))
        self._remove_monitor(control, monitor)
        if gone and uid not in self._departed:
            self._counters["repairs.orphan"] += 1
            log.info("repaired: removed the orphan %s", path_of(control, monitor))

    def _send_home(self, tids: set[int]) -> None:
        self._store.write_tasks(DEFAULT, "", sorted(tids))

    def _remove_monitor(self, control: str, monitor: str) -> None:
        self._store.remove(control, monitor)
        self.freed_rmid()

    def is_due(self, uid: str) -> bool:
        """Whether a pod is known not to be in its place."""
        seat, placement = self.seats[uid], self.layout.placements[uid]
        if seat.census is None or seat.trouble or seat.group != placement.group or seat.group not in self._store.tree:
            return True
        if seat.monitor:
            return not placement.monitored or seat.monitor not in self._store.tree[seat.group].monitors
        return placement.monitored

    def leaving(self, group: str) -> list[str]:
        placements = self.layout.placements
        here = (uid for uid, seat in self.seats.items() if seat.group == group)
        return [uid for uid in here if group not in (placements[uid].group, placements[uid].fallback_group)]

    def move_out(self, uid: str, group: str) -> bool:
        return self.settle(uid, must_leave=True).group != group

    def settle(self, uid: str, pids: Sequence[int] = (), must_leave: bool = False) -> Seat:
        """Put a pod in its group. While that is not ready, it stays where it is, or waits in its refuge."""
        seat, placement = self.seats[uid], self.layout.placements[uid]
        control, trouble = placement.group, ""
        if not self._groups.is_ready(control):
            choices = [seat.group] if seat.group != DEFAULT and not must_leave else []
            choices += [placement.fallback_group] if placement.fallback_group != seat.group else []
            control = next(filter(self._groups.is_usable, choices), DEFAULT)
            trouble = self._groups.trouble(placement.group)
        try:
            with self._store.batch():
                seat = self._seat(uid, control, pids, trouble)
        except OSError as error:
            self._counters["errors"] += 1
            pod = self._pods.get(uid)
            trouble = f"cannot move its threads to {label(control)}: {self._store.explain(error)}"
            self.backoff.failed(uid, f"{pod.key if pod else uid}: {trouble}")
            seat = replace(self.seats[uid], trouble=trouble, census=seat.census or Census())
        else:
            self.backoff.clear(uid)
        self.seats[uid] = seat
        return seat

    def _seat(self, uid: str, control: str, pids: Sequence[int], trouble: str) -> Seat:
        self._groups.blank.discard(control)
        monitor, unmonitored = self._monitor(uid, control)
        folder, pod = self.seats[uid].cgroup, self._pods.get(uid)

        def list_threads() -> set[int]:
            nonlocal folder
            found = self._cgroups.threads(folder) if folder else None
            if found is None and (again := self._cgroups.find(uid, pod.cgroup_parent if pod else "")):
                folder, found = again, self._cgroups.threads(again)
            tids = found or set()
            return tids.union(*(threads_of(pid) for pid in pids if pid not in tids))

        census = threads.place(self._store, Membership(control, monitor), list_threads)
        if folder is None or unmonitored:
            self._patience.failed(uid)
        else:
            self._patience.clear(uid)
        if census.foreign_monitors:
            unmonitored = f"another monitor has its threads, in {', '.join(census.foreign_monitors)}"
        return Seat(control, monitor, census, folder, trouble, unmonitored, self.seats[uid].monitor_serial)

    def _monitor(self, uid: str, control: str) -> tuple[str, str]:
        """Bring a pod's monitoring group under `control`. Returns its name, or else why there is none."""
        if not self.layout.placements[uid].monitored:
            return "", ""
        monitor = names.monitor_for(uid)
        for parent in self._store.parents_of(monitor):
            if parent == control:
                continue
            if monitor not in self._store.tree[control].monitors and not names.is_foreign(parent):
                try:
                    self._store.reparent(monitor, parent, control)
                    self.seats[uid] = replace(self.seats[uid], group=control)  # whatever fails next
                    continue
                except OSError as error:  # kernels before 6.5 cannot
                    log.debug("cannot rename %s: %s", monitor, error.strerror)
            self._remove_monitor(parent, monitor)
        if monitor in self._store.tree[control].monitors:
            return monitor, ""
        if self.spare_rmids() <= 0:
            return "", NO_RMID
        if (why := self.seats[uid].unmonitored) and why != NO_RMID and self._patience.must_wait(uid):
            return "", why
        try:
            self._store.make(control, monitor)
        except OSError as error:
            return "", f"cannot make its monitoring group: {self._store.explain(error)}"
        seat = self.seats[uid]
        self._counters["repairs.group"] += bool(seat.monitor and seat.group == control)
        self.seats[uid] = replace(seat, monitor_serial=self._counters["writes"])
        return monitor, ""

    def evict_strangers(self, control: str) -> int:
        """Send the threads in one of our groups that are no pod's to the default group. Returns how many."""
        strangers = read_tasks(self._store.fs, control)  # first, so that a thread born meanwhile is not among them
        for uid, seat in self.seats.items():
            if seat.group == control:
                own = self._cgroups.threads(seat.cgroup) if seat.cgroup else None
                if own is None:
                    log.debug("cannot tell strangers in %s from the threads of %s", control, uid)
                    return 0
                strangers -= own
            strangers -= seat.census.threads if seat.census else set()
        self._send_home(strangers)
        return len(strangers)
