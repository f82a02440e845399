"""Running the agent's planner and network rules on a list of pods, without an agent."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict, replace

from cachelet.api.node import NodeLayout
from cachelet.api.plan import Plan
from cachelet.api.pod import ContainerStatus, PlannedPod
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.errors import InputError
from cachelet.network.request import Grant, grant, request_of
from cachelet.outcome import State, combine
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout, Placement, adopt
from cachelet.planner.plan import plan
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.slot_check import check_slots
from cachelet.policy.workloads import Workload, all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.topology import Topology
from cachelet.resctrl.tree import DEFAULT, ControlGroup, Tree, label, read_tree
from cachelet.status.containers import describe_containers, whole_outcome
from cachelet.status.node import describe_node, planned_schemata
from cachelet.status.pod import describe_network, describe_placement, with_outcome
from cachelet.status.would import as_would
from cachelet.tools.plan.cpu_manager import assume_pinning
from cachelet.tools.plan.goresctrl import unread_keys


def plan_node(fs: Resctrl, config: Config, pods: Sequence[Pod], simulated: str, warnings: Sequence[str]) -> Plan:
    """Plans as if these were the node's only pods. Other tools' groups count. Raises NoResctrl."""
    discover(fs)  # If the folder is no resctrl, this gives a clearer error than reading the tree would.
    found = read_tree(fs)
    policy = Policy(config, discover(fs, [group.schemata for group in found.values()]))
    tree = _without_our_groups(found, policy)
    if ours := len(found) - len(tree):
        warnings = [*warnings, f"planned as if the node had no other pods: cachelet's {ours} groups are left out"]
    enforced = plan_pods(policy, tree, fs.topology(), pods, simulated, warnings)
    return _under_observe(enforced, policy, tree) if config.observing else enforced


def refusal_of(fs: Resctrl, config: Config) -> str:
    """Why an agent on this machine would refuse the config. Empty if it would accept it."""
    try:
        check_slots(config, Policy(Config(), discover(fs)))
    except InputError as error:
        return str(error)
    return ""


def plan_pods(
    policy: Policy, tree: Tree, topology: Topology, pods: Sequence[Pod], simulated: str, warnings: Sequence[str]
) -> Plan:
    """Plans as under Enforce, whatever the mode is."""
    workloads, assumed = assume_pinning(all_workloads(policy, pods), topology, policy.hardware)
    layout, warnings = plan(Inputs(policy, workloads, tree)), [*warnings, *assumed, *unread_keys(pods, policy.config)]
    groups = planned_schemata(layout, {name: group.schemata for name, group in tree.items()})
    parts: dict[str, list[Workload]] = {pod.uid: [] for pod in pods}
    for workload in workloads:
        if workload.containers:
            parts[workload.pod.uid].append(workload)
    # A large plan has few different results, and describing one is slow.
    described: dict[object, PlannedPod] = {}
    planned = {}
    for pod in pods:
        placement, network = layout.placements[pod.uid], grant(request_of(pod, policy.config))
        result = (placement.request, placement.group, placement.outcome, placement.assumed_domains, network)
        key = pod.uid if parts[pod.uid] else result
        if (found := described.get(key)) is None:
            found = described[key] = _describe_pod(placement, network, parts[pod.uid], layout, groups)
        planned[pod.key] = replace(found, uid=pod.uid)
    return Plan(**asdict(describe_node(layout, groups)), simulated=simulated, pods=planned, warnings=tuple(warnings))


def _under_observe(enforced: Plan, policy: Policy, tree: Tree) -> Plan:
    empty = Layout(policy, foreign=policy.hardware.foreign_slots(tree), problems=enforced.problems)
    node = describe_node(empty, {name: group.schemata for name, group in tree.items()})
    would = NodeLayout(**{name: getattr(enforced, name) for name in NodeLayout.__struct_fields__})
    pods = {key: _observed(pod) for key, pod in enforced.pods.items()}
    return replace(enforced, **asdict(replace(node, mode=policy.config.mode.value, would=would)), pods=pods)


def _observed(pod: PlannedPod) -> PlannedPod:
    if pod.state == State.UNMANAGED:
        return pod
    would = as_would(pod)
    return PlannedPod(
        uid=pod.uid, state=State.OBSERVED.value, group=label(DEFAULT), class_name=pod.class_name, would=would
    )


def _describe_pod(
    placement: Placement, network: Grant, parts: Sequence[Workload], layout: Layout, groups: Mapping[str, Schemata]
) -> PlannedPod:
    planned = _describe_workload(placement, layout, groups)
    if network.limits:
        planned = replace(planned, network=describe_network(network.limits))
    containers: dict[str, ContainerStatus] = {}
    for part in parts:
        containers |= describe_containers(part, _describe_workload(layout.placements[part.id], layout, groups))
    planned = replace(planned, containers=dict(sorted(containers.items())))
    outcome = whole_outcome(placement.outcome, ((part, layout.placements[part.id].outcome) for part in parts))
    granted = " ".join(filter(None, (planned.granted, str(network.limits))))
    return with_outcome(planned, combine([outcome, network.outcome]), granted)


def _describe_workload(placement: Placement, layout: Layout, groups: Mapping[str, Schemata]) -> PlannedPod:
    lines, managed = groups[placement.group], placement.outcome.state is not State.UNMANAGED
    planned = describe_placement(placement, placement.group, lines, layout.policy.machine)
    return with_outcome(planned, placement.outcome, schemata.summarize(lines) if managed else "")


def _without_our_groups(found: Tree, policy: Policy) -> Tree:
    tree = {
        name: ControlGroup(dict(group.schemata), set(filter(names.is_foreign, group.monitors)))
        for name, group in found.items()
        if not names.is_ours(name)
    }
    if adopt(policy, found).max_exclusive_ways_used:  # An agent has moved the default group off those ways.
        original = DefaultGroupBackup(None).recovered(found, policy)
        tree[DEFAULT].schemata |= {name: dict(line) for name, line in original.items() if name.startswith("L3")}
    return tree
