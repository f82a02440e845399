"""Bringing each pod to its place in the layout: its monitoring group first, then its threads.

A pod with parts is several workloads. Each is assigned by itself, and `uid` then stands for the workload's id.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cachelet.control import observed, threads
from cachelet.control.cgroups import Cgroups, threads_of
from cachelet.control.counters import CounterAssigner
from cachelet.control.division import Share, share_of
from cachelet.control.groups import Groups
from cachelet.control.recovery import RecoveredState
from cachelet.control.rmids import Rmids
from cachelet.control.store import Store
from cachelet.control.threads import ThreadCounts
from cachelet.lifecycle import Phase
from cachelet.planner.layout import Layout
from cachelet.planner.monitors import NO_PMG, NO_RMID
from cachelet.pod import Pod
from cachelet.resctrl import names
from cachelet.resctrl.mpam import is_mpam
from cachelet.resctrl.port import Membership
from cachelet.resctrl.tree import DEFAULT, label, path_of, read_tasks
from cachelet.status.counts import Counts

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Assignment:
    """The groups that we have put a pod in, which may not yet be those that the layout has for it.

    Only under Observe can `group` be another tool's.
    """

    group: str = DEFAULT
    monitor: str = ""
    threads: ThreadCounts | None = None  # None until its threads have been looked at
    cgroup: str | None = None
    problem: str = ""  # why it is not where the layout has it
    write_failed: bool = False  # The problem is that the kernel refused to move its threads.
    unmonitored: str = ""  # why its monitoring group could not be made, or has no counter
    monitor_generation: int = 0  # This changes when its monitoring group is made again, and the counters with it.
    unlocated: bool = False  # One of a part's containers may be running in a cgroup that is not known as its own.


class TaskAssigner:
    def __init__(
        self,
        store: Store,
        groups: Groups,
        rmids: Rmids,
        counters: CounterAssigner,
        cgroups: Cgroups,
        counts: Counts,
        pods: Mapping[str, Pod],
        layout: Layout,
        recovered: RecoveredState,
    ) -> None:
        self._store, self._groups, self._rmids, self._cgroups = store, groups, rmids, cgroups
        self._counts, self._pods, self._layout = counts, pods, layout
        self._counters, self._recovered = counters, recovered
        self._parts: dict[str, list[str]] = {}  # the ids of each pod's parts, by uid
        self._losing_parts: set[str] = set()  # These pods have threads in the groups of a part that is no more.
        self.assignments: dict[str, Assignment] = {}
        self._ending: dict[str, Assignment] = {}  # the pods that are gone, until their groups are cleared of them

    def set_layout(self, layout: Layout, previous: Layout) -> None:
        self._layout = layout
        for uid in layout.placements.keys() - self.assignments.keys():
            self.assignments[uid] = Assignment(self._group_before(uid, previous))
        if layout.observing != previous.observing:  # Every pod's threads are looked at again.
            self.assignments = {uid: replace(each, threads=None) for uid, each in self.assignments.items()}
        for uid, each in self.assignments.items():
            if not layout.observing and names.is_foreign(each.group):
                self.assignments[uid] = Assignment(cgroup=each.cgroup)
        self._parts = {}
        for key in filter(names.container_of, layout.placements) if names.has_part(layout.placements) else ():
            self._parts.setdefault(names.pod_of(key), []).append(key)
        for uid in self.assignments.keys() - layout.placements.keys():
            assignment, before = self.assignments.pop(uid), previous.placements.get(uid)
            if names.pod_of(uid) in layout.placements:
                self._losing_parts.add(names.pod_of(uid))
                self._ending[uid] = replace(assignment, cgroup=None)  # Its threads are not to be released.
            elif before and before.workload:
                self._ending[uid] = assignment

    def _group_before(self, uid: str, previous: Layout) -> str:
        """The group that has the threads of a workload without an assignment. For a new part, one of its pod's."""
        if found := previous.placements.get(uid):
            return found.group
        if not (name := names.container_of(uid)):
            return DEFAULT
        pod = names.pod_of(uid)
        others = ((key, previous.placements.get(key)) for key in self._parts.get(pod, ()))
        holder = next((key for key, p in others if p and p.workload and name in p.workload.containers), pod)
        return previous.placements[holder].group if holder in previous.placements else DEFAULT

    def workloads_of(self, uid: str) -> list[str]:
        """A pod's parts come before the pod, or a rename of its monitoring group would take their threads along."""
        return [key for key in (*self._parts.get(uid, ()), uid) if key in self.assignments]

    def absorb_ended_parts(self) -> None:
        """Move the threads of parts that are no more to the groups that their pods are in now.

        This comes before any group is removed, which would put them in the default group, outside any ceiling.
        """
        for uid in sorted(self._losing_parts):
            for key in self.workloads_of(uid):
                if (group := self.assignments[key].group) in self._store.tree:
                    self._assign_to(key, group, self.assignments[key].problem)
        self._losing_parts.clear()

    def is_misplaced(self, uid: str) -> bool:
        """Whether a pod is known not to be where the layout has it."""
        assignment, placement, tree = self.assignments[uid], self._layout.placements[uid], self._store.tree
        if assignment.threads is None or assignment.problem:
            return True
        if assignment.group not in tree or not (
            assignment.group == placement.group or names.is_foreign(assignment.group)
        ):
            return True
        if assignment.monitor:
            return not placement.monitored or assignment.monitor not in tree[assignment.group].monitors
        return placement.monitored

    def leaving(self, group: str) -> list[str]:
        """The pods in a group that belong elsewhere, and may not wait in it either."""
        placements = self._layout.placements
        inside = (uid for uid, assignment in self.assignments.items() if assignment.group == group)
        return [uid for uid in inside if group not in (placements[uid].group, placements[uid].fallback_group)]

    def move_out(self, uid: str, group: str) -> bool:
        """Move a pod from `group` to its own group if that is ready, else to its fallback. Returns whether it left."""
        return self.assign(uid, must_leave=True).group != group

    def assign(
        self, uid: str, pids: Sequence[int] = (), must_leave: bool = False, backing_off: bool = False
    ) -> Assignment:
        """Put a pod in its group. While that is not ready, it stays where it is, or waits in its fallback group.

        While `backing_off`, a monitoring group that the kernel refused is not tried again.
        """
        before, placement = self.assignments[uid], self._layout.placements[uid]
        control, problem = placement.group, ""
        if not self._groups.is_ready(control):
            choices = [before.group] if before.group != DEFAULT and not must_leave else []
            ceiling = placement.request.ceiling if placement.request else None
            fallbacks = (placement.fallback_group, *([ceiling.group] if ceiling else []))
            choices += [name for name in fallbacks if name != before.group]
            control = next(filter(self._groups.is_usable, choices), DEFAULT)
            problem = self._groups.why_not_ready(placement.group)
        return self._assign_to(uid, control, problem, pids, backing_off)

    def _assign_to(
        self, uid: str, control: str, problem: str, pids: Sequence[int] = (), backing_off: bool = False
    ) -> Assignment:
        before = self.assignments[uid]
        try:
            with self._store.batch():
                assignment = replace(self._move(uid, control, pids, backing_off), problem=problem)
        except OSError as error:
            self._counts.errors += 1
            problem = f"cannot move its threads to {label(control)}: {self._store.explain(error)}"
            counts = before.threads or ThreadCounts()
            assignment = replace(self.assignments[uid], problem=problem, write_failed=True, threads=counts)
        self.assignments[uid] = assignment
        return assignment

    def _move(self, uid: str, control: str, pids: Sequence[int], backing_off: bool) -> Assignment:
        self._groups.empty.discard(control)
        pod_uid = names.pod_of(uid)
        folder, pod, unlocated = self.assignments[uid].cgroup, self._pods.get(pod_uid), False

        def list_threads() -> set[int]:
            nonlocal folder, unlocated
            found = self._share(uid, folder) if folder else None
            if found is None and (again := self._cgroups.find(pod_uid, pod.cgroup_parent if pod else "")):
                folder, found = again, self._share(uid, again)
            tids, unlocated = found or Share(set())
            if uid != pod_uid or (found and pod_uid in self._parts):  # Only the cgroup tells whose a process is.
                return tids
            return tids.union(*(threads_of(pid) for pid in pids if pid not in tids))

        if self._layout.observing:
            control, monitor, unmonitored, counts = self._observe(uid, list_threads, backing_off)
        else:
            monitor, unmonitored = self._move_monitor(uid, control, backing_off)
            counts = threads.place(self._store, Membership(control, monitor), list_threads)
        return Assignment(
            control,
            monitor,
            counts,
            folder,
            unmonitored=unmonitored,
            monitor_generation=self.assignments[uid].monitor_generation,
            unlocated=unlocated,
        )

    def _observe(
        self, uid: str, list_threads: Callable[[], set[int]], backing_off: bool
    ) -> tuple[str, str, str, ThreadCounts]:
        """Returns the control group that has its threads, the results of `_move_monitor`, and the counts."""
        monitor, unmonitored = "", ""

        def monitor_under(control: str) -> str:
            nonlocal monitor, unmonitored
            monitor, unmonitored = self._move_monitor(uid, control, backing_off)
            return monitor

        if any(map(names.is_ours, self._store.parents_of(names.monitor_for(uid)))):
            monitor_under(DEFAULT)  # A rename lifts its limits in one write, and keeps its counters.
        name = names.monitor_for(uid)
        before = next((Membership(each, name) for each in self._store.parents_of(name)), Membership(DEFAULT, ""))
        control, counts = observed.follow(self._store, before, list_threads, monitor_under)
        return control, monitor if control in self._store.tree else "", unmonitored, counts

    def _share(self, uid: str, folder: str) -> Share | None:
        """A workload's threads in its pod's folder; None if the folder is gone."""
        pod_uid, placements, recovered = names.pod_of(uid), self._layout.placements, self._recovered
        # Without monitoring groups, a start cannot tell which of a held pod's containers have groups of their own.
        if pod_uid in self._parts or (recovered.has_unknown_threads and placements[uid].phase is Phase.HELD):
            own = {key: placements[key] for key in self.workloads_of(pod_uid)}
            return share_of(uid, pod_uid, self._pods.get(pod_uid), own, folder, self._cgroups, recovered)
        tids = self._cgroups.threads(folder)
        return None if tids is None else Share(tids)

    def _move_monitor(self, uid: str, control: str, backing_off: bool) -> tuple[str, str]:
        """Bring a pod's monitoring group under `control`. Returns its name, and why the pod is not measured."""
        if not self._layout.placements[uid].monitored:
            return "", ""
        monitor, hardware = names.monitor_for(uid), self._layout.policy.hardware
        for parent in self._store.parents_of(monitor):
            if parent == control:
                continue
            # A rename takes the threads along, so none may go into or out of another tool's group.
            may_rename = not is_mpam(hardware) and not any(map(names.is_foreign, (parent, control)))
            if may_rename and monitor not in self._store.tree[control].monitors:
                try:
                    self._store.reparent(monitor, parent, control)
                    self.assignments[uid] = replace(self.assignments[uid], group=control)  # whatever fails next
                    continue
                except OSError as error:  # Kernels before 6.5 cannot rename.
                    log.debug("cannot rename %s: %s", monitor, error.strerror)
            self._remove_monitor(parent, monitor)
        if monitor in self._store.tree[control].monitors:
            return monitor, self._counters.ensure(control, monitor)
        if shortage := self._rmids.shortage(hardware, control):
            return "", shortage
        before = self.assignments[uid]
        if backing_off and before.unmonitored not in ("", NO_RMID, NO_PMG):
            return "", before.unmonitored
        try:
            self._store.make(control, monitor)
        except OSError as error:
            return "", f"cannot make its monitoring group: {self._store.explain(error)}"
        self._counts.repairs["group"] += bool(before.monitor and before.group == control and not self._layout.observing)
        self.assignments[uid] = replace(before, monitor_generation=self._counts.writes)
        return monitor, self._counters.ensure(control, monitor)

    def remove_orphans(self) -> None:
        """Clear up after pods that are gone, and remove the monitoring groups that the layout has no use for."""
        placements, tree = self._layout.placements, self._store.tree
        jobs = [partial(self._release, assignment) for assignment in self._ending.values() if not assignment.monitor]
        for control, group in tree.items():
            for monitor in filter(names.is_ours, group.monitors):
                placement = placements.get(names.uid_in(monitor))
                if (
                    not placement
                    or not placement.monitored
                    or (names.is_foreign(control) and not self._layout.observing)
                ):
                    jobs.append(partial(self._remove_orphan, control, monitor))
        errors = []
        for job in jobs:
            try:
                job()
            except OSError as error:
                errors.append(error)
        self._ending.clear()
        if errors:
            raise errors[0]

    def evict_unknown_threads(self, control: str) -> int:
        """Move the threads in one of our groups that are no pod's to the default group. Returns how many."""
        unknown = read_tasks(self._store.fs, control)  # This is read first, so it has no thread that starts later.
        for uid, assignment in self.assignments.items():
            if assignment.group == control:
                own = self._cgroups.threads(assignment.cgroup) if assignment.cgroup else None
                if own is None:
                    log.debug("cannot tell which threads in %s are those of %s", control, uid)
                    return 0
                unknown -= own
            unknown -= assignment.threads.tids if assignment.threads else set()
        self._move_to_default(unknown)
        return len(unknown)

    def _release(self, assignment: Assignment) -> None:
        if assignment.cgroup and names.is_ours(assignment.group) and (tids := self._cgroups.threads(assignment.cgroup)):
            self._move_to_default(tids & read_tasks(self._store.fs, assignment.group))

    def _remove_orphan(self, control: str, monitor: str) -> None:
        uid = names.uid_in(monitor)
        gone = uid not in self._layout.placements
        if gone and names.is_ours(control):  # Otherwise its last threads would stay in the control group.
            self._move_to_default(read_tasks(self._store.fs, control, monitor))
        self._remove_monitor(control, monitor)
        if gone and uid not in self._ending:
            self._counts.repairs["orphan"] += 1
            log.info("repaired: removed the orphan %s", path_of(control, monitor))

    def _move_to_default(self, tids: set[int]) -> None:
        self._store.write_tasks(DEFAULT, "", sorted(tids))

    def _remove_monitor(self, control: str, monitor: str) -> None:
        self._store.remove(control, monitor)
        self._rmids.freed(1)
