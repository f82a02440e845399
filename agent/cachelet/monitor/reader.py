"""One reading of every counter of the node, credited to pods, groups, classes and the node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cachelet.control.view import NodeView, PodView
from cachelet.monitor.counters import Channel, Files, Values, find_files, read_values
from cachelet.monitor.meter import FamilyMeter, Meter, Tally, Use, add_up
from cachelet.resctrl import names
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import path_of
from cachelet.service.recent import Recent

_NAMES_REMEMBERED = 1024


@dataclass(frozen=True)
class Reading:
    number: int = 0
    seconds: float | None = None  # since the reading before
    channels: tuple[Channel, ...] = ()  # all that the node has
    pods: Mapping[str, Use] = field(default_factory=dict)  # by uid
    groups: Mapping[str, Use] = field(default_factory=dict)  # control groups, with the kernel's values, which may fall
    classes: Mapping[str, Use] = field(default_factory=dict)
    node: Use = field(default_factory=Use)


def why_unmonitored(view: PodView) -> str:
    """Empty if the pod's monitoring group speaks for it."""
    seat = view.seat
    if why := view.placement.unmonitored or seat.unmonitored:
        return why
    if seat.census and seat.census.foreign_groups and not seat.census.placed:
        return f"another tool has its threads, in {', '.join(seat.census.foreign_groups)}"
    if seat.monitor:
        return ""
    return "its monitoring group is yet to be made" if view.placement.monitored else "the config leaves it out"


def class_of(view: PodView) -> str:
    return view.placement.request.class_name if view.placement.request else ""


class UsageReader:
    """Remembers only the groups that exist. Not for two threads at once."""

    def __init__(self, fs: Resctrl, clock: Callable[[], float]) -> None:
        self._fs, self._clock = fs, clock
        self._number, self._at = 0, 0.0
        self._meters: dict[str, Meter] = {}  # ours by name, which a move keeps; other tools' by path
        self._serials: dict[str, int] = {}
        self._families: dict[str, FamilyMeter] = {}
        self._classes: dict[str, Tally] = {}
        self._node = Tally()
        self._holders: Recent[str, str] = Recent(_NAMES_REMEMBERED)  # a pod's name to its uid

    def read(self, node: NodeView, views: Mapping[str, PodView]) -> Reading:
        now, files = self._clock(), find_files(self._fs)
        self._follow(views)
        self._families = {name: self._families.get(name) or FamilyMeter() for name in node.schemata}
        monitors: dict[str, Use] = {}
        groups = {name: self._read_family(files, name, monitors, now) for name in node.schemata if files}
        for key in self._meters.keys() - monitors.keys():
            if key in self._serials:
                self._meters[key].step({}, now)
            else:
                del self._meters[key]
        pods = {
            uid: monitors[view.seat.monitor]
            for uid, view in views.items()
            if view.seat.monitor in monitors and not why_unmonitored(view)
        }
        self._classes = {name: self._classes.get(name) or Tally() for name in node.layout.policy.config.classes}
        classes = {name: tally.step(_parts_of(name, groups, pods, views)) for name, tally in self._classes.items()}
        seconds = now - self._at if self._number and now > self._at else None
        self._number, self._at = self._number + 1, now
        return Reading(self._number, seconds, tuple(files), pods, groups, classes, self._node.step([*groups.values()]))

    def _follow(self, views: Mapping[str, PodView]) -> None:
        """A series carries on when a pod's group is made again, and when a new pod takes an old one's name."""
        serials = {}
        for uid, view in views.items():
            key, serial = names.monitor_for(uid), view.seat.monitor_serial
            if key not in self._serials:
                name = view.pod.key if view.pod else uid
                self._meters[key] = Meter(from_zero=self._holders.get(name) not in (None, uid))
                self._holders.put(name, uid)
            elif serial != self._serials[key]:
                self._meters[key] = Meter(from_zero=True)
            serials[key] = serial
        self._serials = serials

    def _read_family(self, files: Files, control: str, monitors: dict[str, Use], now: float) -> Use:
        listed = self._members(control)
        raw = read_values(self._fs, files, control)
        members: list[Values] = []
        rises = []
        steady = True
        for monitor in listed:
            key = monitor if names.is_ours(monitor) else path_of(control, monitor)
            members.append(values := read_values(self._fs, files, control, monitor))
            if key in monitors:  # it has moved here from a group that was read already
                continue
            meter = self._meters.get(key) or self._meters.setdefault(key, Meter())
            steady = steady and not meter.would_lose(values)
            monitors[key] = use = meter.step(values, now)
            rises.append(use.rises)
        steady = steady and listed == self._members(control)
        return self._families[control].step(raw, members if steady else None, add_up(rises), now)

    def _members(self, control: str) -> list[str]:
        try:
            return sorted(self._fs.folders(path_of(control, file="mon_groups")))
        except OSError:
            return []


def _parts_of(name: str, groups: Mapping[str, Use], pods: Mapping[str, Use], views: Mapping[str, PodView]) -> list[Use]:
    """A class is its control group, and those of its pods that an annotation or a ceiling has put elsewhere."""
    home = names.Kind.CLASS.named(name)
    away = [use for uid, use in pods.items() if class_of(views[uid]) == name and views[uid].seat.group != home]
    return [groups.get(home, Use()), *away]
