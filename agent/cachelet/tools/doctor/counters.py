"""Checks of what limits the measuring of pods: assignable counters, MPAM's PMGs, and counters at the memory."""

from collections.abc import Iterator

from cachelet.api.doctor import Finding, Level
from cachelet.resctrl import mbm_assign
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.mb_counters import has_running_totals
from cachelet.resctrl.mbm_assign import AssignableCounters
from cachelet.resctrl.mpam import monitors_per_group
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import Tree, label, path_of

_MAX_NAMES = 3


def check(fs: Resctrl, hardware: Hardware, tree: Tree) -> Iterator[Finding]:
    """A node that counts every group in the usual way has no finding."""
    try:
        if counters := mbm_assign.read_assignable(fs, tree):
            yield _assignable(fs, counters, tree)
        at_memory = hardware.rmids and any(name.startswith("mon_MB_") for name in fs.folders("mon_data"))
    except FileNotFoundError:  # A copy of the tree may lack mon_data.
        at_memory = False
    except OSError as error:
        yield Finding("counters", Level.WARNING, f"they cannot be read: {error}", "Run this check again, as root.")
        return
    if (room := monitors_per_group(hardware)) is not None:
        message = f"this is MPAM, where each control group can monitor {room} of its pods"
        yield Finding("counters", Level.OK, message)
    if at_memory:
        meaning = "running totals of bytes" if has_running_totals(fs) else "rates in MB/s"
        yield Finding("counters", Level.OK, f"the values in mon_MB_* are {meaning}")


def _assignable(fs: Resctrl, counters: AssignableCounters, tree: Tree) -> Finding:
    event = counters.events[0]
    lacking = [
        label(path_of(*group))
        for group in mbm_assign.groups_in(tree)
        if any(each == event and not has for (each, _), has in mbm_assign.read_assignments(fs, *group).items())
    ]
    free = min(mbm_assign.read_counts(fs, "available_mbm_cntrs").values(), default=0)
    supply = f"{free} of {counters.total} assignable counters are free"
    if lacking:
        more = f" and {len(lacking) - _MAX_NAMES} more" * (len(lacking) > _MAX_NAMES)
        return Finding(
            "counters",
            Level.WARNING,
            f"{supply}, and no sum includes the traffic of {', '.join(lacking[:_MAX_NAMES])}{more}",
            f"The guard holds still meanwhile. The agent assigns counters only to its own groups. For any other, write "
            f"`{mbm_assign.command(event, assigned=True)}` to its {mbm_assign.FILE}, or remove it.",
        )
    if not free:
        message = f"{supply}, so further pods are not monitored, unless they have a bandwidth limit"
        return Finding("counters", Level.WARNING, message, "Set `monitoring: managed` to keep some free.")
    return Finding("counters", Level.OK, f"{supply}; pods with a bandwidth limit get them first")
