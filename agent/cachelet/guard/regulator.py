"""Joins the controller to the planner: a layout and the traffic go in, and caps and a status come out."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from msgspec import UNSET

from cachelet.api.config import Mode
from cachelet.api.guard import AT_FLOORS, HOLDING, IDLE, THROTTLING, GuardStatus, SocketStatus
from cachelet.guard import controller
from cachelet.guard.readings import Traffic
from cachelet.guard.values import Caps, Quality, Settings, SocketReading, SocketState, State, ThrottledClass
from cachelet.planner.caps import groups_of_class
from cachelet.planner.layout import Cap, Layout
from cachelet.policy.guard import GuardConfig
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.resctrl.tree import label

log = logging.getLogger(__name__)

_NAMED = 3
_SETTLING_PERIODS = 5  # A new phase of the node is reported once the old one has been absent for so long.
_PROTECTED_PERIODS = 30  # A protected class still counts as running on a socket for so long after its last traffic.


class Regulator:
    def __init__(self) -> None:
        self._state: State = {}
        self._status = GuardStatus()
        self._period = self._phase_seen = 0
        self._protected_seen: dict[int, int] = {}

    def step(
        self, guard: GuardConfig, layout: Layout, traffic: Traffic, pods: Mapping[int, dict[str, int]]
    ) -> tuple[tuple[Cap, ...], GuardStatus]:
        """`pods` has the busiest pods of each socket, if they are known."""
        self._period += 1
        groups = {name: groups_of_class(layout, name) for name in guard.floors}
        settings = _settings(guard, layout, groups)
        if not settings.observe:
            # The layout's caps are the truth, as the planner adds those that it finds after a start.
            found = _by_socket(layout.caps, traffic.sockets)
            self._state = {key: replace(self._state.get(key, SocketState()), caps=found[key]) for key in found}
        protected = _groups_with(layout, guard.protect)
        readings = {
            socket: SocketReading(
                total=sum(_rates(traffic, traffic.rates, domains)),
                classes={name: _rates(traffic, members, domains) for name, members in groups.items()},
                quality=traffic.quality[socket],
                protected=not guard.protect or self._runs_on(socket, any(_rates(traffic, protected, domains))),
            )
            for socket, domains in traffic.sockets.items()
        }
        self._state, caps, reports = controller.step(settings, self._state, readings)
        sockets = {}
        for socket, domains in traffic.sockets.items():
            report, complete = reports[socket], reports[socket].quality is Quality.COMPLETE
            for change in report.changes:
                log.debug("guard: socket %d: %s from %d to %d", socket, change.class_name, change.before, change.after)
            by_group = {label(group): sum(_rates(traffic, [group], domains)) for group in traffic.rates}
            sockets[socket] = SocketStatus(
                phase=report.phase.value,
                reading=report.quality.value,
                domains=domains,
                bytes_per_second=round(readings[socket].total) if complete else UNSET,
                caps=dict(caps.get(socket, {})),
                groups=busiest(by_group) if complete else {},
                pods=pods.get(socket, {}) if report.phase == AT_FLOORS else {},
            )
        phase = self._settle({each.phase for each in sockets.values()} or {HOLDING})
        self._status = GuardStatus(
            mode=guard.mode.value,
            phase=phase,
            capacity=guard.capacity.bytes_per_second,
            high=round(settings.capacity * settings.high),
            low=round(settings.capacity * settings.low),
            classes=tuple(guard.floors),
            sockets=sockets,
            episode=(self._status.episode or bool(caps)) if phase == HOLDING else phase != IDLE,
            changes=self._status.changes + sum(len(report.changes) for report in reports.values()),
            unit=settings.bandwidth.unit.value,
        )
        if settings.observe:
            return (), self._status
        return _by_class(caps, traffic.sockets) if traffic.sockets else layout.caps, self._status

    def _runs_on(self, socket: int, has_traffic: bool) -> bool:
        """Caps that were found at a start show that a protected class ran there."""
        if has_traffic or (socket not in self._protected_seen and self._state.get(socket, SocketState()).caps):
            self._protected_seen[socket] = self._period
        return socket in self._protected_seen and self._period - self._protected_seen[socket] < _PROTECTED_PERIODS

    def _settle(self, phases: set[str]) -> str:
        """The start of an episode is reported at once."""
        now, reported = next(p for p in (AT_FLOORS, HOLDING, THROTTLING, IDLE) if p in phases), self._status.phase
        starts = not self._status.episode and now in (THROTTLING, AT_FLOORS)
        if now == reported or starts or self._period - self._phase_seen >= _SETTLING_PERIODS:
            self._phase_seen = self._period
            return now
        return reported


def busiest(rates: Mapping[str, float]) -> dict[str, int]:
    return {name: round(rate) for name, rate in sorted(rates.items(), key=lambda item: -item[1])[:_NAMED] if rate}


def _settings(guard: GuardConfig, layout: Layout, groups: Mapping[str, set[str]]) -> Settings:
    bandwidth = layout.policy.hardware.bandwidth
    assert bandwidth
    classes = []
    for name, floor in layout.policy.guard_floors.items():
        members = (layout.groups[group] for group in groups[name])
        lines = ((group.uncapped or group.schemata).get(BANDWIDTH, {}) for group in members)
        limit = max((value for line in lines for value in line.values()), default=bandwidth.maximum)
        classes.append(ThrottledClass(name, min(floor, limit), limit))
    high, low = float(guard.high.value / 100), float(guard.low.value / 100)
    return Settings(bandwidth, guard.capacity.bytes_per_second, high, low, tuple(classes), guard.mode is Mode.OBSERVE)


def _groups_with(layout: Layout, classes: Sequence[str]) -> set[str]:
    placements = layout.placements.values() if classes else ()
    elsewhere = {each.group for each in placements if each.request and each.request.class_name in classes}
    return elsewhere | set(map(Kind.CLASS.named, classes))


def _rates(traffic: Traffic, groups: Iterable[str], domains: Sequence[int]) -> tuple[float, ...]:
    return tuple(traffic.rates.get(group, {}).get(domain, 0) for group in groups for domain in domains)


def _by_socket(caps: Sequence[Cap], sockets: Mapping[int, Sequence[int]]) -> Caps:
    found: dict[int, dict[str, int]] = {socket: {} for socket in sockets}
    for socket, domains in sockets.items():
        for cap in caps:
            if values := [cap.bandwidth[domain] for domain in domains if domain in cap.bandwidth]:
                found[socket][cap.class_name] = min(*values, found[socket].get(cap.class_name, values[0]))
    return found


def _by_class(caps: Caps, sockets: Mapping[int, Sequence[int]]) -> tuple[Cap, ...]:
    return tuple(
        Cap(name, dict.fromkeys(sockets[socket], value))
        for socket, by_class in caps.items()
        for name, value in by_class.items()
    )
