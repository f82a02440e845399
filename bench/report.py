"""Figures, and the table that they are printed in."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple


class Row(NamedTuple):
    figure: str
    ours: str
    baseline: str = ""
    target: str = ""
    met: bool | None = None  # None: reported without a target

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.figure} | {self.ours} | {self.baseline} | {self.target} | {verdict} |"


HEADER = "| Figure | cachelet | Baseline | Target | |\n|---|---|---|---|---|"


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.2f} s"


def cpu_seconds(pid: int) -> float:
    """Of all a process's threads. Its CPU clock counts nanoseconds, where /proc counts hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)
