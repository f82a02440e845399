"""Waits until each pod's condition says what a throttle, or its end, has put in force."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial

from cachelet.api.config import Mode
from cachelet.api.kubectl import PodResult
from cachelet.api.resctrlnode import ResctrlNodeStatus
from cachelet.kube.api import Json
from cachelet.kube.pods import ApiPod, read_pod
from cachelet.outcome import Reason, State
from cachelet.policy.throttle import Throttle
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
