"""Which of a pod's workloads each of its threads belongs to. A container's cgroup is never divided."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from cachelet.control.cgroups import Cgroups
from cachelet.control.recovery import RecoveredState
from cachelet.lifecycle import Phase
from cachelet.planner.layout import Placement
from cachelet.pod import Pod

_PAUSE_THREADS = 1
_CONMON = "conmon-"  # CRI-O's monitor of a container has a cgroup beside the container's.


class Share(NamedTuple):
    tids: set[int]
    unlocated: bool = False  # A container of the workload has no cgroup that we know, and may be running elsewhere.


def share_of(
    workload_id: str,
    uid: str,
    pod: Pod | None,
    placements: Mapping[str, Placement],
    folder: str,
    cgroups: Cgroups,
    recovered: RecoveredState,
) -> Share | None:
    """`placements` are those of all the pod's workloads. None if the pod's folder is gone."""
    # This is read first. A container that starts later is then not mistaken for a part of the pod's own workload.
    if (everything := cgroups.threads(folder)) is None:
        return None
    held = any(placement.phase is Phase.HELD for placement in placements.values())
    part_of = {name: key for key, p in placements.items() if p.workload for name in p.workload.containers}
    containers = pod.containers if pod else ()
    named = {each: part_of.get(container.name, uid) for container in containers for each in container.ids}
    children = cgroups.children(folder)
    mine: set[int] = everything if workload_id == uid else set()
    unidentified = 0
    for runtime_id, child in children.items():
        tids = cgroups.threads(child) or set()
        owner: str | None = named.get(runtime_id, uid)
        if held or runtime_id not in named:
            found = Counter(recovered.workload_of(tid, uid) for tid in tids)
            del found[""]
            if found and (first := found.most_common(1)[0][0]) in (None, *placements):
                owner = first
        if owner == uid and runtime_id not in named and not runtime_id.startswith(_CONMON):
            unidentified += len(tids)
        mine = mine | tids if owner == workload_id else mine - tids
    wanted = (each for each in containers if part_of.get(each.name) == workload_id and each.ids)
    missing = any(children.keys().isdisjoint(container.ids) for container in wanted)
    unnamed = bool(pod and pod.started and not named and workload_id != uid)
    return Share(mine, (missing or unnamed) and unidentified > _PAUSE_THREADS)
