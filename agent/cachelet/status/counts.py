"""The agent's counters while they are being raised."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from cachelet.api.status import Counters, RepairCounts
from cachelet.service import logs

RepairKind = Literal["schemata", "tasks", "exec", "group", "orphan"]
"""The fields of `RepairCounts`."""


@dataclass
class Counts:
    """Each field is raised by one thread, or under the dispatcher's lock."""

    missed_deadlines: int = 0
    refusals: int = 0
    writes: int = 0
    errors: int = 0
    wakeups: int = 0
    repairs: Counter[RepairKind] = field(default_factory=Counter)

    def snapshot(self) -> Counters:
        return Counters(
            missed_deadlines=self.missed_deadlines,
            refusals=self.refusals,
            writes=self.writes,
            errors=self.errors,
            wakeups=self.wakeups,
            repairs=RepairCounts(**{str(kind): count for kind, count in self.repairs.copy().items()}),
            dropped_log_lines=logs.dropped_lines(),
        )
