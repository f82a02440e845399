"""Waits until each pod's condition says what a throttle, or its end, has put in force."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial

from cachelet.api.config import Mode
from cachelet.api.kubectl import PodResult
from cachelet.api.resctrlnode import ResctrlNodeStatus
from cachelet.kube.api import Json
from cachelet.kube.pods import ApiPod, read_pod
from cachelet.outcome import Reason, State
from cachelet.policy.throttle import Throttle
from cachelet.resctrl import names
from cachelet.tools.kubectl.agents import ask_each
from cachelet.tools.kubectl.cluster import Cluster
from cachelet.tools.kubectl.nodes import published_status

THROTTLED, NOT_THROTTLED = Reason.THROTTLED.value, Reason.NOT_THROTTLED.value
LIFTED, PENDING, UNCONFIRMED = "Lifted", "Pending", "Unconfirmed"
DISPLACED = "Displaced"  # It is not throttled, but has lost its slot to the throttle.

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


def binds(throttle: Throttle, pod: ApiPod) -> bool:
    own = pod.pod
    selected = throttle.target.selects(own.namespace, own.name, own.labels, own.created)
    return selected and throttle.spec.node_name in ("", pod.node)


def await_throttled(
    cluster: Cluster, throttle: Throttle, list_pods: Callable[[], Iterable[Json]], timeout: float
) -> list[PodResult]:
    node_status = cache(partial(published_status, cluster))

    def judge(pod: ApiPod) -> PodResult:
        condition = pod.condition
        if condition and condition.reason in (THROTTLED, NOT_THROTTLED) and throttle.label in condition.message:
            return result_for(pod, condition.reason, condition.message)
        return why_no_effect(pod, node_status(pod.node) if pod.node else None) or _unconfirmed(pod)

    return _await(lambda: [judge(pod) for pod in map(read_pod, list_pods()) if binds(throttle, pod)], timeout)


def await_lifted(
    lifted: Collection[Throttle], list_pods: Callable[[], Iterable[Json]], timeout: float
) -> list[PodResult]:
    def judge(pod: ApiPod) -> PodResult:
        message = pod.condition.message if pod.condition else ""
        is_bound = any(each.label in message for each in lifted) and not (pod.finished or pod.terminating)
        return _unconfirmed(pod) if is_bound else result_for(pod, LIFTED, message)

    return _await(lambda: [judge(pod) for pod in map(read_pod, list_pods())], timeout)


def waiting_pods(cluster: Cluster, nodes: Collection[str]) -> dict[str, set[str]]:
    """The uids of the pods that wait for a slot, on each node that tells."""

    def on_node(node: str) -> set[str]:
        status = published_status(cluster, node)
        return {names.pod_of(key) for group in (status.groups if status else ()) for key in group.waiting}

    return ask_each(nodes, on_node)[0]


def find_displaced(cluster: Cluster, throttle: Throttle, waited_before: Mapping[str, set[str]]) -> list[PodResult]:
    found = []
    for node, waiting in sorted(waiting_pods(cluster, waited_before).items()):
        if added := waiting - waited_before[node]:
            found += displaced_among(map(read_pod, cluster.pods(node=node)), added, throttle)
    return found


def displaced_among(pods: Iterable[ApiPod], newly_waiting: set[str], throttle: Throttle) -> list[PodResult]:
    message = "The node is full, so it gives up its control group, and is Degraded until a slot is free"
    innocent = (pod for pod in pods if pod.pod.uid in newly_waiting and not binds(throttle, pod))
    return [result_for(pod, DISPLACED, message) for pod in innocent]


def why_no_effect(pod: ApiPod, node: ResctrlNodeStatus | None) -> PodResult | None:
    """None if the pod's agent can be expected to apply a throttle now."""
    if pod.finished or pod.terminating:
        return result_for(pod, PENDING, "It is ending; a replacement will be bound")
    if not pod.node or not pod.pod.started:
        return result_for(pod, PENDING, "It has not started, and will be bound when it does")
    if node is None or time.time() >= node.agent.expires:
        return result_for(pod, NOT_THROTTLED, "No agent is running on its node")
    if not node.mode:  # Only release 21cb34e publishes none.
        return result_for(pod, NOT_THROTTLED, "Its node's agent is too old to know throttles; upgrade it")
    if node.mode == Mode.OBSERVE:
        return result_for(pod, State.OBSERVED.value, "Its node only observes, and sets no limit")
    return None


def result_for(pod: ApiPod, result: str, message: str) -> PodResult:
    return PodResult(pod=pod.pod.key, node=pod.node, result=result, message=message)


def _unconfirmed(pod: ApiPod) -> PodResult:
    if (condition := pod.condition) and not condition.status:
        return result_for(pod, UNCONFIRMED, f"Its condition says {condition.reason}: {condition.message}")
    return result_for(pod, UNCONFIRMED, "Its node's agent has not reported the change; see `kubectl cachelet nodes`")


def _await(read: Callable[[], Sequence[PodResult]], timeout: float) -> list[PodResult]:
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    while True:
        results, remaining = read(), deadline - time.monotonic()
        if remaining <= 0 or all(each.result != UNCONFIRMED for each in results):
            return list(results)
        time.sleep(min(pause, remaining))
        pause = min(pause * 1.5, _LONGEST_PAUSE)
