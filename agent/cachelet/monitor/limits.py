"""Noticing a bandwidth limit that is set and does not hold. Reads only the groups that have a limit in bytes."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cachelet.control.view import NodeView, PodView
from cachelet.monitor import grants
from cachelet.monitor.counters import Files, Quantity, Values, find_files, is_traffic, read_values
from cachelet.monitor.reader import why_unmonitored
from cachelet.policy.units import format_rate
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Unit
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import label

log = logging.getLogger(__name__)

REASON = "LimitNotHolding"
INTERVAL = 5.0  # seconds between checks, at least
LONGEST_INTERVAL = 60.0
_READS_A_SECOND = 4  # on average, while every limit holds: that keeps the agent near idle
MARGIN = 1.25  # hardware limits are approximate
SAMPLES = 3  # that must agree, to say so and to take it back; mba_MBps needs up to nine seconds to settle

_CAUSES = {
    Unit.PERCENT: "this node throttles by a percentage, so bytes are an estimate; ask for less, or correct "
    "bandwidthCapacity",
    Unit.MIBPS: "under mba_MBps the kernel regulates only local traffic, and no core goes below the hardware's "
    "minimum; keep the pods on one NUMA node, or give them fewer cores",
    Unit.EIGHTHS: "the hardware is not enforcing it; check the firmware's settings, and whether this is a virtual "
    "machine",
}


class _Place(NamedTuple):
    control: str
    monitor: str = ""


class _Subject(NamedTuple):
    name: str
    limits: Mapping[int, int]
    pods: Mapping[str, int]  # each uid, and the serial of its monitoring group


@dataclass(frozen=True)
class Verdict:
    subject: str  # a pod's name, or a group's
    group: str
    pods: tuple[str, ...]  # by uid
    breach: str  # empty while the limit holds


@dataclass
class _Track:
    subject: _Subject
    values: Values = field(default_factory=dict)
    at: float = 0.0
    samples: deque[bool | None] = field(default_factory=lambda: deque(maxlen=SAMPLES))  # above it; None: unreadable
    breach: str | None = None  # None: not known
    told: set[str] = field(default_factory=set)


class LimitWatch:
    """`check` runs on one thread. Any may read `verdicts`."""

    def __init__(self, fs: Resctrl, clock: Callable[[], float], warn: Callable[[str, str], object]) -> None:
        """`warn` is given a uid and a message, once for each pod and episode."""
        self._fs, self._clock, self._warn = fs, clock, warn
        self._tracks: dict[_Place, _Track] = {}
        self.verdicts: tuple[Verdict, ...] = ()
        self.interval = INTERVAL  # until the next check

    def check(self, node: NodeView, views: Mapping[str, PodView]) -> None:
        tracks, reads, bandwidth = {}, 0, node.layout.policy.hardware.bandwidth
        subjects = dict(_subjects(node, views))
        files = _bandwidth_files(find_files(self._fs)) if subjects else {}
        for place, subject in subjects.items():
            assert bandwidth
            track = self._tracks.get(place)
            tracks[place] = track = track if track and track.subject.limits == subject.limits else _Track(subject)
            limited = {channel: file for channel, file in files.items() if channel.domain in subject.limits}
            values, now = read_values(self._fs, limited, *place), self._clock()
            if subject.pods == track.subject.pods:  # or else the counters have jumped by a pod's whole history
                _judge(track, _rates(track.values, values, now - track.at), _CAUSES[bandwidth.unit])
            track.subject, track.values, track.at = subject, values, now
            reads += len(limited)
        self._tracks = tracks
        suspicion = any(track.samples and track.samples[-1] and not track.breach for track in tracks.values())
        self.interval = INTERVAL if suspicion else min(max(INTERVAL, reads / _READS_A_SECOND), LONGEST_INTERVAL)
        self.verdicts = tuple(
            Verdict(track.subject.name, place.control, tuple(track.subject.pods), track.breach)
            for place, track in tracks.items()
            if track.breach is not None
        )
        for track in tracks.values():
            told, track.told = track.told, set(track.subject.pods if track.breach else ())
            for uid in sorted(track.told - told):
                self._warn(uid, track.breach or "")


def _subjects(node: NodeView, views: Mapping[str, PodView]) -> Iterator[tuple[_Place, _Subject]]:
    policy = node.layout.policy
    hardware = policy.hardware
    if not hardware.bandwidth or not hardware.rmids:
        return
    if hardware.bandwidth.unit is not Unit.PERCENT:
        for group, schemata in node.schemata.items():
            if not names.is_foreign(group) and (limits := grants.group_bandwidth(schemata, hardware)):
                inside = {uid: view for uid, view in views.items() if view.seat.group == group}
                owner = inside.get(names.owner_of(group))
                name = owner.pod.key if owner and owner.pod and len(inside) == 1 else f"the group {label(group)}"
                yield _Place(group), _Subject(name, limits, {u: v.seat.monitor_serial for u, v in inside.items()})
    elif policy.config.bandwidth_capacity:
        # Where each core is throttled alone, the pods of a group do not share the limit.
        for uid, view in views.items():
            if view.pod and (limits := grants.pod_bandwidth(view, policy)) and not why_unmonitored(view):
                seat = view.seat
                yield _Place(seat.group, seat.monitor), _Subject(view.pod.key, limits, {uid: seat.monitor_serial})


def _bandwidth_files(files: Files) -> Files:
    for quantity in (Quantity.BANDWIDTH, Quantity.TRAFFIC, Quantity.LOCAL_TRAFFIC):
        if found := {channel: file for channel, file in files.items() if channel.quantity is quantity}:
            return found
    return {}


def _rates(before: Values, values: Values, seconds: float) -> dict[int, float]:
    rates: dict[int, float] = {}
    for channel, value in values.items():
        if channel.quantity is Quantity.BANDWIDTH:
            rates[channel.domain] = value
        elif channel in before and seconds > 0 and is_traffic(rise := value - before[channel], seconds):
            rates[channel.domain] = rise / seconds
    return rates


def _judge(track: _Track, rates: Mapping[int, float], cause: str) -> None:
    name, limits, _ = track.subject
    worst = max(rates, key=lambda domain: rates[domain] / max(limits[domain], 1), default=None)
    track.samples.append(None if worst is None else rates[worst] > MARGIN * limits[worst])
    if track.samples.count(track.samples[-1]) < SAMPLES:
        return
    if worst is not None and track.samples[-1]:
        began = not track.breach
        track.breach = (
            f"{name}: the bandwidth limit is not holding: {format_rate(rates[worst])} in domain {worst}, "
            f"against a limit of {format_rate(limits[worst])}; {cause}"
        )
        if began:
            log.warning("%s", track.breach)
    else:
        if track.breach and worst is not None:
            log.info("%s: within the bandwidth limit again", name)
        track.breach = None if worst is None else ""
