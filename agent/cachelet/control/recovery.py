"""What a start finds in our groups. It is kept as it is until the pods' sources have accounted for it."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace

from cachelet.control.cgroups import Cgroups
from cachelet.control.store import Store
from cachelet.planner.inputs import Unconfirmed
from cachelet.planner.layout import HELD, Layout, Placement
from cachelet.pod import Pod
from cachelet.policy import container_keys
from cachelet.resctrl import names
from cachelet.resctrl.tree import DEFAULT, read_tasks


class RecoveredState:
    """It is false once nothing is left to account for."""

    def __init__(self, store: Store, found: Layout) -> None:
        self._store = store
        self._pods: dict[str, Placement] = dict(found.placements)
        self._groups_without_pods = found.groups.keys() - {placement.group for placement in self._pods.values()}
        self._unknown_threads: dict[int, str] = {}  # those that no monitoring group ties to a pod, and their groups
        self.empty_groups: set[str] = set()
        self._workloads: dict[int, str] = {}  # the workload of each thread, but only in pods that have parts
        with_parts = {names.pod_of(key) for key in found.placements if names.container_of(key)}
        for key, placement in found.placements.items():
            if names.pod_of(key) in with_parts:
                monitor = names.monitor_for(key) if placement.monitored else ""
                self._workloads |= dict.fromkeys(read_tasks(store.fs, placement.group, monitor), key)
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

    @property
    def has_unknown_threads(self) -> bool:
        return bool(self._unknown_threads)

    def workload_of(self, tid: int, uid: str) -> str | None:
        """The workload that a pod's thread was found in, or an empty text. None if it must stay in another group."""
        group, own = self._unknown_threads.get(tid), self._pods.get(uid)
        if group is not None and (own is None or group != own.group):
            return None
        return self._workloads.get(tid, "")

    def identify(self, pod: Pod, cgroups: Cgroups, layout: Layout) -> Layout:
        """The layout, with the pod and its parts in the groups that have their threads."""
        threads, uid = cgroups.pod_threads(pod.uid, pod.cgroup_parent), pod.uid
        if threads.isdisjoint(self._unknown_threads):
            return layout
        by_container = _threads_by_container(pod, cgroups)
        keyed = container_keys.split(pod.annotations, layout.policy.config.goresctrl_annotations).by_container
        # The sandbox shows which group is the pod's own. If it has no process, the containers without keys do.
        rest = threads.difference(*by_container.values())
        rest = rest or threads.difference(*(tids for name, tids in by_container.items() if name in keyed))
        own = layout.placements[uid].group if uid in layout.placements else self._group_with_most_of(rest)
        found = {} if uid in layout.placements or own == DEFAULT else {uid: own}
        ids = {own: uid}
        for name, tids in sorted(by_container.items()):
            if (group := self._group_with_most_of(tids)) != DEFAULT:
                key = ids.setdefault(group, names.part_id(uid, name))
                self._workloads |= dict.fromkeys(tids if key != uid else (), key)
                if key not in layout.placements:
                    found[key] = group
        for tid in threads & self._unknown_threads.keys():
            if not keyed or self._unknown_threads[tid] in ids:  # Any other may be a container that is not named yet.
                self._groups_without_pods -= {self._unknown_threads.pop(tid)}
        placements = {key: Placement(group, HELD, applied=True) for key, group in found.items()}
        self._pods |= placements
        return replace(layout, placements={**layout.placements, **placements})

    def _group_with_most_of(self, tids: Set[int]) -> str:
        groups = Counter(self._unknown_threads[tid] for tid in tids if tid in self._unknown_threads)
        return groups.most_common(1)[0][0] if groups else DEFAULT

    def forget(self, uid: str) -> None:
        self._pods = {key: found for key, found in self._pods.items() if names.pod_of(key) != uid}

    def forget_ended(self, pods: Mapping[str, Pod]) -> None:
        """Forget the pods and groups that have no threads left, as some sources never give a complete list."""
        fs = self._store.fs
        for uid, found in list(self._pods.items()):
            monitor = names.monitor_for(uid) if found.monitored else ""
            if names.pod_of(uid) not in pods and not read_tasks(fs, found.group, monitor):
                del self._pods[uid]
        alive = {name: read_tasks(fs, name) for name in set(self._unknown_threads.values())}
        self._unknown_threads = {tid: name for tid, name in self._unknown_threads.items() if tid in alive[name]}
        self._groups_without_pods = set()

    def confirm(self, pods: Mapping[str, Pod], complete: bool, config_pending: bool) -> Unconfirmed:
        """Forget what the sources have accounted for, and return the rest."""
        for key in list(self._pods):
            pod = pods.get(names.pod_of(key))
            accounted_for = not pod.provisional if pod else complete
            if accounted_for:
                del self._pods[key]
        if complete:
            self._groups_without_pods, self._unknown_threads = set(), {}
        groups = frozenset((*self._groups_without_pods, *self._unknown_threads.values()))
        return Unconfirmed(frozenset(self._pods), groups, config_pending)


def _threads_by_container(pod: Pod, cgroups: Cgroups) -> dict[str, set[int]]:
    folder = cgroups.find(pod.uid, pod.cgroup_parent) if pod.containers else None
    folders = {each.name: cgroups.find_container(folder, each) for each in pod.containers} if folder else {}
    return {name: cgroups.threads(own) or set() for name, own in folders.items() if own}
