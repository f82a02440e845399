"""The resctrl hook: the control manager and the reconciler, between the dispatcher and the status."""

from collections.abc import Callable, Iterator

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.manager import Manager
from cachelet.control.planning import NodeSpec
from cachelet.control.publisher import Listeners
from cachelet.control.reconciler import ExecEvents, Reconciler
from cachelet.control.report import node_report, pod_report
from cachelet.control.state import NodeState, PodState
from cachelet.hooks.interface import Update
from cachelet.policy import annotations
from cachelet.policy.config import Config
from cachelet.policy.slot_check import check_slots
from cachelet.resctrl import names
from cachelet.resctrl.port import Resctrl
from cachelet.service.loop import EventLoop
from cachelet.status.store import RESCTRL, StatusStore


class ResctrlHook:
    name = RESCTRL
    reads: tuple[str, ...] = annotations.READ_PREFIXES

    def __init__(
        self,
        loop: EventLoop,
        status: StatusStore,
        fs: Resctrl,
        cgroups: Cgroups,
        backup: DefaultGroupBackup,
        exec_events: ExecEvents = ExecEvents.AUTO,
        explain_absence: Callable[[str], str] = str,
    ) -> None:
        if exec_events is ExecEvents.AUTO and cgroups.is_plain_tree():
            exec_events = ExecEvents.INOTIFY  # The kernel does not know these pods, so its exec events name none.
        self.loop, self._status = loop, status
        self._held: set[str] = set()  # the pods that were found at the start, and that no source has reported
        listeners = Listeners(self._pod_changed, self._node_changed, self._foreign_change)
        self.manager = Manager(loop, fs, cgroups, backup, status.counts, listeners, explain_absence)
        self._reconciler = Reconciler(loop, self.manager, status.counts, exec_events)

    def start(self) -> None:
        self._reconciler.start()

    def apply(self, update: Update) -> None:
        spec = NodeSpec(update.config, update.complete, update.config_pending, update.reservations, update.throttles)
        self.manager.update(update.pods, spec, update.pids, update.urgent)

    def sweep(self) -> Iterator[object]:
        return self._reconciler.sweep()

    def check(self, config: Config) -> None:
        check_slots(config, self.manager.layout.policy)

    def close(self) -> None:
        self.manager.close()
        self._reconciler.close()

    def _pod_changed(self, uid: str, state: PodState | None) -> None:
        self._reconciler.follow_cgroup(uid, state.assignment.cgroup if state else None)
        self._status.set_report(self.name, uid, pod_report(state) if state else None)

    def _node_changed(self, state: NodeState) -> None:
        held = {names.pod_of(key): assignment.cgroup for key, assignment in state.held.items()}
        for uid in self._held | held.keys():  # Once a pod is reported, `_pod_changed` follows it again.
            self._reconciler.follow_cgroup(uid, held.get(uid))
        self._held = set(held)
        self._status.set_resctrl(node_report(state, self._reconciler.exec_events.value))

    def _foreign_change(self) -> None:
        self._reconciler.repair_soon()
