"""What the control manager shows to other threads: frozen records, replaced whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cachelet.control.assigner import Seat
from cachelet.outcome import Note, Outcome, Reason, State
from cachelet.planner.layout import Layout, Placement
from cachelet.pod import Pod
from cachelet.resctrl.schemata import Schemata

LOCKED = "another process holds the lock on resctrl; find it with `lslocks`"


@dataclass(frozen=True, slots=True)
class PodView:
    pod: Pod | None
    placement: Placement
    seat: Seat
    schemata: Schemata  # of the group that it is in
    locked_out: bool = False

    @property
    def outcome(self) -> Outcome:
        """The plan's outcome, and whatever kept it from coming true."""
        planned, seat = self.placement.outcome, self.seat
        if planned.state is State.UNMANAGED:
            return planned
        notes = []
        if self.locked_out:
            notes.append(Note(Reason.LOCKED, LOCKED))
        elif seat.trouble:
            notes.append(Note(Reason.KERNEL_ERROR, seat.trouble))
        if seat.census and seat.census.foreign_groups:
            count, groups = len(seat.census.threads) - seat.census.placed, ", ".join(seat.census.foreign_groups)
            problem = f"{count} of its threads are in {groups}, which another tool manages; let only one tool place it"
            notes.append(Note(Reason.FOREIGN_GROUP, problem))
        if seat.census and not seat.cgroup and self.pod and self.pod.started:
            problem = "its cgroup was not found, so its threads cannot be followed; check --cgroup-root"
            notes.append(Note(Reason.NO_CGROUP, problem))
        return planned.noting(notes)

    @property
    def in_force(self) -> bool:
        """It holds an Applied allocation, and has threads, all of them placed."""
        seat = self.seat
        if not self.placement.applied or self.locked_out or seat.trouble or not seat.cgroup or not seat.census:
            return False
        return 0 < seat.census.placed == len(seat.census.threads)


class NodeView(NamedTuple):
    layout: Layout
    schemata: Mapping[str, Schemata] = {}  # of every group, as the kernel has them
    problems: tuple[str, ...] = ()
    rmids_free: int = 0
