"""One reading of every counter of the node, credited to pods, groups, classes and the node."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from cachelet.api.pod import MeasuredWorkload
from cachelet.api.status import NodeStatus
from cachelet.monitor.counters import Channel, Files, Values, find_files, read_values
from cachelet.monitor.meter import ControlGroupMeter, Meter, PodMeter, SumMeter, Use, add_up
from cachelet.resctrl import names
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import path_of, unlabel
from cachelet.service.recent import Recent

_NAMES_REMEMBERED = 1024

_Workloads = Mapping[str, list[MeasuredWorkload]]  # by the uid of their pod


@dataclass(frozen=True)
class Reading:
    number: int = 0
    seconds: float | None = None  # since the reading before
    channels: tuple[Channel, ...] = ()  # all that the node has
    pods: Mapping[str, Use] = field(default_factory=dict)  # by uid
    groups: Mapping[str, Use] = field(default_factory=dict)  # control groups, with the kernel's values, which may fall
    classes: Mapping[str, Use] = field(default_factory=dict)
    node: Use = field(default_factory=Use)
    workloads: Mapping[str, Use] = field(default_factory=dict)  # by id; in `pods`, those of one pod are added up
    sockets: Mapping[int, int] = field(default_factory=dict)  # by L3 domain; empty if they are not known


class UsageReader:
    """It remembers only the groups that exist. It is not for two threads at once."""

    def __init__(self, fs: Resctrl, clock: Callable[[], float]) -> None:
        self._fs, self._clock = fs, clock
        self._number, self._at = 0, 0.0
        self._meters: dict[str, Meter] = {}  # ours by name, which a move keeps; other tools' by path
        self._generations: dict[str, int] = {}  # of each workload's monitoring group
        self._pods: dict[str, PodMeter] = {}  # by uid, for those that have had parts
        self._groups: dict[str, ControlGroupMeter] = {}
        self._classes: dict[str, SumMeter] = {}
        self._node = SumMeter()
        self._uids: Recent[str, str] = Recent(_NAMES_REMEMBERED)  # by the pod's name
        self._sockets: Mapping[int, int] = {}

    def read(self, status: NodeStatus) -> Reading:
        now, files = self._clock(), find_files(self._fs)
        by_pod = {pod.uid: pod.workloads for pod in status.pods.values()}
        self._restart_meters(status, by_pod)
        self._groups = {name: self._groups.get(name) or ControlGroupMeter() for name in status.groups}
        monitors: dict[str, Use] = {}
        groups = {name: self._read_group(files, name, monitors, now) for name in status.groups if files}
        for key in self._meters.keys() - monitors.keys():
            if key in self._generations:
                self._meters[key].step({}, now)
            else:
                del self._meters[key]
        measured = [
            (each, use)
            for own_and_parts in by_pod.values()
            for each in own_and_parts
            if each.monitoring.monitored and (use := monitors.get(names.monitor_for(each.id)))
        ]
        workloads = {each.id: use for each, use in measured}
        pods = dict(self._sum_by_pod(by_pod, workloads))
        self._classes = {name: self._classes.get(name) or SumMeter() for name in status.planner.classes}
        classes = {name: meter.step(_parts_of(name, groups, measured)) for name, meter in self._classes.items()}
        seconds = now - self._at if self._number and now > self._at else None
        self._number, self._at = self._number + 1, now
        node = self._node.step([*groups.values()])
        if not self._sockets.keys() >= {channel.domain for channel in files}:  # A domain never changes its socket.
            self._sockets = self._fs.sockets()
        return Reading(self._number, seconds, tuple(files), pods, groups, classes, node, workloads, self._sockets)

    def _sum_by_pod(self, by_pod: _Workloads, uses: Mapping[str, Use]) -> Iterator[tuple[str, Use]]:
        divided = (uid for uid, workloads in by_pod.items() if len(workloads) > 1 or uid in self._pods)
        self._pods = {uid: self._pods.get(uid) or PodMeter() for uid in divided}
        for uid, workloads in by_pod.items():
            if meter := self._pods.get(uid):
                yield uid, meter.step({each.id: uses.get(each.id, Use()) for each in workloads})
            elif uid in uses:
                yield uid, uses[uid]

    def _restart_meters(self, status: NodeStatus, by_pod: _Workloads) -> None:
        """A series carries on when a pod's group is made again or it gains one, and when a new pod takes its name."""
        generations = {}
        for pod in status.pods.values():
            has_series = names.monitor_for(pod.uid) in self._generations
            if not has_series:
                has_series = self._uids.get(pod.key) not in (None, pod.uid)
                self._uids.put(pod.key, pod.uid)
            for workload in by_pod[pod.uid]:
                key, generation = names.monitor_for(workload.id), workload.monitoring.generation
                if has_series and generation != self._generations.get(key):
                    self._meters[key] = Meter(from_zero=True)
                elif key not in self._meters:
                    self._meters[key] = Meter()
                generations[key] = generation
        self._generations = generations

    def _read_group(self, files: Files, name: str, monitors: dict[str, Use], now: float) -> Use:
        """Reads a control group, and adds its monitoring groups to `monitors`."""
        control = unlabel(name)
        listed = self._list_monitors(control)
        raw = read_values(self._fs, files, control)
        members: list[Values] = []
        rises = []
        steady = True
        for monitor in listed:
            key = monitor if names.is_ours(monitor) else path_of(control, monitor)
            members.append(values := read_values(self._fs, files, control, monitor))
            if key in monitors:  # It has moved here from a group that was read already.
                continue
            meter = self._meters.get(key) or self._meters.setdefault(key, Meter())
            steady = steady and not meter.would_lose(values)
            monitors[key] = use = meter.step(values, now)
            rises.append(use.rises)
        steady = steady and listed == self._list_monitors(control)
        return self._groups[name].step(raw, members if steady else None, add_up(rises), now)

    def _list_monitors(self, control: str) -> list[str]:
        try:
            return sorted(self._fs.folders(path_of(control, file="mon_groups")))
        except OSError:
            return []


def _parts_of(name: str, groups: Mapping[str, Use], measured: list[tuple[MeasuredWorkload, Use]]) -> list[Use]:
    """A class is its control group, and those of its workloads that an annotation or a ceiling has put elsewhere."""
    group = names.Kind.CLASS.named(name)
    elsewhere = (use for each, use in measured if each.class_name == name and each.group != group)
    return [groups.get(group, Use()), *elsewhere]
