"""RMIDs, and the figures that they count.

The figures are invented. A thread moves a fixed number of bytes for each second of CPU time that it really uses, and
fills cache in proportion; the group's MB value and cache mask bound both. They let a busy group be told from an idle
one, and say nothing of what real hardware would measure.
"""

import errno
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from cachelet.resctrl.hardware import Unit
from cachelet.sim.groups import Group
from cachelet.sim.machine import LOCAL_BYTES, OCCUPANCY, TOTAL_BYTES, Monitoring, Profile
from cachelet.sim.mbm_assign import AssignableCounters
from cachelet.sim.syntax import SyscallError, c_literal
from cachelet.sim.threads import Threads
from cachelet.sim.traffic import Traffic

BYTES_PER_CPU_SECOND = 4e9
_IDLE_LOAD = 0.0005  # in cores: what a group of sleeping threads counts as
_DEFAULT_GROUP_LOAD = 0.02  # in each domain, for the rest of the machine
_IDLE_OCCUPANCY, _OCCUPANCY_PER_CORE = 256 << 10, 24 << 20
_LOCAL_SHARE = 0.75
_OCCUPANCY_DECAY = 2.0  # seconds for which cache lines outlast a group's last thread
_LIMBO = 1.0  # seconds before the kernel looks at a freed RMID
_DIRTY_BYTES = 8 << 20  # bytes that a freed RMID holds under `all_dirty`, as in the VM
_SAMPLE_LIFETIME = 0.02  # seconds for which a sample is reused


@dataclass
class _Reading:
    moved: float = 0
    rate: float = 0
    occupancy: float = 0
    last_ran: float = -math.inf


@dataclass
class _Meter:
    sampled: float
    fresh_until: float = -math.inf
    domains: dict[int, _Reading] = field(default_factory=dict)


