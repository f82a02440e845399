"""The parts of the control manager that last as long as one mount of resctrl does."""

from collections.abc import Mapping

from cachelet.control.assigner import Assignment, TaskAssigner
from cachelet.control.cgroups import Cgroups
from cachelet.control.counters import CounterAssigner
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.groups import Groups
from cachelet.control.recovery import RecoveredState
from cachelet.control.rmids import Rmids, threshold_file
from cachelet.control.store import UNWATCHED, Store
from cachelet.planner.layout import Layout
from cachelet.pod import Pod
from cachelet.service.backoff import Backoff
from cachelet.service.loop import EventLoop
from cachelet.status.counts import Counts

_UNASSIGNED = Assignment()


class Mount:
    def __init__(
        self,
        loop: EventLoop,
        store: Store,
        found: Layout,
        backup: DefaultGroupBackup,
        cgroups: Cgroups,
        counts: Counts,
        pods: Mapping[str, Pod],
    ) -> None:
        """`found` is the layout that the tree shows. Raises OSError."""
        self.store, self._backup = store, backup
        self.rmids = Rmids(store, loop, threshold_file(backup.socket_path))
        self.recovered = RecoveredState(store, found)
        self.groups = Groups(store, backup, self.rmids, Backoff(loop.clock), counts, self.recovered.empty_groups)
        self._counters = CounterAssigner(store, counts)
        self.assigner = TaskAssigner(
            store, self.groups, self.rmids, self._counters, cgroups, counts, pods, found, self.recovered
        )
        if lines := backup.recovered(store.tree, found.policy):
            backup.save(lines, found.policy.hardware)
        self.rmids.restore_threshold()  # A kill may have left it raised.

    def problems(self) -> tuple[str, ...]:
        """What fails now and is being retried. Some of the lines are empty."""
        groups = map(self.groups.backoff.message, self.groups.backoff.failing())
        return (*groups, self._backup.file.problem, self._counters.problem, UNWATCHED if self.store.unwatched else "")

    def store_backup(self) -> bool:
        """Write the default group's file again if it was lost or refused. Returns whether its problem has changed."""
        file = self._backup.file
        before = file.problem
        file.store(file.value)
        return file.problem != before

    def is_current(self) -> bool:
        """Whether the tree is as it was read, and no control group waits for an assignable counter."""
        return self.store.schemata_are_current() and self.store.counters_are_current() and not self._counters.problem

    def apply(self, layout: Layout, previous: Layout, leave_default: bool) -> None:
        """Bring the control groups to a layout. Pods are moved only where they are in the way of that."""
        if layout.observing and not layout.policy.config.mode_pending:
            leave_default = False  # Whichever entry of `nodes` applies, it has no limit for the default group.
        self.assigner.set_layout(layout, previous)
        self._counters.set_layout(layout)
        with self.store.batch():
            self.assigner.absorb_ended_parts()
            self.groups.converge(layout, self.assigner.leaving, self.assigner.move_out, leave_default)
            self.assigner.remove_orphans()
            self._counters.converge()

    def close(self) -> None:
        self.rmids.close()
        self.store.close()


def assignment_of(mount: Mount | None, workload_id: str) -> Assignment:
    """A workload is in the default group until it is assigned, and while resctrl is not mounted."""
    return mount.assigner.assignments.get(workload_id, _UNASSIGNED) if mount else _UNASSIGNED
