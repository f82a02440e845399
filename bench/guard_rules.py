"""The guard's controller and its baselines, as rules for one socket."""

from collections.abc import Mapping

from bench.guard_traces import CLASSES, Rule, Run, Trace, simulate
from cachelet.guard import controller
from cachelet.guard.values import Settings, SocketReading
from cachelet.resctrl.hardware import Unit


def guard(settings: Settings) -> Rule:
    state = controller.resume({})

    def rule(reading: SocketReading) -> Mapping[str, int]:
        nonlocal state
        state, caps, _ = controller.step(settings, state, {0: reading})
        return caps.get(0, {})

    return rule


def fixed(level: int) -> Rule:
    return lambda _: dict.fromkeys(CLASSES, level)


def loosest_fixed(settings: Settings, trace: Trace, above: float) -> Run:
    """Finds, with hindsight, the highest limit that spends no more time above `high`; else the floor."""
    bandwidth = settings.bandwidth
    step = 500 if bandwidth.unit is Unit.MIBPS else bandwidth.step
    top = min(bandwidth.maximum, int(settings.capacity / (bandwidth.unit.bytes_per_second or 1)))
    levels = range(settings.classes[0].floor, top + 1, step)
    low, high = 0, len(levels) - 1
    while low < high:
        middle = (low + high + 1) // 2
        if simulate(settings, trace, fixed(levels[middle])).above <= above:
            low = middle
        else:
            high = middle - 1
    return simulate(settings, trace, fixed(levels[low]))


def katalyst(settings: Settings, aim: float | None = None) -> Rule:
    """Our model of the rule in Katalyst's `qrm-plugins/mb`, for a limit on a rate. It is not Katalyst.

    Outside the marks it aims at the mark that was crossed, or at `aim`. An excess comes from the lowest priority first,
    and a class's setting is scaled by its target over its traffic. Katalyst divides a setting among the L3 domains by
    the logarithm of their traffic, and this model divides it evenly. Spare bandwidth is offered to every class.
    """
    unit, caps = settings.bandwidth.unit.bytes_per_second or settings.capacity / 100, dict[str, float]()

    def rule(reading: SocketReading) -> Mapping[str, int]:
        load = reading.total / settings.capacity
        if not settings.low <= load <= settings.high:
            mark = aim or (settings.high if load > settings.high else settings.low)
            excess = (load - mark) * settings.capacity
            for listed in settings.classes:
                rates = reading.classes.get(listed.name, ())
                if not (traffic := sum(rates)):
                    caps.pop(listed.name, None)
                    continue
                target = max(0, traffic - excess)
                if excess > 0:
                    excess -= traffic - target
                # Katalyst's own upper bound of 40 GB/s for each L3 keeps the setting from growing without end.
                setting = caps.get(listed.name, max(rates) / unit) * target / traffic
                caps[listed.name] = min(max(setting, listed.floor), 40e9 / unit)
        return {name: int(cap) for name, cap in caps.items()}

    return rule
