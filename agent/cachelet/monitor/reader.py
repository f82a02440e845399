"""One reading of every counter of the node, credited to pods, groups, classes and the node."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from cachelet.api.pod import MeasuredWorkload
from cachelet.api.status import NodeStatus
from cachelet.monitor.counters import Channel, Files, Values, find_files, read_sample, unassigned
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
        everyone = [each for own_and_parts in by_pod.values() for each in own_and_parts]
        workloads = {
            each.id: use
            for each in everyone
            if each.monitoring.monitored and (use := monitors.get(names.monitor_for(each.id)))
        }
        pods = dict(self._sum_by_pod(by_pod, workloads))
        self._classes = {name: self._classes.get(name) or SumMeter() for name in status.planner.classes}
        unknown = Use(missing=frozenset(files))
        classes = {
            name: meter.step([use or unknown for use in _parts_of(name, groups, everyone, workloads)])
            for name, meter in self._classes.items()
        }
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
        raw, missing = read_sample(self._fs, files, control)
        missing |= unassigned(self._fs, files, control)
        missing_inside = {}
        members: list[Values] = []
        rises = []
        steady = True
        for monitor in listed:
            key = monitor if names.is_ours(monitor) else path_of(control, monitor)
            values, missing_inside[monitor] = read_sample(self._fs, files, control, monitor)
            members.append(values)
            if key in monitors:  # It has moved here from a group that was read already.
                continue
            meter = self._meters.get(key) or self._meters.setdefault(key, Meter())
            steady = steady and not meter.would_lose(values)
            monitors[key] = use = meter.step(values, now).without(missing_inside[monitor])
            rises.append(use.rises)
        still_listed = self._list_monitors(control)
        use = self._groups[name].step(raw, members if steady and listed == still_listed else None, add_up(rises), now)
        return use.without(missing.union(*(missing_inside.get(monitor, ()) for monitor in still_listed)))

    def _list_monitors(self, control: str) -> list[str]:
        try:
            return sorted(self._fs.folders(path_of(control, file="mon_groups")))
        except OSError:
            return []


def _parts_of(
    name: str, groups: Mapping[str, Use], everyone: list[MeasuredWorkload], uses: Mapping[str, Use]
) -> Iterator[Use | None]:
    """A class is its control group, and those of its workloads that an annotation or a ceiling has put elsewhere.

    One that is not monitored shows in its control group's figures, if the class has that to itself. Else it is None.
    """
    own = names.Kind.CLASS.named(name)
    elsewhere = [each for each in everyone if each.class_name == name and each.group != own]
    whole = {each.group for each in elsewhere if each.id not in uses and names.is_ours(each.group)}
    if whole:
        whole -= {each.group for each in everyone if each.class_name != name}
    yield groups.get(own, Use())
    yield from (groups.get(group) for group in whole)
    yield from (uses.get(each.id) for each in elsewhere if each.group not in whole)
