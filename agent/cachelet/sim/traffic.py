"""Byte counters that follow the model of contention and the schemata, in place of the threads' CPU time."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from cachelet.resctrl.hardware import Unit
from cachelet.sim.contention import Memory
from cachelet.sim.groups import Group
from cachelet.sim.machine import Profile
from cachelet.sim.threads import Threads

_Key = tuple[Group, int]  # a group and a monitoring domain
_SAMPLE_LIFETIME = 0.02  # seconds for which a sample is reused


class Traffic:
    """`SimulatedResctrl.contend` makes one. The time since the last reading counts under the schemata of now."""

    def __init__(
        self,
        profile: Profile,
        memory: Memory,
        sockets: Iterable[Sequence[int]],
        threads: Threads,
        clock: Callable[[], float],
    ) -> None:
        self.memory = memory
        self._profile, self.sockets, self._threads, self._clock = profile, list(sockets), threads, clock
        self._demands: dict[int, Mapping[int, float]] = {}
        self._moved: dict[_Key, float] = defaultdict(float)
        self._rates: dict[_Key, float] = {}
        self._sampled = clock()
        self._random = random.Random(0)

    def set_demand(self, tid: int, demand: Mapping[int, float]) -> None:
        """Sets the bytes a second that a thread would move in each monitoring domain, for as long as it lives."""
        with self._threads.lock:
            self._demands[tid] = dict(demand)

    def reset_counters(self) -> None:
        with self._threads.lock:
            self._moved.clear()

    def moved(self, group: Group, domain: int) -> float:
        return sum(self._moved.get((member, domain), 0) for member in group.with_monitors)

    def rate(self, group: Group, domain: int) -> float:
        return sum(self._rates.get((member, domain), 0) for member in group.with_monitors)

    def advance(self, default: Group, mibps: bool) -> None:
        now = self._clock()
        if now - self._sampled < _SAMPLE_LIFETIME:
            return
        offered = self._offered(default, mibps)
        self._rates = {}
        for domains in self.sockets:
            keys = [key for key in offered if key[1] in domains]
            self._rates.update(zip(keys, self.memory.served([offered[key] for key in keys]), strict=True))
        for key, rate in self._rates.items():
            self._moved[key] += rate * (now - self._sampled)
        self._sampled = now

    def _offered(self, default: Group, mibps: bool) -> dict[_Key, float]:
        """A control group and its monitoring groups share one limit."""
        self._threads.catch_up()
        wanted: dict[_Key, float] = defaultdict(float)
        by_control: dict[_Key, float] = defaultdict(float)
        for tid, demand in list(self._demands.items()):
            try:
                group = self._threads.group_of(tid) or default
            except ProcessLookupError:
                del self._demands[tid]
                continue
            for domain, mean in demand.items():
                if (rate := mean * self._random.gauss(1, self.memory.noise)) > 0:
                    wanted[group, domain] += rate
                    by_control[group.control, domain] += rate
        shares = {key: self._allowed(*key, rate, mibps) / rate for key, rate in by_control.items()}
        return {(group, domain): rate * shares[group.control, domain] for (group, domain), rate in wanted.items()}

    def _allowed(self, control: Group, domain: int, demand: float, mibps: bool) -> float:
        mb, monitoring = self._profile.mb, self._profile.monitoring
        if not mb or not monitoring:
            return demand
        limit = control.values["MB"][mb.domains[monitoring.domains.index(domain) % len(mb.domains)]]
        unit = Unit.MIBPS if mibps else Unit.EIGHTHS if mb.maximum > 100 else Unit.PERCENT
        return self.memory.allowed(demand, limit, unit, per_core=unit is Unit.PERCENT and mb.step == 10)
