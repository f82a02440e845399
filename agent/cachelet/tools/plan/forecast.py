"""The document of `cachelet plan`: the daemon's planner and network rules, without the daemon."""

from collections.abc import Sequence

from cachelet.network import demand
from cachelet.outcome import State, combine
from cachelet.planner.document import Document, describe_outcome, describe_plan
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import adopt
from cachelet.planner.plan import plan
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import DEFAULT, ControlGroup, Tree, read_tree


def forecast(fs: Resctrl, config: Config, pods: Sequence[Pod], warnings: Sequence[str] = ()) -> Document:
    """As if these were the node's only pods. Other tools' groups count. Raises NoResctrl."""
    discover(fs)  # says best why a folder is no resctrl
    found = read_tree(fs)
    policy = Policy(config, discover(fs, [group.schemata for group in found.values()]))
    tree = _without_us(found, policy)
    if ours := len(found) - len(tree):
        warnings = [*warnings, f"planned as if the node had no other pods: cachelet's {ours} groups are left out"]
    layout = plan(Inputs(policy, all_workloads(policy, pods), tree))
    document = describe_plan(layout, tree)
    default = {**tree[DEFAULT].schemata, **layout.default}
    for pod in pods:
        placement, group = layout.placements[pod.uid], layout.group_of(pod.uid)
        grant = demand.grant(demand.demand_of(pod, config), None)
        managed = placement.outcome.state is not State.UNMANAGED
        granted = (schemata.summarize(group.schemata if group else default) if managed else "", str(grant.limits))
        entry = document["pods"][pod.key]
        entry |= describe_outcome(combine([placement.outcome, grant.outcome]))
        entry["granted"] = " ".join(filter(None, granted))
        if grant.limits:
            entry["network"] = {direction: rate * 8 for direction, rate in grant.limits.by_direction().items()}
    return {**document, "pods": {pod.key: document["pods"][pod.key] for pod in pods}, "warnings": list(warnings)}


def _without_us(found: Tree, policy: Policy) -> Tree:
    tree = {
        name: ControlGroup(dict(group.schemata), set(filter(names.is_foreign, group.monitors)))
        for name, group in found.items()
        if not names.is_ours(name)
    }
    if adopt(policy, found).max_exclusive_ways_used:  # a daemon has moved the default group off those ways
        full = policy.hardware.unrestricted()
        tree[DEFAULT].schemata |= {cache.name: full[cache.name] for cache in policy.hardware.level("L3")}
    return tree
