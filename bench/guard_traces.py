"""Seeded traces of the demand on one socket, and the loop that runs a rule against the model of contention."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from cachelet.guard.values import Settings, SocketReading, ThrottledClass
from cachelet.resctrl.hardware import Bandwidth, Unit
from cachelet.resctrl.schemata import UNLIMITED_MIBPS
from cachelet.sim.contention import SKYLAKE_DEAD_STEPS, Memory

CAPACITY, HIGH, LOW = 200e9, 0.8, 0.7
CLASSES = ("batch", "bronze")
STEP_AT = 20
_NOISE = 0.02

Rule = Callable[[SocketReading], Mapping[str, int]]  # from the last period's reading to the next period's caps


def _machine(bandwidth: Bandwidth, floor: int) -> Settings:
    return Settings(bandwidth, CAPACITY, HIGH, LOW, tuple(ThrottledClass(c, floor, bandwidth.maximum) for c in CLASSES))


MACHINES = {
    "AMD": _machine(Bandwidth(tuple(range(8)), Unit.EIGHTHS, 1, 1, 2048, per_core=False), 8),
    "Intel": _machine(Bandwidth((0,), Unit.PERCENT, 10, 10, 100, per_core=True), 10),
    "mba_MBps": _machine(Bandwidth((0,), Unit.MIBPS, 1, 1, UNLIMITED_MIBPS, per_core=False), 8000),
    "MPAM": _machine(Bandwidth((0,), Unit.PERCENT, 1, 1, 100, per_core=False), 4),
}


@dataclass(frozen=True)
class Hog:
    class_name: str
    demand: list[float]  # in each period, as a share of the capacity


@dataclass(frozen=True)
class Trace:
    seed: int
    services: list[float]  # the demand of the pods that are never throttled
    hogs: list[Hog]


def step(seed: int, periods: int = 120) -> Trace:
    draw = random.Random(seed).uniform
    services = draw(0.3, 0.55)
    hog = draw(0.85, 1.4) - services
    return Trace(seed, [services] * periods, [Hog("batch", [0] * STEP_AT + [hog] * (periods - STEP_AT))])


def bursts(seed: int) -> Trace:
    draw = random.Random(seed)
    return Trace(seed, [draw.uniform(0.3, 0.55)] * 600, [Hog("batch", _on_and_off(draw, (0.5, 0.9), (5, 30)))])


def daily(seed: int) -> Trace:
    """A day is compressed into 1,440 periods. Batch work always has more to do."""
    draw = random.Random(seed).uniform
    night, noon, hog = draw(0.1, 0.2), draw(0.55, 0.65), draw(0.6, 0.9)
    services = [night + (noon - night) * math.sin(math.pi * minute / 1440) ** 2 for minute in range(1440)]
    return Trace(seed, services, [Hog("batch", [hog] * 1440)])


def several_hogs(seed: int) -> Trace:
    draw = random.Random(seed)
    hogs = [Hog(name, _on_and_off(draw, (0.15, 0.35), (30, 120))) for name in CLASSES * 2]
    return Trace(seed, [draw.uniform(0.3, 0.55)] * 600, hogs)


def _on_and_off(draw: random.Random, size: tuple[float, float], length: tuple[int, int]) -> list[float]:
    demand: list[float] = []
    while len(demand) < 600:
        demand += [0.0] * draw.randint(*length) + [draw.uniform(*size)] * draw.randint(*length)
    return demand[:600]


@dataclass(frozen=True)
class Run:
    load: list[float]  # the socket's traffic in each period, as a share of the capacity
    batch: list[float]  # that of the listed classes
    caps: list[Mapping[str, int]]

    @property
    def above(self) -> float:
        return fmean(load > HIGH for load in self.load)

    def changes(self, start: int) -> int:
        return sum(self.caps[period] != self.caps[period - 1] for period in range(start, len(self.caps)))


def simulate(settings: Settings, trace: Trace, rule: Rule, ignores_limits: bool = False) -> Run:
    """The noise depends only on the trace, so every rule meets the same demand."""
    draw, bandwidth = random.Random(-trace.seed - 1), settings.bandwidth
    memory = Memory(CAPACITY, _NOISE, SKYLAKE_DEAD_STEPS, draw.randrange(60, 101, 10))
    memory = replace(memory, ignores_limits=ignores_limits)
    count = len(bandwidth.domains)
    places = [draw.sample(bandwidth.domains, draw.randint((count + 1) // 2, count)) for _ in trace.hogs]
    percentages: dict[tuple[str, int], int] = defaultdict(lambda: 100)
    run, caps = Run([], [], []), rule(SocketReading())
    for period, services in enumerate(trace.services):
        demands: dict[tuple[str, int], float] = defaultdict(float)
        for hog, domains in zip(trace.hogs, places, strict=True):
            each = hog.demand[period] * CAPACITY * draw.gauss(1, memory.noise) / len(domains)
            for domain in domains:
                demands[hog.class_name, domain] += each
        limits = {key: caps.get(key[0], bandwidth.maximum) for key in demands}
        if bandwidth.unit is Unit.MIBPS:
            offered = [memory.allowed(demands[key], percentages[key], Unit.PERCENT, True) for key in demands]
        else:
            offered = [memory.allowed(demands[key], limits[key], bandwidth.unit, bandwidth.per_core) for key in demands]
        rest, *rates = memory.served([services * CAPACITY * draw.gauss(1, memory.noise), *offered])
        classes: dict[str, tuple[float, ...]] = defaultdict(tuple)
        for key, rate in zip(demands, rates, strict=True):
            classes[key[0]] += (rate,)
            if bandwidth.unit is Unit.MIBPS:
                percentages[key] = _software_loop(percentages[key], rate, limits[key] * 2**20)
        run.load.append((rest + sum(rates)) / CAPACITY)
        run.batch.append(sum(rates) / CAPACITY)
        run.caps.append(caps)
        caps = rule(SocketReading(rest + sum(rates), dict(classes)))
    return run


def _software_loop(percent: int, traffic: float, target: float) -> int:
    """Under mba_MBps, the kernel moves the real throttle by one step a second."""
    if traffic > target:
        return max(10, percent - 10)
    return min(100, percent + 10) if traffic * (percent + 10) / percent < target else percent
