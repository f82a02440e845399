"""Running the daemon's planner and network rules on a list of pods, without a daemon."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict, replace

from cachelet.api.plan import Plan
from cachelet.api.pod import PlannedPod
from cachelet.network.request import grant, request_of
from cachelet.outcome import State, combine
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout, adopt
from cachelet.planner.plan import plan
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, ControlGroup, Tree, read_tree
from cachelet.status.node import describe_node, planned_schemata
from cachelet.status.pod import describe_network, describe_placement, with_outcome
from cachelet.tools.plan.cpu_manager import assume_pinning


def plan_node(fs: Resctrl, config: Config, pods: Sequence[Pod], simulated: str, warnings: Sequence[str]) -> Plan:
    """Plans as if these were the node's only pods. Other tools' groups count. Raises NoResctrl."""
    discover(fs)  # If the folder is no resctrl, this gives a clearer error than reading the tree would.
    found = read_tree(fs)
    policy = Policy(config, discover(fs, [group.schemata for group in found.values()]))
    tree = _without_our_groups(found, policy)
    if ours := len(found) - len(tree):
        warnings = [*warnings, f"planned as if the node had no other pods: cachelet's {ours} groups are left out"]
    workloads, assumed = assume_pinning(all_workloads(policy, pods), fs.topology(), policy.hardware)
    layout, warnings = plan(Inputs(policy, workloads, tree)), [*warnings, *assumed]
    groups = planned_schemata(layout, {name: group.schemata for name, group in tree.items()})
    planned = {pod.key: _describe_pod(pod, layout, groups) for pod in pods}
    return Plan(**asdict(describe_node(layout, groups)), simulated=simulated, pods=planned, warnings=tuple(warnings))


def _describe_pod(pod: Pod, layout: Layout, groups: Mapping[str, Schemata]) -> PlannedPod:
    placement, network = layout.placements[pod.uid], grant(request_of(pod, layout.policy.config))
    lines = groups[placement.group]
    planned = describe_placement(placement, placement.group, lines, layout.policy.machine)
    if network.limits:
        planned = replace(planned, network=describe_network(network.limits))
    managed = placement.outcome.state is not State.UNMANAGED
    granted = " ".join(filter(None, (schemata.summarize(lines) if managed else "", str(network.limits))))
    return with_outcome(replace(planned, uid=pod.uid), combine([placement.outcome, network.outcome]), granted)


def _without_our_groups(found: Tree, policy: Policy) -> Tree:
    tree = {
        name: ControlGroup(dict(group.schemata), set(filter(names.is_foreign, group.monitors)))
        for name, group in found.items()
        if not names.is_ours(name)
    }
    if adopt(policy, found).max_exclusive_ways_used:  # A daemon has moved the default group off those ways.
        full = policy.hardware.unrestricted()
        tree[DEFAULT].schemata |= {cache.name: full[cache.name] for cache in policy.hardware.level("L3")}
    return tree
