"""A Pod object of the API, reduced to what we use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cachelet.kube.api import Json, parse_time
from cachelet.kube.events import Subject
from cachelet.pod import Container, ContainerKind, Pod, is_safe_uid
from cachelet.policy import limits

CONDITION = "cachelet.io/Applied"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""A field selector. A watch reports a pod that finishes as deleted."""

_MIRROR = "kubernetes.io/config.mirror"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # a second copy of the whole object
_KINDS = {
    "initContainers": ContainerKind.INIT,
    "containers": ContainerKind.APP,
    "ephemeralContainers": ContainerKind.EPHEMERAL,
}


class Condition(NamedTuple):
    status: bool
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class ApiPod:
    pod: Pod  # its uid is the one that the runtime and the groups know
    uid: str  # the object's; a mirror pod's differs from its static pod's
    node: str = ""
    finished: bool = False  # Succeeded or Failed
    terminating: bool = False
    gated: bool = False  # it names our condition as a readiness gate
    condition: Condition | None = None
    running: frozenset[str] = frozenset()  # the ids of its running containers
    waiting: bool = False  # one of its containers is yet to start, or to start again

    @property
    def mirror(self) -> bool:
        return self.uid != self.pod.uid

    @property
    def subject(self) -> Subject:
        return Subject("v1", "Pod", self.pod.name, self.uid, self.pod.namespace)


def to_pod(found: Json, keep: tuple[str, ...] = ("",)) -> Pod:
    """`keep` are the prefixes of the labels and annotations to keep. The limits apply before anything is kept."""
    return limits.reduced(_whole_pod(found), keep)


def _whole_pod(found: Json) -> Pod:
    metadata, status = found["metadata"], found.get("status") or {}
    annotations = metadata.get("annotations") or {}
    static = annotations.get(_MIRROR, "")
    return Pod(
        uid=static if is_safe_uid(static) else metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        labels=metadata.get("labels") or {},
        annotations={key: value for key, value in annotations.items() if key != _LAST_APPLIED},
        qos=status.get("qosClass", ""),
        priority=(found.get("spec") or {}).get("priority", 0),
        created=parse_time(metadata.get("creationTimestamp")),
        started=any(map(_has_started, _containers(status))),
        containers=tuple(_read_containers(found.get("spec") or {}, status)),
    )


def read_pod(found: Json, keep: tuple[str, ...] = ("",)) -> ApiPod:
    spec, status = found.get("spec") or {}, found.get("status") or {}
    ours = next((entry for entry in status.get("conditions") or () if entry["type"] == CONDITION), None)
    main = status.get("containerStatuses") or ()
    return ApiPod(
        pod=limits.reduced(limits.with_all_labels(_whole_pod(found)), keep),
        uid=found["metadata"]["uid"],
        node=spec.get("nodeName", ""),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        terminating="deletionTimestamp" in found["metadata"],
        gated=any(gate["conditionType"] == CONDITION for gate in spec.get("readinessGates") or ()),
        condition=Condition(ours["status"] == "True", ours.get("reason", ""), ours.get("message", ""))
        if ours
        else None,
        running=frozenset(c.get("containerID", "") for c in _containers(status) if "running" in c.get("state", {})),
        waiting=not main or any("waiting" in container.get("state", {}) for container in main),
    )


def _containers(status: Json) -> list[Json]:
    kinds = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    return [container for kind in kinds for container in status.get(kind) or ()]


def _read_containers(spec: Json, status: Json) -> Iterator[Container]:
    statuses = {each.get("name"): each for each in _containers(status)}
    for key, kind in _KINDS.items():
        for container in spec.get(key) or ():
            name, policy = container.get("name", ""), container.get("restartPolicy")
            found = statuses.get(name, {})
            runtime_id = found.get("containerID", "").rpartition("://")[2]
            ended = (found.get("state") or {}).get("terminated")
            own_kind = ContainerKind.SIDECAR if kind is ContainerKind.INIT and policy == "Always" else kind
            finished = ended is not None and not _runs_again(own_kind, container, spec, ended.get("exitCode", 0))
            yield Container(name, (runtime_id,) if runtime_id else (), own_kind, finished)


def _runs_again(kind: ContainerKind, container: Json, spec: Json, exit_code: int) -> bool:
    """Whether kubelet may restart a container that has ended."""
    if kind is ContainerKind.EPHEMERAL or (kind is ContainerKind.INIT and exit_code == 0):
        return False
    policy = container.get("restartPolicy") or spec.get("restartPolicy", "Always")
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0) or "restartPolicyRules" in container


def _has_started(container: Json) -> bool:
    states = (container.get("state") or {}, container.get("lastState") or {})
    return any("running" in state or "terminated" in state for state in states)
