"""A model of a socket's memory: what a limit lets through, what saturation leaves of that, and the latency.

Only the latency curve comes from measurements. The rest follows public reports of how the hardware behaves, and has not
been compared with a machine.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from cachelet.resctrl.hardware import Unit

# Latency over that of an idle socket, by the share of the peak bandwidth, on Cascade Lake with half of the accesses
# reads. The points are interpolated from the curves of PROFET, by the Barcelona Supercomputing Center (bsc-mem/PROFET).
_LATENCY = ((0.0, 1.0), (0.5, 1.19), (0.7, 1.35), (0.8, 1.53), (0.9, 1.94), (0.95, 2.22))

SKYLAKE_DEAD_STEPS = {70: 90, 80: 90}


@dataclass(frozen=True)
class Memory:
    """The memory of one socket, and the faults of its limits. Traffic is in bytes a second."""

    capacity: float
    noise: float = 0  # the standard deviation of each demand, as a share of it
    dead_steps: Mapping[int, int] = field(default_factory=dict)  # percentages that the hardware applies as others
    effective_below: int = 100  # A delay for each core slows the pods only below this percentage.
    ignores_limits: bool = False

    def allowed(self, demand: float, limit: int, unit: Unit, per_core: bool) -> float:
        """What one control group may move in one domain."""
        if self.ignores_limits:
            return demand
        if per_core:
            return demand * min(1, self.dead_steps.get(limit, limit) / self.effective_below)
        return min(demand, limit * (unit.bytes_per_second or self.capacity / 100))

    def served(self, offered: Sequence[float]) -> list[float]:
        """A saturated socket slows everyone alike."""
        share = self.capacity / max(self.capacity, sum(offered))
        return [rate * share for rate in offered]

    def latency(self, traffic: float) -> float:
        """As a multiple of the idle latency. Beyond the last measured point the curve goes on straight."""
        load = traffic / self.capacity
        segments = list(pairwise(_LATENCY))
        (x0, y0), (x1, y1) = next((segment for segment in segments if load <= segment[1][0]), segments[-1])
        return y0 + (y1 - y0) * (load - x0) / (x1 - x0)
