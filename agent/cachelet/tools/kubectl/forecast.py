"""What a throttle would put in force. It runs the agents' own planner on what their ResctrlNodes publish."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cachelet.api.kubectl import PodResult
from cachelet.kube.api import Json, path_of
from cachelet.kube.pods import ApiPod, read_pod
from cachelet.kube.resctrlnode import PLURAL, read_node
from cachelet.outcome import Reason
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout
from cachelet.planner.plan import plan
from cachelet.policy.config import API_VERSION
from cachelet.policy.throttle import Throttle, Throttles
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.tree import Tree
from cachelet.status.node import describe_planned_groups, planned_schemata
from cachelet.tools.kubectl import results
from cachelet.tools.kubectl.agents import ask_each
from cachelet.tools.kubectl.cluster import Cluster
from cachelet.tools.kubectl.displaced import displaced_among, lost_groups
from cachelet.tools.kubectl.nodes import published_status
from cachelet.tools.kubectl.throttles import list_throttles


def forecast(cluster: Cluster, throttle: Throttle, found: Iterable[Json]) -> list[PodResult]:
    by_node = defaultdict(list)
    for pod in map(read_pod, found):
        if results.binds(throttle, pod):
            by_node[pod.node].append(pod)
    existing = [each for each in list_throttles(cluster) if each.expires > time.time()]
    planned, failures = ask_each(by_node, lambda node: _on_node(cluster, node, by_node[node], throttle, existing))
    unknown = (results.result_for(pod, results.UNCONFIRMED, why) for n, why in failures.items() for pod in by_node[n])
    return sorted(
        (*(each for pods in planned.values() for each in pods), *unknown),
        key=lambda each: (each.result == results.DISPLACED, each.pod),
    )


def _on_node(
    cluster: Cluster, node: str, pods: Sequence[ApiPod], throttle: Throttle, existing: Sequence[Throttle]
) -> list[PodResult]:
    status = published_status(cluster, node) if node else None
    unaffected = [results.why_no_effect(pod, status) for pod in pods]
    if all(unaffected):
        return list(filter(None, unaffected))
    state = read_node(cluster.get(path_of(API_VERSION, PLURAL, node)))
    present = [read_pod(each) for each in cluster.pods(node=node)]
    workloads = all_workloads(state.policy, (each.pod for each in present))
    # With its reservations unknown, the planner leaves their groups as they are.
    now = Inputs(state.policy, workloads, state.tree, state.layout, reservations=None)
    before = plan(replace(now, throttles=_bindings(present, existing)))
    wanted = [throttle, *(each for each in existing if each.name != throttle.name)]
    after = plan(replace(now, previous=before, throttles=_bindings(present, wanted)))
    own = (known or _describe(pod, after, state.tree) for pod, known in zip(pods, unaffected, strict=True))
    found = {name: group.schemata for name, group in state.tree.items()}
    lost = lost_groups(describe_planned_groups(before, found), describe_planned_groups(after, found))
    return [*own, *displaced_among(present, lost, throttle)]


def _bindings(pods: Iterable[ApiPod], throttles: Sequence[Throttle]) -> Throttles:
    bound = {pod.pod.uid: tuple(each for each in throttles if results.binds(each, pod)) for pod in pods}
    return {uid: found for uid, found in bound.items() if found}


def _describe(pod: ApiPod, layout: Layout, tree: Tree) -> PodResult:
    groups = planned_schemata(layout, {name: group.schemata for name, group in tree.items()})
    placements = {key: each for key, each in layout.placements.items() if names.pod_of(key) == pod.pod.uid}
    if not placements:
        return results.result_for(pod, results.PENDING, "It has just gone; a replacement will be bound")
    grants = (
        schemata.summarize(groups[each.group]) + (f" for {name}" if (name := names.container_of(key)) else "")
        for key, each in placements.items()
    )
    notes = [note for each in placements.values() for note in each.outcome.notes]
    result = results.NOT_THROTTLED if any(note.reason is Reason.NOT_THROTTLED for note in notes) else results.THROTTLED
    sentences = (f"Granted {', '.join(grants)}", *dict.fromkeys(note.message for note in notes))
    return results.result_for(pod, result, ". ".join(sentences))
