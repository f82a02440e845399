"""What a start finds in our groups, and keeps until the pods' sources have accounted for it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from cachelet.control.store import Store
from cachelet.planner.inputs import Unconfirmed
from cachelet.planner.layout import HELD, Layout, Placement
from cachelet.pod import Pod
from cachelet.resctrl import names
from cachelet.resctrl.tree import read_tasks


class RecoveredState:
    def __init__(self, store: Store, found: Layout) -> None:
        self._store = store
        self._pods = dict(found.placements)
        self._without_pods = found.groups.keys() - {placement.group for placement in self._pods.values()}
        self.empty_groups: set[str] = set()
        self._unclaimed: dict[int, str] = {}  # threads that no monitoring group ties to a pod, and their groups
        for name in found.groups:
            tids = read_tasks(store.fs, name)
            if not tids:
                self.empty_groups.add(name)
            for monitor in filter(names.is_ours, store.tree[name].monitors):
                tids -= read_tasks(store.fs, name, monitor)
            if not names.owner_of(name):
                self._unclaimed |= dict.fromkeys(tids, name)

    def __bool__(self) -> bool:
        return bool(self._pods or self._without_pods or self._unclaimed)

    def may_know(self, uid: str) -> bool:
        """Whether a pod's threads could show that it is in one of the groups."""
        return bool(self._unclaimed) and uid not in self._pods

    def claim(self, uid: str, threads: set[int], layout: Layout) -> Layout:
        """The layout, with the pod in the group that has its threads."""
        groups = [self._unclaimed.pop(tid) for tid in threads & self._unclaimed.keys()]
        if not groups:
            return layout
        self._without_pods -= set(groups)
        self._pods[uid] = Placement(Counter(groups).most_common(1)[0][0], HELD, applied=True)
        return replace(layout, placements={**layout.placements, uid: self._pods[uid]})

    def release(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def review(self, pods: Mapping[str, Pod]) -> None:
        """Let go of what has no threads left. Some sources never give a complete list."""
        fs = self._store.fs
        for uid, found in list(self._pods.items()):
            monitor = names.monitor_for(uid) if found.monitored else ""
            if uid not in pods and not read_tasks(fs, found.group, monitor):
                del self._pods[uid]
        alive = {name: read_tasks(fs, name) for name in set(self._unclaimed.values())}
        self._unclaimed = {tid: name for tid, name in self._unclaimed.items() if tid in alive[name]}
        self._without_pods = set()

    def holds(self, pods: Mapping[str, Pod], complete: bool, config_pending: bool) -> Unconfirmed:
        for uid in list(self._pods):
            if not pods[uid].provisional if uid in pods else complete:
                del self._pods[uid]
        if complete:
            self._without_pods, self._unclaimed = set(), {}
        return Unconfirmed(
            frozenset(self._pods), frozenset((*self._without_pods, *self._unclaimed.values())), config_pending
        )
