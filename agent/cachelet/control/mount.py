"""The parts of the control manager that last as long as one mount of resctrl does."""

from collections.abc import Mapping

from cachelet.control.assigner import TaskAssigner
from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.groups import Groups
from cachelet.control.recovery import RecoveredState
from cachelet.control.rmids import Rmids
from cachelet.control.store import Store
from cachelet.planner.layout import Layout
from cachelet.pod import Pod
from cachelet.service.backoff import Backoff
from cachelet.service.loop import EventLoop
from cachelet.status.counts import Counts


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
        self.store = store
        self.rmids = Rmids(store, loop)
        self.recovered = RecoveredState(store, found)
        self.groups = Groups(store, backup, self.rmids, Backoff(loop.clock), counts, self.recovered.empty_groups)
        self.assigner = TaskAssigner(store, self.groups, self.rmids, cgroups, counts, pods, found)

    def apply(self, layout: Layout, previous: Layout, leave_default: bool) -> None:
        """Bring the control groups to a layout. Pods are moved only where they are in the way of that."""
        self.assigner.set_layout(layout, previous)
        with self.store.batch():
            self.groups.converge(layout, self.assigner.leaving, self.assigner.move_out, leave_default)
            self.assigner.remove_orphans()

    def close(self) -> None:
        self.rmids.restore_threshold()
        self.store.close()
