"""A ResctrlNode's status: made from the agent's state, and read back into what the planner takes."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from cachelet.errors import InputError
from cachelet.kube.api import Json, format_time, parse_time, path_of
from cachelet.planner.document import describe_node
from cachelet.planner.layout import HELD, Layout, Placement, adopt
from cachelet.policy.config import API_VERSION, parse_text
from cachelet.policy.node import Policy
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import Bandwidth, Cache, Hardware, Unit
from cachelet.resctrl.schemata import BANDWIDTH, CACHES, Schemata
from cachelet.resctrl.tree import DEFAULT, ControlGroup, Tree, label

KIND = "ResctrlNode"
PLURAL = "resctrlnodes"
COLLECTION = path_of(API_VERSION, PLURAL)

HEARTBEAT = 60
_MISSED_HEARTBEATS = 3


def describe(layout: Layout, found: Mapping[str, Schemata]) -> Json:
    """What the planner needs. `found` has every group as the kernel does; ours are given as they are planned.

    Pods in the default group are left out, so that ordinary pods come and go without a write.
    """
    policy = layout.policy
    lines = {name: values for name, values in found.items() if not names.is_ours(name)}
    lines |= {name: group.schemata for name, group in layout.groups.items()}
    members: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for uid, placement in sorted(layout.placements.items()):
        if placement.group != DEFAULT or placement.waiting:
            members[label(placement.group), placement.waiting].append(uid)
    node = describe_node(layout, lines)
    groups = [
        {
            "name": name,
            **group,
            "exclusiveWays": layout.groups[name].exclusive_ways if name in layout.groups else 0,
            "pods": members[name, False],
            "waiting": members[name, True],
        }
        for name, group in node["groups"].items()
    ]
    return {
        "resctrl": node["resctrl"],
        "hardware": {key: value for key, value in node["hardware"].items() if value is not None},
        # As text, because the API server sorts an object's keys, and classes get their slots in order.
        "config": json.dumps(policy.config.document, separators=(",", ":")),
        "slots": node["slots"],
        "exclusiveWays": node["exclusiveWays"],
        "groups": groups,
    }


def describe_agent(version: str, running: bool, now: float) -> Json:
    return {
        "version": version,
        "state": "Running" if running else "Stopped",
        "heartbeatTime": format_time(now),
        "heartbeatSeconds": HEARTBEAT,
    }


@dataclass(frozen=True)
class NodeState:
    """`plan(Inputs(state.policy, workloads, state.tree, state.layout))` decides as the node's agent would."""

    name: str
    policy: Policy  # has `hardware`, `config` and `unavailable`; equal nodes share one object
    tree: Tree  # the default group, ours and other tools', without monitoring groups
    layout: Layout  # who holds which slot. `layout.foreign` names other tools' groups
    expires: float  # when its agent counts as gone, in seconds since the epoch; 0 if the agent has stopped

    def alive(self, now: float) -> bool:
        return now < self.expires


def read_node(found: Json) -> NodeState:
    """Raises InputError if it has no status yet, or one that this version cannot read."""
    name = found["metadata"]["name"]
    if not (status := found.get("status")):
        raise InputError(f"{KIND} {name}: its agent has not reported yet")
    try:
        return _read(name, status)
    except InputError as error:
        raise InputError(f"{KIND} {name}: {error}") from None
    except (LookupError, ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"{KIND} {name}: its status cannot be read: {error!r}") from error


def _read(name: str, status: Json) -> NodeState:
    agent, resctrl = status["agent"], status["resctrl"]
    unavailable = "" if resctrl["available"] else resctrl.get("message") or "this node has no resctrl"
    policy = _policy(json.dumps(status["hardware"], sort_keys=True), status["config"], unavailable)
    groups = {DEFAULT if group["name"] == label(DEFAULT) else group["name"]: group for group in status["groups"]}
    tree = {key: ControlGroup(_read_schemata(group["schemata"])) for key, group in groups.items()}
    adopted = adopt(policy, tree)
    layout = replace(
        adopted,
        groups={key: replace(g, exclusive_ways=groups[key]["exclusiveWays"]) for key, g in adopted.groups.items()},
        placements={
            uid: Placement(key, HELD, waiting=waiting, applied=not waiting)
            for key, group in groups.items()
            for waiting in (False, True)
            for uid in group["waiting" if waiting else "pods"]
        },
        foreign=tuple(filter(names.is_foreign, tree)),
    )
    layout = replace(layout, withheld_ways=max(0, layout.free_ways - status["exclusiveWays"]["free"]))
    expires = parse_time(agent["heartbeatTime"]) + agent["heartbeatSeconds"] * _MISSED_HEARTBEATS
    return NodeState(name, policy, tree, layout, expires if agent["state"] == "Running" else 0.0)


@lru_cache(maxsize=256)
def _policy(hardware: str, config: str, unavailable: str) -> Policy:
    return Policy(parse_text(config), read_hardware(json.loads(hardware)), unavailable)


def read_hardware(document: Json) -> Hardware:
    """The reverse of `planner.document.describe_hardware`."""
    caches, bandwidth = document["caches"], document.get("bandwidth")
    return Hardware(
        caches=tuple(_read_cache(name, caches[name]) for name in CACHES if name in caches),
        bandwidth=_read_bandwidth(bandwidth) if bandwidth else None,
        slots=document["slots"],
        rmids=document["rmids"],
        counters=tuple(document["counters"]),
    )


def _read_cache(name: str, cache: Json) -> Cache:
    return Cache(
        name=name,
        domains=tuple(cache["domains"]),
        ways=cache["ways"],
        min_ways=cache["minWays"],
        shareable=int(cache["shareableBits"], 16),
        sparse=cache["sparseMasks"],
        way_bytes={int(domain): size for domain, size in cache["wayBytes"].items()},
    )


def _read_bandwidth(found: Json) -> Bandwidth:
    return Bandwidth(
        tuple(found["domains"]),
        Unit(found["unit"]),
        found["minimum"],
        found["step"],
        found["maximum"],
        found["perCore"],
    )


def _read_schemata(spelled: Mapping[str, Mapping[str, str]]) -> dict[str, dict[int, int]]:
    known = (resource for resource in (*CACHES, BANDWIDTH) if resource in spelled)
    return schemata.parse(
        "".join(f"{resource}:{';'.join(map('='.join, spelled[resource].items()))}\n" for resource in known)
    )
