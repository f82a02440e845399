"""Which pods get a monitoring group while RMIDs last."""

from dataclasses import replace

from cachelet.outcome import State
from cachelet.planner.layout import Layout, Placement
from cachelet.policy.config import Monitoring
from cachelet.policy.node import Policy
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.tree import Tree

NO_RMID = "no RMID is free"
NO_MONITORING = "this node has no resctrl monitoring"


def rmids_for_pods(hardware: Hardware, tree: Tree) -> int:
    """Each slot keeps two RMIDs from monitoring: for its group, and for the one before it, which may be in limbo."""
    foreign = sum(
        names.is_foreign(name) or names.is_foreign(monitor)
        for name, group in tree.items()
        for monitor in group.monitors
    )
    return max(0, hardware.rmids - 1 - 2 * hardware.slots - foreign)


def assign(policy: Policy, placements: dict[str, Placement], fixed: set[str], tree: Tree, previous: Layout) -> None:
    """Set `monitored` on placements, which come most deserving first. Those in `fixed` stay as they are."""

    def rank(uid: str) -> tuple[bool, bool]:
        before = previous.placements.get(uid)
        return placements[uid].outcome.state is State.UNMANAGED, not (before and before.monitored)

    mode = policy.config.monitoring
    if mode is Monitoring.NONE:
        return
    free = rmids_for_pods(policy.hardware, tree) - sum(placements[uid].monitored for uid in fixed)
    wanted = [
        uid
        for uid, placement in placements.items()
        if uid not in fixed and (mode is Monitoring.ALL or placement.outcome.state is not State.UNMANAGED)
    ]
    shortage = NO_RMID if policy.hardware.rmids else NO_MONITORING
    for index, uid in enumerate(sorted(wanted, key=rank)):
        placements[uid] = replace(placements[uid], monitored=index < free, unmonitored="" if index < free else shortage)
