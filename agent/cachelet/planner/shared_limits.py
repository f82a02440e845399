"""Warnings for machines where a limit meters a whole group, so that who is in a group changes what each pod gets."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cachelet.outcome import Note, Reason, State
from cachelet.planner.layout import Layout, Placement
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT, label


def warn_of_raised_totals(layout: Layout, default_schemata: Schemata) -> Layout:
    """Warns the workloads that have left a shared limit, if they and those who stayed may now use more than it."""
    schemata = {name: group.schemata for name, group in layout.groups.items()} | {DEFAULT: default_schemata}
    metered = {name for name, lines in schemata.items() if layout.policy.limits_whole_group(lines)}
    if not metered:
        return layout
    left: dict[str, dict[str, Placement]] = defaultdict(dict)
    for workload_id, placement in layout.placements.items():
        origin = placement.request.leaves_group if placement.request else None
        if origin is not None and origin in metered and origin != placement.group and not placement.waiting:
            left[origin][workload_id] = placement
    in_use = {DEFAULT, *(placement.group for placement in layout.placements.values())}
    placements = dict(layout.placements)
    for origin, leavers in left.items():
        groups = {placement.group for placement in leavers.values()} | ({origin} & in_use)
        # A workload that had the limit to itself gets just what it asked for.
        if (origin in in_use or len(leavers) > 1) and _exceeds(schemata, groups, origin):
            placements |= {key: p._replace(outcome=p.outcome.noting([_note(origin)])) for key, p in leavers.items()}
    return replace(layout, placements=placements)


def warn_of_divided_limits(layout: Layout) -> Layout:
    """Warns each workload whose own group has taken in an equal one. It stays Applied, so its gate stays open."""
    joined = {placement.group for placement in layout.placements.values() if placement.waiting}
    owners = {owner: name for name in joined if names.kind_of(name) is Kind.POD and (owner := names.owner_of(name))}
    problem = "for lack of a slot, another pod or container now divides its bandwidth limit with it"
    note = Note(Reason.SHARED_BANDWIDTH, problem, State.APPLIED)
    warned = {
        owner: placement._replace(outcome=placement.outcome.noting([note]))
        for owner, name in owners.items()
        if (placement := layout.placements.get(owner)) and placement.group == name
    }
    return replace(layout, placements={**layout.placements, **warned}) if warned else layout


def _exceeds(schemata: Mapping[str, Schemata], groups: set[str], origin: str) -> bool:
    limits = schemata[origin][BANDWIDTH].items()
    return any(sum(schemata[name].get(BANDWIDTH, {}).get(d, 0) for name in groups) > limit for d, limit in limits)


def _note(origin: str) -> Note:
    problem = (
        f"its annotations take it out of the bandwidth limit that the pods of the group {label(origin)} share, so "
        "together they may now use more; the pods of a class stay within one limit, while "
        "`kubectl cachelet throttle` slows one pod, but also gives it a separate limit"
    )
    return Note(Reason.LEAVES_SHARED_LIMIT, problem, State.APPLIED)
