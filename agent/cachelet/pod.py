"""A pod as its sources report it, and what a container runtime tells the agent about pods."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Protocol

# A uid becomes part of a group's name. Static pods have 32 hex digits, others a UUID, and test tools anything.
_SAFE_UID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_MAX_CONTAINER_NAME = 63
_MAX_CONTAINER_ID = 128

FIRST_SEEN = "kubernetes.io/config.seen"
"""kubelet adds this annotation to the pods that it gives to a runtime."""


def is_safe_uid(uid: str) -> bool:
    return _SAFE_UID.fullmatch(uid) is not None


class Source(StrEnum):
    NRI = "nri"
    GRPC = "grpc"
    API = "api"


class ContainerKind(StrEnum):
    APP = "app"
    INIT = "init"
    SIDECAR = "sidecar"
    EPHEMERAL = "ephemeral"


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    ids: tuple[str, ...] = ()  # the runtime's id of its latest run; two while the sources disagree on which that is
    kind: ContainerKind | None = None  # Only a pod's spec tells this, and a runtime does not have the spec.
    finished: bool = False  # It has ended, and will not run again in this sandbox.
    dedicated_cpus: int = 0  # how many the static CPU policy would give it; set only by `plan`, which has no cpusets


@dataclass(frozen=True, slots=True)
class Pod:
    """All text in here is a tenant's or a peer's, and unchecked. A source leaves out what it does not know."""

    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    cgroup_parent: str = ""  # as the runtime spells it: a cgroupfs path or a systemd slice
    qos: str = ""  # Guaranteed, Burstable or BestEffort
    priority: int = 0
    created: float = 0.0  # seconds since the epoch
    started: bool = False  # one of its containers has been started
    network_namespace: str = ""  # a path; empty for a pod on the host's network
    provisional: bool = False  # its best source has yet to report it, so the annotations may predate an edit
    containers: tuple[Container, ...] = ()
    stopped: bool = False  # it has no live sandbox and no thread, and is kept as it may run again
    over_limit: str = ""  # the limit of policy/limits.py that it is past; then annotations or labels were dropped
    # Throttles select by any label, but no hook reads these, so an edit of one is no change. None if they are too many.
    all_labels: Mapping[str, str] | None = field(default_factory=dict, compare=False, repr=False)

    @property
    def lists_all_containers(self) -> bool:
        """False if `containers` has only those that a runtime has named so far."""
        return any(container.kind for container in self.containers)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def request_part(self) -> "Pod":
        """The pod without the fields that only say how it runs. While this stays equal, so does its request."""
        return replace(self, cgroup_parent="", network_namespace="", started=False, stopped=False, containers=())


def reported_container(name: str, runtime_id: str) -> tuple[Container, ...]:
    """The container that a runtime's event is about. There is none if the name or the id cannot be a real one."""
    if not 0 < len(name) <= _MAX_CONTAINER_NAME or len(runtime_id) > _MAX_CONTAINER_ID:
        return ()
    return (Container(name, (runtime_id,) if runtime_id else ()),)


class RuntimeEvents(Protocol):
    """The one interface that NRI and the gRPC hooks feed. Safe from any thread; every call returns within a second."""

    def pod_running(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        """The pod has a live sandbox. Does not wait. `pids` are processes of the pod that the runtime named."""

    def pod_stopped(self, source: Source, uid: str) -> None:
        """As far as this source knows, the pod has no live sandbox left. The kernel decides whether it has ended."""

    def container_creating(self, source: Source, pod: Pod) -> str | None:
        """Returns why the container must be refused, or None."""

    def container_starting(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        """A container's process exists. Returns once the pod's threads are confined, or the deadline has passed."""

    def synchronize(self, source: Source, pods: Sequence[Pod], idle: Sequence[Pod] = ()) -> None:
        """The runtime's complete list. `pods` are live, and `idle` have a sandbox but no process. Does not wait."""

    def link_changed(self, source: Source, connected: bool, detail: str) -> None:
        """`detail` is the runtime's name and version, or why there is no link."""
