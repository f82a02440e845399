"""Pods, Nodes and ResctrlNodes, reduced to what the scheduler keeps of each."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.kube.api import Json
from cachelet.kube.events import Subject
from cachelet.kube.pods import to_pod
from cachelet.kube.resctrlnode import KIND, NodeState, read_node
from cachelet.pod import Pod
from cachelet.policy.annotations import READ_PREFIXES
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import without_progress

STORAGE_UNSCHEDULABLE = "operator.libopenstorage.org/unschedulable"
NODE_PROTECTION = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
PROTECTED_BY_US = "scheduler.cachelet.io/protection-v1"  # It lists those of NODE_PROTECTION that we have set.
_NODE_ANNOTATIONS = (STORAGE_UNSCHEDULABLE, *NODE_PROTECTION, PROTECTED_BY_US)


class PodRecord(NamedTuple):
    uid: str  # the object's; a mirror pod's differs from `pod.uid`
    pod: Pod
    node: str = ""
    unscheduled: str = ""  # the message of its condition PodScheduled=False
    manifest: Json | None = None  # only while it has that condition
    nominated: str = ""  # the node where kube-scheduler has preempted for it, until it is bound
    terminating: bool = False


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class NodeRecord(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...] = ()
    annotations: Mapping[str, str] = {}  # only those that the scheduler reads


class AgentRecord(NamedTuple):
    name: str
    state: NodeState | None  # None if there is no status, or it is unreadable
    digest: int = 0  # of all the status but the heartbeat
    unreadable: Refusal | None = None


def subject_of(manifest: Json) -> Subject:
    metadata = manifest["metadata"]
    return Subject("v1", "Pod", metadata["name"], metadata["uid"], metadata["namespace"])


def bounded_manifest(found: Json, pod: Pod) -> Json:
    """The manifest to keep. That of a pod past a limit loses what `pod` lost, and the list of its fields' writers."""
    if not pod.over_limit:
        return found
    whole = to_pod(found)
    kept = {"annotations": whole.annotations, "labels": whole.labels, "managedFields": []}
    return {**found, "metadata": found["metadata"] | kept}


def read_pod_record(found: Json) -> PodRecord:
    uid, node = found["metadata"]["uid"], found["spec"].get("nodeName", "")
    pod = without_progress(to_pod(found, READ_PREFIXES))
    nominated = "" if node else found.get("status", {}).get("nominatedNodeName") or ""
    record = PodRecord(uid, pod, node, nominated=nominated, terminating="deletionTimestamp" in found["metadata"])
    # A late reply to a bind leaves the condition on a pod that is bound.
    for condition in () if node else found.get("status", {}).get("conditions") or ():
        waits_on_purpose = condition.get("reason") == "SchedulingGated"
        if condition["type"] == "PodScheduled" and condition["status"] == "False" and not waits_on_purpose:
            message = condition.get("message") or "PodScheduled is False"
            return record._replace(unscheduled=message, manifest=bounded_manifest(found, pod))
    return record


def read_node_record(found: Json) -> NodeRecord:
    spec = found.get("spec") or {}
    taints = [Taint(taint["key"], taint.get("value", ""), taint["effect"]) for taint in spec.get("taints") or ()]
    if spec.get("unschedulable"):  # a controller adds this taint too, but later
        taints.append(Taint("node.kubernetes.io/unschedulable", "", "NoSchedule"))
    metadata = found["metadata"]
    annotations = {key: value for key, value in (metadata.get("annotations") or {}).items() if key in _NODE_ANNOTATIONS}
    return NodeRecord(metadata["name"], metadata.get("labels") or {}, tuple(taints), annotations)


def read_agent_record(found: Json) -> AgentRecord:
    name = found["metadata"]["name"]
    if not (status := found.get("status")):  # An agent creates the object first, and then reports.
        return AgentRecord(name, None)
    digest = hash(json.dumps({**status, "agent": None}))
    try:
        return AgentRecord(name, read_node(found), digest)
    except InputError as error:
        # Without the node's name, kube-scheduler counts all the nodes with one cause under one reason.
        cause = str(error).removeprefix(f"{KIND} {name}: ")
        refusal = Refusal(f"version mismatch: the node's {KIND} is unreadable ({cause})")
        return AgentRecord(name, None, digest, refusal)
