"""A layout as the JSON that `plan` and `status` print. Its keys are public."""

from collections.abc import Mapping
from typing import Any

from cachelet.outcome import Outcome
from cachelet.planner.layout import Layout, Placement
from cachelet.policy.request import setting_for
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, Tree, label

Document = dict[str, Any]


def describe_plan(layout: Layout, tree: Tree) -> Document:
    """What a node with this tree would come to."""
    groups = {name: group.schemata for name, group in tree.items() if not names.is_ours(name)}
    planned: dict[str, Schemata] = {**groups, **{name: group.schemata for name, group in layout.groups.items()}}
    planned[DEFAULT] = {**groups.get(DEFAULT, {}), **layout.default}
    pods = {
        placement.workload.pod.key: {
            "uid": uid,
            **describe_outcome(placement.outcome),
            **describe_placement(placement, placement.group, layout.policy.hardware),
        }
        for uid, placement in layout.placements.items()
        if placement.workload
    }
    return {**describe_node(layout, planned), "problems": list(layout.problems), "pods": pods}


def describe_node(layout: Layout, groups: Mapping[str, Schemata]) -> Document:
    policy = layout.policy
    classes = {name: Kind.CLASS.named(name) for name in policy.config.classes}
    return {
        "resctrl": {"available": not policy.unavailable, "message": policy.unavailable},
        "hardware": describe_hardware(policy.hardware),
        "groups": {label(name): _describe_group(name, lines) for name, lines in sorted(groups.items())},
        "classes": {name: group for name, group in classes.items() if group in layout.groups},
        "slots": {
            "total": policy.hardware.slots,
            "used": len(layout.groups),
            "foreign": len(layout.foreign),
            "free": layout.free_slots,
        },
        "exclusiveWays": {
            "max": policy.machine.max_exclusive,
            "used": layout.max_exclusive_ways_used,
            "free": layout.free_ways,
        },
    }


def _describe_group(name: str, lines: Schemata) -> Document:
    kind = "default" if name == DEFAULT else "foreign" if names.is_foreign(name) else names.kind_of(name) or "unknown"
    return {"kind": str(kind), "schemata": schemata.spell(lines)}


def describe_hardware(hardware: Hardware) -> Document:
    bandwidth = hardware.bandwidth
    return {
        "caches": {
            cache.name: {
                "domains": list(cache.domains),
                "ways": cache.ways,
                "minWays": cache.min_ways,
                "shareableBits": f"{cache.shareable:x}",
                "sparseMasks": cache.sparse,
                "wayBytes": {str(domain): size for domain, size in cache.way_bytes.items()},
            }
            for cache in hardware.caches
        },
        "bandwidth": bandwidth
        and {
            "domains": list(bandwidth.domains),
            "unit": bandwidth.unit.value,
            "minimum": bandwidth.minimum,
            "step": bandwidth.step,
            "maximum": bandwidth.maximum,
            "perCore": bandwidth.per_core,
        },
        "slots": hardware.slots,
        "rmids": hardware.rmids,
        "counters": list(hardware.counters),
    }


def describe_outcome(outcome: Outcome) -> Document:
    return {
        "state": outcome.state.value,
        "reason": outcome.reason,
        "message": outcome.message,
        "notes": [{"reason": note.reason.value, "message": note.message} for note in outcome.notes],
    }


def describe_placement(placement: Placement, group: str, hardware: Hardware) -> Document:
    """`asked` has each setting that bears on the pod, where it came from, and the values that it decides."""
    demand = placement.request
    request = demand.settings if demand else ()
    usable = tuple(setting for setting in request if demand and setting in demand.resolution.effective)
    deciders = {
        name: {domain: setting_for(usable, name, domain) for domain in line} if usable else {}
        for name, line in hardware.unrestricted().items()
    }
    asked = [
        {
            "key": setting.key.value,
            "domain": setting.domain,
            "value": str(setting.amount),
            "from": setting.origin,
            "decides": {
                name: domains
                for name, line in deciders.items()
                if (domains := [domain for domain, decider in line.items() if decider == setting])
            },
        }
        for setting in request
    ]
    return {
        "group": label(group),
        "class": demand.class_name if demand else "",
        "ceiling": [f"{s.key}: {s.amount}" for s in demand.rule.ceiling] if demand else [],
        "exclusiveWays": demand.exclusive_ways if demand else 0,
        "asked": asked,
    }
