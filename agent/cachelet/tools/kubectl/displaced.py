"""Finds the pods that a throttle does not bind, but that lose their control group to it on a full node."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from cachelet.api.config import Mode
from cachelet.api.kubectl import PodResult
from cachelet.api.node import PlannedGroup
from cachelet.errors import OperationError
from cachelet.kube.pods import ApiPod, read_pod
from cachelet.policy.throttle import Throttle
from cachelet.resctrl import names
from cachelet.tools.kubectl import results
from cachelet.tools.kubectl.agents import ask_each
from cachelet.tools.kubectl.cluster import Cluster
from cachelet.tools.kubectl.nodes import published_status

Groups = Sequence[PlannedGroup]

_POLL_SECONDS = 0.25
_LOSES_GROUP = "The node is full, so it gives up its control group to the throttle"
_HAS_GATE = ". That can shut its readiness gate, and take it out of service"


def groups_by_node(cluster: Cluster, nodes: Collection[str]) -> dict[str, Groups]:
    """Leaves out a node that cannot be read."""
    return ask_each(nodes, lambda node: _published_groups(cluster, node))[0]


def find_displaced(
    cluster: Cluster, throttle: Throttle, throttled: Iterable[PodResult], before: Mapping[str, Groups], timeout: float
) -> tuple[list[PodResult], dict[str, str]]:
    """Also returns, by node, why its displaced pods are not known.

    An agent writes its ResctrlNode less often than its pods' conditions. So where a condition names a throttle's
    group, this waits for the node to publish one.
    """
    prefix, deadline = names.Kind.THROTTLE.named(""), time.monotonic() + timeout
    messages = [(each.node, each.message) for each in throttled if prefix in each.message]

    def has_caught_up(node: str, groups: Groups) -> bool:
        named = (message for at, message in messages if at == node)
        return all(any(each.name.startswith(prefix) and each.name in text for each in groups) for text in named)

    def on_node(node: str) -> list[PodResult]:
        if node not in before:
            raise OperationError("its earlier groups are not known")
        while not has_caught_up(node, after := _published_groups(cluster, node)):
            if time.monotonic() >= deadline:
                raise OperationError("its agent has not published the change")
            time.sleep(_POLL_SECONDS)
        lost = lost_groups(before[node], after)
        return displaced_among(map(read_pod, cluster.pods(node=node)), lost, throttle) if lost else []

    found, unknown = ask_each({*before, *(node for node, _ in messages)}, on_node)
    return [pod for node in sorted(found) for pod in found[node]], unknown


def lost_groups(before: Groups, after: Groups) -> set[str]:
    """The uids of the pods. After a rejected edit, a pod does not wait for the group that it loses."""
    remaining = {group.name for group in after}
    waiting = {key for group in after for key in group.waiting}
    throttled = {key for group in after for key in group.throttled or ()}
    lost = {key for group in before for key in group.pods if key in waiting or group.name not in remaining}
    return set(map(names.pod_of, lost - throttled))


def displaced_among(pods: Iterable[ApiPod], lost: Collection[str], throttle: Throttle) -> list[PodResult]:
    innocent = (pod for pod in pods if pod.pod.uid in lost and not pod.terminating and not results.binds(throttle, pod))
    return [results.result_for(pod, results.DISPLACED, _LOSES_GROUP + _HAS_GATE * pod.gated) for pod in innocent]


def _published_groups(cluster: Cluster, node: str) -> Groups:
    """A node that only observes publishes the groups that it would have, and no pod is in those."""
    status = published_status(cluster, node)
    return status.groups if status and status.mode != Mode.OBSERVE else ()
