"""Turns what the control manager knows into a NodeState and PodStates, and tells its listeners of each change."""

import logging
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from cachelet.control.mount import Mount, assignment_of
from cachelet.control.state import NodeState, PodState, would_get
from cachelet.control.store import LOCKED
from cachelet.outcome import UNMANAGED
from cachelet.planner.layout import Layout, Placement
from cachelet.pod import Pod
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.tree import DEFAULT
from cachelet.service.queue import WorkQueue

log = logging.getLogger(__name__)

NOT_PLANNED = Placement(DEFAULT, UNMANAGED)


class Listeners(NamedTuple):
    pod_changed: Callable[[str, PodState | None], object]
    node_changed: Callable[[NodeState], object]
    foreign_change: Callable[[], object]  # Somebody else has changed resctrl. `Store.take_changes` says what.


class Snapshot(NamedTuple):
    """What the control manager and its planner know. Nothing is copied, so this holds only during one call."""

    layout: Layout
    mount: Mount | None
    pods: Mapping[str, Pod]
    workloads: Mapping[str, tuple[Workload, ...]]
    queue: WorkQueue[str]
    unplanned: Set[str]
    locked_out: bool
    error: str
    unreadable: str
    config_pending: bool


class StatePublisher:
    def __init__(self, listeners: Listeners, snapshot: Callable[[], Snapshot]) -> None:
        self._listeners, self._snapshot = listeners, snapshot
        self._pod_states: dict[str, PodState] = {}
        self._logged_problems: tuple[str, ...] = ()

    def locked_out_pods(self) -> list[str]:
        return [uid for uid, state in self._pod_states.items() if state.locked_out]

    def publish_all(self) -> None:
        self.publish_node()
        now = self._snapshot()
        for uid in self._pod_states.keys() - now.pods.keys():
            del self._pod_states[uid]
            self._listeners.pod_changed(uid, None)
        for uid in now.pods:
            if uid not in now.queue or now.locked_out:  # The others are published once they are in place.
                self._publish_pod(now, uid)

    def publish_node(self) -> None:
        now = self._snapshot()
        mount, layout = now.mount, now.layout
        problems = layout.problems if mount else ()
        for problem in problems:
            if problem not in self._logged_problems:
                log.warning("%s", problem)
        self._logged_problems = problems
        if mount:
            problems += mount.problems()
        unreported = sorted(layout.placements.keys() - now.pods.keys())
        state = NodeState(
            layout=layout,
            schemata={name: group.schemata for name, group in mount.store.tree.items()} if mount else {},
            held={key: assignment_of(mount, key) for key in unreported if names.pod_of(key) not in now.pods},
            problems=tuple(filter(None, (*problems, now.error, LOCKED if now.locked_out else ""))),
            free_rmids=mount.rmids.free_for_pods(layout.policy.hardware) if mount else 0,
            config_pending=now.config_pending,
        )
        self._listeners.node_changed(state)

    def publish_pod(self, uid: str) -> None:
        self._publish_pod(self._snapshot(), uid)

    def _publish_pod(self, now: Snapshot, uid: str) -> None:
        if (pod := now.pods.get(uid)) is None:
            return
        others = now.workloads.get(uid, ())[1:]
        parts = tuple(_state_of(now, pod, w.id) for w in others if w.id in now.layout.placements) if others else ()
        state = _state_of(now, pod, uid, parts)
        if state != self._pod_states.get(uid):
            self._pod_states[uid] = state
            self._listeners.pod_changed(uid, state)


def _state_of(now: Snapshot, pod: Pod, workload_id: str, parts: tuple[PodState, ...] = ()) -> PodState:
    layout, tree = now.layout, now.mount.store.tree if now.mount else {}
    assignment = assignment_of(now.mount, workload_id)
    group = assignment.threads.foreign_owner() or assignment.group if assignment.threads else assignment.group
    return PodState(
        pod=pod,
        policy=layout.policy,
        placement=layout.placements.get(workload_id, NOT_PLANNED),
        assignment=assignment,
        group=group,
        schemata=tree[group].schemata if group in tree else {},
        locked_out=now.locked_out and pod.uid in now.queue,
        planning_error=now.error if pod.uid in now.unplanned else "",
        unreadable=now.unreadable,
        parts=parts,
        uncapped=layout.groups[group].uncapped if group in layout.groups else None,
        would=would_get(layout, workload_id, tree),
    )
