"""A resctrl group, and the rules for the CPUs that it owns."""

from dataclasses import dataclass, field

from cachelet.resctrl.hardware import GroupMode
from cachelet.sim.syntax import invalid


@dataclass(eq=False)
class Group:
    name: str
    parent: "Group | None" = None  # set for a monitoring group
    closid: int = 0
    rmid: int = 0
    cpus: int = 0
    mode: str = "shareable"
    values: dict[str, dict[int, int]] = field(default_factory=dict)
    monitors: list["Group"] = field(default_factory=list)
    removed: bool = False

    @property
    def exclusive(self) -> bool:
        return self.mode in (GroupMode.EXCLUSIVE, GroupMode.LOCKED)

    @property
    def pseudo_locking(self) -> bool:
        return self.mode in (GroupMode.LOCK_SETUP, GroupMode.LOCKED)

    @property
    def control(self) -> "Group":
        return self.parent or self

    @property
    def with_monitors(self) -> list["Group"]:
        return [self, *self.monitors]


def assign_cpus(group: Group, cpus: int, controls: list[Group]) -> None:
    """`controls` starts with the default group, which owns every CPU that no other does."""
    default, dropped = controls[0], group.cpus & ~cpus
    if group.parent:
        if cpus & ~group.parent.cpus:
            raise invalid("Can only add CPUs to mongroup that belong to parent")
        for sibling in group.parent.monitors:
            sibling.cpus &= ~cpus
    else:
        if dropped and group is default:
            raise invalid("Can't drop CPUs from default group")
        default.cpus |= dropped
        for control in controls:
            for other in control.with_monitors:
                other.cpus &= ~cpus
        for monitor in group.monitors:
            monitor.cpus = 0
    group.cpus = cpus
