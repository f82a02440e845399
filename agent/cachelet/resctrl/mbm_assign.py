"""Assignable counters, which the kernel has while `mbm_assign_mode` is `mbm_event`.

Each domain then has a few counters, and one counts one event of one group. A group without one reads `Unassigned`, and
its parent's sum silently leaves it out.
"""

import errno
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from cachelet.resctrl import names
from cachelet.resctrl.hardware import read_optional
from cachelet.resctrl.port import Membership, Resctrl
from cachelet.resctrl.tree import DEFAULT, Tree, path_of

FILE = "mbm_L3_assignments"
TOTAL_BYTES = "mbm_total_bytes"

Assignments = dict[tuple[str, int], bool]
"""Whether a group has a counter, by event and domain."""


@dataclass(frozen=True)
class AssignableCounters:
    events: tuple[str, ...]  # The first is the one that limits and the guard are judged by.
    total: int  # in each domain
    usable: int  # what the default group and other tools' groups leave of those, in the fullest domain


def read_assignable(fs: Resctrl, tree: Tree) -> AssignableCounters | None:
    """None where every group is counted."""
    if "[mbm_event]" not in read_optional(fs, "info/L3_MON/mbm_assign_mode"):
        return None
    totals = read_counts(fs, "num_mbm_cntrs")
    default = read_assignments(fs, DEFAULT)
    events = sorted({event for event, _ in default}, key=lambda event: event != TOTAL_BYTES)
    if not (totals and events):
        return None
    others = (read_assignments(fs, *group) for group in groups_in(tree) if not is_ours(group))
    taken = Counter(domain for each in others for (_, domain), assigned in each.items() if assigned)
    # The node's sum needs the default group's traffic, so a counter stays free for it if it has none.
    taken.update(domain for (event, domain), assigned in default.items() if event == events[0] and not assigned)
    usable = min(total - taken[domain] for domain, total in totals.items())
    return AssignableCounters(tuple(events), min(totals.values()), max(0, usable))


def read_counts(fs: Resctrl, file: str) -> dict[int, int]:
    """Reads `num_mbm_cntrs` or `available_mbm_cntrs`, by domain."""
    pairs = re.findall(r"([0-9]{1,10})=([0-9]{1,10})", read_optional(fs, f"info/L3_MON/{file}"))
    return {int(domain): int(count) for domain, count in pairs}


def read_assignments(fs: Resctrl, control: str, monitor: str = "", resource: str = "L3") -> Assignments:
    """Empty if the group has gone, or the node counts every group."""
    try:
        text = read_optional(fs, path_of(control, monitor, f"mbm_{resource}_assignments"))
    except OSError as error:
        if error.errno != errno.EINVAL:  # The file is there in the mode `default` too, and refuses to be read.
            raise
        return {}
    lines = (line.partition(":") for line in text.splitlines())
    return {
        (event.strip(), int(domain)): state == "e"
        for event, _, states in lines
        for domain, state in re.findall(r"([0-9]{1,10})=([e_])", states)
    }


def command(event: str, assigned: bool) -> str:
    """The text that gives an event a counter in every domain, or frees those."""
    return f"{event}:*={'e' if assigned else '_'}"


def groups_in(tree: Tree) -> Iterator[Membership]:
    for control, group in tree.items():
        for monitor in ("", *sorted(group.monitors)):
            yield Membership(control, monitor)


def is_ours(group: Membership) -> bool:
    return names.is_ours(group.monitor or group.control)
