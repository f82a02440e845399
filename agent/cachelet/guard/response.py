"""Predicts the traffic of one class under another cap, for each kind of hardware limit."""

from bisect import bisect_right
from dataclasses import dataclass

from cachelet.guard.values import Settings, ThrottledClass
from cachelet.resctrl.hardware import Bandwidth, Unit

# Under mba_MBps the kernel moves the real throttle by one of its ten steps each second.
_SOFTWARE_LOOP_PERIODS = 10
# A group that moves this share of its cap is taken to be held back by it.
_BOUND_SHARE = 0.85
# mba_MBps stays up to a whole hardware step below its target, and the lowest step halves the traffic.
_SOFTWARE_LOOP_BOUND_SHARE = 0.45


def settling_periods(bandwidth: Bandwidth) -> int:
    """The number of periods after which the counters show all that a change did."""
    return _SOFTWARE_LOOP_PERIODS if bandwidth.unit is Unit.MIBPS else 1


@dataclass(frozen=True)
class Response:
    settings: Settings
    listed: ThrottledClass
    level: int  # the cap in force, or else the class's own limit
    rates: tuple[float, ...]
    no_effect: int | None
    settled: bool

    @property
    def traffic(self) -> float:
        return sum(self.rates)

    def predict(self, level: int) -> float:
        bandwidth = self.settings.bandwidth
        if bandwidth.per_core:
            # The percentage is a delay for each core, so only ratios mean anything.
            top = self.no_effect or bandwidth.maximum
            return self.traffic * min(level, top) / min(self.level, top)
        # MPAM's percentage is a share of what the memory can move.
        unit = bandwidth.unit.bytes_per_second or self.settings.capacity / 100
        if self.settled:
            # A limit that lets more through than it says is taken to do so at other values too.
            unit = max(unit, max(self.rates, default=0) / self.level)
        if level <= self.level:
            return sum(min(rate, level * unit) for rate in self.rates)
        share = _SOFTWARE_LOOP_BOUND_SHARE if bandwidth.unit is Unit.MIBPS else _BOUND_SHARE
        return sum(level * unit if rate >= share * self.level * unit else rate for rate in self.rates)

    def highest_within(self, budget: float) -> int:
        """The highest level at which the class should move no more than the budget, or else its floor."""
        listed, step = self.listed, self.settings.bandwidth.step
        if self.predict(listed.limit) <= budget:
            return listed.limit
        levels = range(listed.floor, listed.limit, step)
        fitting = bisect_right(levels, budget, key=self.predict)
        return levels[fitting - 1] if fitting else listed.floor
