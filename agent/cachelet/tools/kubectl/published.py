"""What the API server knows of a pod, from its annotations, its condition and its node's ResctrlNode."""

from cachelet.api.kubectl import PublishedPod
from cachelet.api.resctrlnode import ResctrlNodeStatus
from cachelet.kube.api import Json
from cachelet.kube.pods import Condition, read_pod
from cachelet.outcome import Reason, State
from cachelet.policy import annotations, network
from cachelet.resctrl.tree import DEFAULT, label
from cachelet.tools.kubectl.cluster import key_of
from cachelet.tools.remedies import REMEDIES

_REJECTIONS = {
    Reason.INVALID_ANNOTATION,
    Reason.UNKNOWN_CLASS,
    Reason.CLASS_NOT_ALLOWED,
    Reason.EXCLUSIVE_NOT_ALLOWED,
    Reason.EDIT_REJECTED,
}


def state_of(condition: Condition | None) -> str:
    """A running agent gives an Unmanaged pod no condition."""
    if condition is None:
        return State.UNMANAGED.value
    if condition.reason in (State.UNMANAGED, State.OBSERVED):
        return condition.reason
    if condition.reason in _REJECTIONS:
        return State.REJECTED.value
    return (State.APPLIED if condition.status else State.DEGRADED).value


def describe_published(found: Json, node: ResctrlNodeStatus | None) -> PublishedPod:
    pod, written = read_pod(found), found["metadata"].get("annotations", {})
    condition = pod.condition or _why_not_running(found)
    groups = node.groups if node and not pod.finished else ()
    own = next((each for each in groups if pod.pod.uid in (*each.pods, *each.waiting)), None)
    group = own or next((each for each in groups if each.name == label(DEFAULT)), None)
    if condition.reason == State.OBSERVED:  # The ResctrlNode has the groups that Enforce would make.
        group = None
    asked = annotations.relevant(written, with_goresctrl=True)
    return PublishedPod(
        pod=key_of(found),
        uid=pod.uid,
        node=pod.node,
        annotations=asked | {key: written[key] for key in written.keys() & {network.ANNOTATION}},
        state=state_of(pod.condition) if not pod.finished and (pod.condition or (node and not asked)) else "",
        reason="" if condition.reason in list(State) else condition.reason,
        message=condition.message,
        remedy=REMEDIES.get(condition.reason, ""),
        group=group.name if group else "",
        schemata=group.schemata if group else {},
    )


def _why_not_running(found: Json) -> Condition:
    conditions = found["status"].get("conditions", ())
    unmet: Json = next((c for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False")), {})
    return Condition(False, unmet.get("reason", ""), unmet.get("message", ""))
