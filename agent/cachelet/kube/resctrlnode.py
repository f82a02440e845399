"""Reading a ResctrlNode into what the planner takes. `publisher` writes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec

from cachelet.api.config import Mode
from cachelet.api.document import from_json
from cachelet.api.hardware import BandwidthInfo, CacheInfo, HardwareInfo
from cachelet.api.node import PlannedGroup, SpelledSchemata
from cachelet.api.resctrlnode import AgentVersionOnly, ResctrlNodeStatus
from cachelet.api.resource import CustomResource
from cachelet.errors import InputError
from cachelet.kube.api import Json, path_of
from cachelet.planner.layout import HELD, Group, Layout, Placement, adopt
from cachelet.policy.config import API_VERSION, parse_peer_config
from cachelet.policy.document import quote
from cachelet.policy.node import Policy
from cachelet.resctrl import schemata
from cachelet.resctrl.hardware import Bandwidth, Cache, GroupMode, Hardware, Unit
from cachelet.resctrl.schemata import BANDWIDTH, CACHES
from cachelet.resctrl.tree import DEFAULT, ControlGroup, Tree, label, unlabel

KIND = "ResctrlNode"
PLURAL = "resctrlnodes"
COLLECTION = path_of(API_VERSION, PLURAL)

HEARTBEAT = 60


@dataclass(frozen=True)
class NodeState:
    """`plan(Inputs(state.policy, workloads, state.tree, state.layout))` decides as the node's agent would."""

    name: str
    policy: Policy  # Nodes with the same hardware and config share one object.
    tree: Tree  # It has every control group, also other tools', and no monitoring groups.
    layout: Layout  # It says which pods hold each slot.
    expires: float  # The agent counts as gone at this many seconds since the epoch. It is 0 if the agent has stopped.
    # The L3 domains of each pinned workload whose containers have all started, by its id.
    pinned: Mapping[str, frozenset[int]] = field(default_factory=dict)
    observing: bool = False  # It sets no limit. The rest says how it would be laid out under Enforce.
    throttled: frozenset[str] = frozenset()  # The ids of the workloads whose groups a throttle decides.

    def alive(self, now: float) -> bool:
        return now < self.expires


def read_node(found: Json) -> NodeState:
    """Reads what this version knows, and ignores whatever a newer agent has added.

    Raises InputError if the node has no status yet, or one that cannot be read even so.
    """
    node = from_json(CustomResource, found)
    name = node.metadata.name
    if not node.status:
        raise InputError(f"{KIND} {name}: its agent has not reported yet")
    try:
        return _read(name, from_json(ResctrlNodeStatus, node.status))
    except (InputError, msgspec.ValidationError, LookupError, ValueError, ArithmeticError) as error:
        raise InputError(f"{KIND} {name}: cannot read the status from {_writer(node.status)}: {error}") from error


def _writer(status: Json) -> str:
    try:
        return f"an agent of version {quote(from_json(AgentVersionOnly, status).agent.version)}"
    except msgspec.ValidationError:
        return "an agent of unknown version"


def _read(name: str, status: ResctrlNodeStatus) -> NodeState:
    agent, resctrl = status.agent, status.resctrl
    unavailable = "" if resctrl.available else resctrl.message or "this node has no resctrl"
    policy = _policy(msgspec.json.encode(status.hardware), status.config, unavailable)
    groups = {DEFAULT if group.name == label(DEFAULT) else group.name: group for group in status.groups}
    tree = {key: ControlGroup(_read_schemata(group.schemata, policy.hardware)) for key, group in groups.items()}
    adopted = adopt(policy, tree)
    layout = replace(
        adopted,
        groups={key: _with_exclusive_ways(g, groups[key]) for key, g in adopted.groups.items()},
        placements={
            uid: Placement(key, HELD, waiting=waiting, applied=not waiting)
            for key, group in groups.items()
            for waiting, uids in ((False, group.pods), (True, group.waiting))
            for uid in uids
        },
        foreign=policy.hardware.foreign_slots(tree),
    )
    layout = replace(layout, withheld_ways=max(0, layout.free_ways - status.exclusive_ways.free))
    settled = (group for group in status.groups if not group.may_widen)
    pinned = {uid: frozenset(g.exclusive_domains) for g in settled if g.exclusive_domains for uid in g.pods}
    throttled = frozenset(key for group in status.groups for key in group.throttled or ())
    return NodeState(name, policy, tree, layout, agent.expires, pinned, status.mode == Mode.OBSERVE, throttled)


def _with_exclusive_ways(group: Group, published: PlannedGroup) -> Group:
    domains = None if published.exclusive_domains is msgspec.UNSET else frozenset(published.exclusive_domains)
    return replace(group, exclusive_ways=published.exclusive_ways, exclusive_domains=domains)


@lru_cache(maxsize=256)
def _policy(hardware: bytes, config: str, unavailable: str) -> Policy:
    """The hardware comes as JSON because its struct holds maps, and so cannot be the key of a cache."""
    return Policy(
        parse_peer_config(config), read_hardware(msgspec.json.decode(hardware, type=HardwareInfo)), unavailable
    )


def read_hardware(info: HardwareInfo) -> Hardware:
    """Leaves out a cache that this version does not know, and bandwidth in a unit that it does not know."""
    bandwidth = info.bandwidth
    return Hardware(
        caches=tuple(_read_cache(name, info.caches[name]) for name in CACHES if name in info.caches),
        bandwidth=_read_bandwidth(bandwidth) if bandwidth and bandwidth.unit in list(Unit) else None,
        slots=info.slots,
        rmids=info.rmids,
        counters=info.counters,
        modes={unlabel(name): GroupMode(mode) for name, mode in (info.modes or {}).items() if mode in list(GroupMode)},
    )


def _read_cache(name: str, info: CacheInfo) -> Cache:
    return Cache(
        name=name,
        domains=info.domains,
        ways=info.ways,
        min_ways=info.min_ways,
        shareable=int(info.shareable_bits, 16),
        sparse=info.sparse_masks,
        way_bytes=info.way_bytes,
        foreign={domain: int(mask, 16) for domain, mask in (info.foreign_ways or {}).items()},
    )


def _read_bandwidth(info: BandwidthInfo) -> Bandwidth:
    return Bandwidth(info.domains, Unit(info.unit), info.minimum, info.step, info.maximum, info.per_core)


def _read_schemata(spelled: SpelledSchemata, hardware: Hardware) -> dict[str, dict[int, int]]:
    """Leaves out the lines of the resources that `read_hardware` left out."""
    known = (*CACHES, BANDWIDTH) if hardware.bandwidth else CACHES
    lines = (
        f"{resource}:{';'.join(f'{domain}={value}' for domain, value in spelled[resource].items())}\n"
        for resource in known
        if resource in spelled
    )
    return schemata.parse("".join(lines))
