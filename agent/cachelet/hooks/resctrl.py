"""The resctrl hook: the control manager and its drift watchers, behind the hook interface."""

from collections.abc import Callable, Iterator, Mapping

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.manager import Manager, Terms
from cachelet.control.reconciler import Drift, ExecEvents
from cachelet.errors import InputError
from cachelet.hooks.interface import Hook, Report, Update
from cachelet.outcome import State
from cachelet.planner import document
from cachelet.policy import annotations
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.resctrl import schemata
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import label, path_of
from cachelet.service.loop import EventLoop

REPAIR_KINDS = ("schemata", "tasks", "exec", "group", "orphan")


class ResctrlHook(Hook):
    name = "resctrl"
    reads = annotations.READ_PREFIXES

    def __init__(
        self,
        fs: Resctrl,
        cgroups: Cgroups,
        original: DefaultGroupBackup,
        exec_events: ExecEvents = ExecEvents.AUTO,
        explain_absence: Callable[[str], str] = str,
    ) -> None:
        self.manager = Manager(fs, cgroups, original, explain_absence)
        # The kernel does not know the pods of a plain tree, so its exec events name none.
        self._exec_events = (
            ExecEvents.INOTIFY if exec_events is ExecEvents.AUTO and cgroups.is_plain_tree() else exec_events
        )
        self._drift: Drift | None = None

    def start(self, loop: EventLoop, changed: Callable[[str], None]) -> None:
        drift = self._drift = self._drift or Drift(self.manager, loop)  # a start that failed has left its timer

        def on_view(uid: str) -> None:
            drift.pod_seen(uid)
            changed(uid)

        self.manager.attach(loop, on_view, lambda: changed(""))
        drift.follow_execs(self._exec_events)

    def apply(self, update: Update) -> None:
        terms = Terms(update.config, update.complete, update.config_pending, update.reservations)
        self.manager.update(update.pods, terms, update.pids, update.urgent)

    def sweep(self) -> Iterator[object]:
        return self._drift.sweep() if self._drift else iter(())

    def close(self) -> None:
        if self.manager.mount:
            self.manager.mount.groups.limbo.restore()
        if self._drift:
            self._drift.close()

    def check(self, config: Config) -> None:
        current = self.manager.node.layout.policy
        needed, slots = len(Policy(config, current.hardware).static_groups), current.hardware.slots
        if needed > slots > 0:
            raise InputError(f"its classes and ceilings need {needed} control groups, and this node has {slots}")

    def report(self, uid: str) -> Report | None:
        view = self.manager.views.get(uid)
        return Report(view.outcome, view.in_force, schemata.summarize(view.schemata), view.pod) if view else None

    def objection(self, uid: str) -> str | None:
        placement = self.manager.node.layout.placements.get(uid)
        if not placement or not placement.request or not placement.request.annotated:
            return None
        outcome = placement.outcome
        return f"{outcome.reason}: {outcome.message}" if outcome.state in (State.DEGRADED, State.REJECTED) else None

    def describe(self) -> Mapping[str, object]:
        node, counters = self.manager.node, self.manager.counters
        views = dict(self.manager.views)
        return {
            **document.describe_node(node.layout, node.schemata),
            "rmids": {"total": node.layout.policy.hardware.rmids, "free": node.rmids_free},
            "held": {uid: {"group": label(view.seat.group)} for uid, view in views.items() if view.pod is None},
            "execEvents": str(self._drift.exec_events if self._drift else ExecEvents.NONE),
            "problems": list(node.problems),
            "counters": {
                **{name: counters[name] for name in ("writes", "errors", "wakeups")},
                "repairs": {kind: counters[f"repairs.{kind}"] for kind in REPAIR_KINDS},
            },
        }

    def describe_pod(self, uid: str) -> Mapping[str, object]:
        view = self.manager.views.get(uid)
        if view is None:
            return {}
        seat, census = view.seat, view.seat.census
        return {
            **document.describe_placement(view.placement, seat.group, self.manager.node.layout.policy.hardware),
            "monitoring": {
                "group": path_of(seat.group, seat.monitor) if seat.monitor else "",
                "message": view.placement.unmonitored or seat.unmonitored,
            },
            "threads": {"placed": census.placed if census else 0, "total": len(census.threads) if census else 0},
            "cgroup": seat.cgroup or "",
        }
