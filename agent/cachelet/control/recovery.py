"""What a start finds in our groups. It is kept as it is until the pods' sources have accounted for it."""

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
    """It is false once nothing is left to account for."""

    def __init__(self, store: Store, found: Layout) -> None:
        self._store = store
        self._pods: dict[str, Placement] = dict(found.placements)
        self._groups_without_pods = found.groups.keys() - {placement.group for placement in self._pods.values()}
        self._unknown_threads: dict[int, str] = {}  # those that no monitoring group ties to a pod, and their groups
        self.empty_groups: set[str] = set()
        for name in found.groups:
            tids = read_tasks(store.fs, name)
            if not tids:
                self.empty_groups.add(name)
            for monitor in filter(names.is_ours, store.tree[name].monitors):
                tids -= read_tasks(store.fs, name, monitor)
            if not names.owner_of(name):
                self._unknown_threads |= dict.fromkeys(tids, name)

    def __bool__(self) -> bool:
        return bool(self._pods or self._groups_without_pods or self._unknown_threads)

    def may_have_threads_of(self, uid: str) -> bool:
        """Whether a pod's threads could show that it is in one of the groups."""
        return bool(self._unknown_threads) and uid not in self._pods

    def identify(self, uid: str, threads: set[int], layout: Layout) -> Layout:
        """The layout, with the pod in the group that has its threads."""
        groups = [self._unknown_threads.pop(tid) for tid in threads & self._unknown_threads.keys()]
        if not groups:
            return layout
        self._groups_without_pods -= set(groups)
        self._pods[uid] = Placement(Counter(groups).most_common(1)[0][0], HELD, applied=True)
        return replace(layout, placements={**layout.placements, uid: self._pods[uid]})

    def forget(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def forget_ended(self, pods: Mapping[str, Pod]) -> None:
        """Forget the pods and groups that have no threads left, as some sources never give a complete list."""
        fs = self._store.fs
        for uid, found in list(self._pods.items()):
            monitor = names.monitor_for(uid) if found.monitored else ""
            if uid not in pods and not read_tasks(fs, found.group, monitor):
                del self._pods[uid]
        alive = {name: read_tasks(fs, name) for name in set(self._unknown_threads.values())}
        self._unknown_threads = {tid: name for tid, name in self._unknown_threads.items() if tid in alive[name]}
        self._groups_without_pods = set()

    def confirm(self, pods: Mapping[str, Pod], complete: bool, config_pending: bool) -> Unconfirmed:
        """Forget what the sources have accounted for, and return the rest."""
        for uid in list(self._pods):
            accounted_for = not pods[uid].provisional if uid in pods else complete
            if accounted_for:
                del self._pods[uid]
        if complete:
            self._groups_without_pods, self._unknown_threads = set(), {}
        groups = frozenset((*self._groups_without_pods, *self._unknown_threads.values()))
        return Unconfirmed(frozenset(self._pods), groups, config_pending)