class Counters:
    """It outlasts a mount, as the kernel's limbo list of freed RMIDs and its threshold do."""

    def __init__(self, profile: Profile, monitoring: Monitoring, threads: Threads, clock: Callable[[], float]) -> None:
        self.monitoring = monitoring
        self.all_dirty = False
        self.flags = 0
        self.traffic: Traffic | None = None
        groups = monitoring.counted_groups
        self.assignable = None if groups is None else AssignableCounters(monitoring, groups)
        self._profile, self._threads, self._clock = profile, threads, clock
        self._cache_bytes = profile.l3.size_bytes if profile.l3 else 16 << 20
        self._threshold_limit = monitoring.threshold_limit or self._cache_bytes
        self.threshold = self._round_down(self._threshold_limit / monitoring.rmids)
        self._meters: dict[Group, _Meter] = {}
        self._unused = 1
        self._freed: deque[int] = deque()
        self._limbo: dict[int, float] = {}

    def _round_down(self, amount: float) -> int:
        return int(amount) // self.monitoring.unit_bytes * self.monitoring.unit_bytes

    def write_threshold(self, text: str) -> None:
        value = c_literal(text)
        if value is not None and value >= 1 << 32:
            raise SyscallError(errno.ERANGE)
        if value is None or text.startswith("-") or value > self._threshold_limit:
            raise SyscallError(errno.EINVAL)
        self._check_limbo()
        self.threshold = self._round_down(value)

    def take_rmid(self, parent: Group | None = None) -> int:
        if parent and self.monitoring.pmgs and len(parent.with_monitors) >= self.monitoring.pmgs:
            raise SyscallError(errno.ENOSPC, "Out of RMIDs\n")
        if self._unused < self.monitoring.rmids:
            self._unused += 1
            return self._unused - 1
        self._check_limbo()
        if not self._freed:
            raise SyscallError(errno.EBUSY if self._limbo else errno.ENOSPC, "Out of RMIDs\n")
        return self._freed.popleft()

    def _check_limbo(self) -> None:
        now, stuck = self._clock(), self.all_dirty and self.threshold < _DIRTY_BYTES
        for rmid in [rmid for rmid, clean in self._limbo.items() if clean <= now and not stuck]:
            del self._limbo[rmid]
            self._freed.append(rmid)

    def start(self, group: Group) -> str:
        """Returns the text for `last_cmd_status`."""
        self._meters[group] = _Meter(self._clock())
        return self.assignable.start(group) if self.assignable else ""

    def release(self, group: Group) -> None:
        meter = self._meters.pop(group, None)
        if self.assignable:
            self.assignable.release(group)
        if not group.rmid:
            return
        if OCCUPANCY in self.monitoring.features:
            decayed_at = [reading.last_ran + _OCCUPANCY_DECAY for reading in meter.domains.values()] if meter else []
            self._limbo[group.rmid] = max([self._clock() + _LIMBO, *decayed_at])
        else:
            self._freed.append(group.rmid)

    def read(self, group: Group, domain: int, event: str, mibps: bool, share: float = 1) -> str:
        """`share` is the part of the domain that one sub-NUMA node has."""
        if self.flags:
            return "Error\n" if self.flags & 2 else "Unavailable\n"
        readings = self._readings(group, domain, mibps)
        if event == OCCUPANCY:
            return f"{self._round_down(sum(reading.occupancy for reading in readings) * share)}\n"
        if self.assignable and (origins := self.assignable.origins.get((event, domain))) is not None:
            if not (counted := [member for member in group.with_monitors if member in origins]):
                return "Unassigned\n"
            moved = sum(max(0, self.moved_alone(mibps, member, domain) - origins[member]) for member in counted)
        else:
            moved = self._moved(group, domain, mibps, readings)
        if not readings and not moved and self.monitoring.idle_unavailable:
            return "Unavailable\n"
        share *= {TOTAL_BYTES: 1, LOCAL_BYTES: _LOCAL_SHARE}.get(event, 0)
        return f"{self._round_down(moved * share)}\n"

    def moved_alone(self, mibps: bool, group: Group, domain: int) -> float:
        """The bytes of a group without those of its monitoring groups."""
        own, *inside = (self._moved(g, domain, mibps, self._readings(g, domain, mibps)) for g in group.with_monitors)
        return own - sum(inside)

    def _moved(self, group: Group, domain: int, mibps: bool, readings: list[_Reading]) -> float:
        traffic = self._current_traffic(mibps)
        return traffic.moved(group, domain) if traffic else sum(reading.moved for reading in readings)

    def read_rate(self, group: Group, index: int, mibps: bool) -> str:
        domain = self.monitoring.domains[index % len(self.monitoring.domains)]
        if self.monitoring.running_totals:
            return self.read(group, domain, TOTAL_BYTES, mibps)
        if traffic := self._current_traffic(mibps):
            return f"{round(traffic.rate(group, domain) / 1e6)}\n"
        return f"{round(sum(reading.rate for reading in self._readings(group, domain, mibps)) / 1e6)}\n"

    def _current_traffic(self, mibps: bool) -> Traffic | None:
        if self.traffic:
            self.traffic.advance(next(group for group in self._meters if not group.rmid), mibps)
        return self.traffic

    def _readings(self, group: Group, domain: int, mibps: bool) -> list[_Reading]:
        meter, start = self._meters[group.control], self._clock()
        if start >= meter.fresh_until and start > meter.sampled:
            self._sample(group.control, start, mibps)
            end = self._clock()
            # However many threads there are, sampling takes at most a fifth of the time.
            meter.fresh_until = end + max(_SAMPLE_LIFETIME, 4 * (end - start))
        return [reading for member in group.with_monitors if (reading := self._meters[member].domains.get(domain))]

    def _sample(self, control: Group, now: float, mibps: bool) -> None:
        """A control group and its monitoring groups are sampled together, as they share one limit."""
        self._threads.catch_up()
        domains = self.monitoring.domains
        loads: list[dict[Group, float]] = [{} for _ in domains]
        for group in control.with_monitors:
            if (elapsed := now - self._meters[group].sampled) <= 0:
                continue
            if not group.rmid:
                for load in loads:
                    load[group] = _DEFAULT_GROUP_LOAD
            for cpu, seconds in self._threads.take_cpu_time(group).items():
                load = loads[cpu % len(domains)]
                load[group] = load.get(group, _IDLE_LOAD) + seconds / elapsed
        for index, (domain, load) in enumerate(zip(domains, loads, strict=True)):
            cores = sum(load.values())
            rate = self._allowed_rate(control, index, cores * BYTES_PER_CPU_SECOND, mibps)
            wanted = {group: _IDLE_OCCUPANCY + part * _OCCUPANCY_PER_CORE for group, part in load.items()}
            allowed = self._allowed_bytes(control, index)
            fits = min(1, allowed / sum(wanted.values())) if wanted else 0
            for group in control.with_monitors:
                meter = self._meters[group]
                if group in load:
                    reading = meter.domains.setdefault(domain, _Reading())
                    reading.rate = rate * load[group] / cores
                    reading.moved += reading.rate * (now - meter.sampled)
                    reading.occupancy, reading.last_ran = wanted[group] * fits, now
                elif left := meter.domains.get(domain):
                    decaying = now - left.last_ran < _OCCUPANCY_DECAY and not wanted
                    left.rate, left.occupancy = 0, min(left.occupancy, allowed) if decaying else 0
        for group in control.with_monitors:
            self._meters[group].sampled = now

    def _allowed_rate(self, control: Group, index: int, demand: float, mibps: bool) -> float:
        if not (mb := self._profile.mb):
            return demand
        value = control.values["MB"][mb.domains[index % len(mb.domains)]]
        unit = Unit.MIBPS if mibps else Unit.EIGHTHS if mb.maximum > 100 else Unit.PERCENT
        return min(demand, value * unit.bytes_per_second) if unit.bytes_per_second else demand * value / 100

    def _allowed_bytes(self, control: Group, index: int) -> int:
        if not (l3 := self._profile.l3):
            return self._cache_bytes
        domain, ways = l3.domains[index % len(l3.domains)], 0
        for name in control.values.keys() & {"L3", "L3CODE", "L3DATA"}:
            ways |= control.values[name][domain]
        return l3.bytes_of(ways, domain)
