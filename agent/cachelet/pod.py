"""A pod as its sources report it, and what a container runtime tells the agent about pods."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Protocol

# A uid becomes part of a group's name. Static pods have 32 hex digits, others a UUID, and test tools anything.
_SAFE_UID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


def is_safe_uid(uid: str) -> bool:
    return _SAFE_UID.fullmatch(uid) is not None


class Source(StrEnum):
    NRI = "nri"
    GRPC = "grpc"
    API = "api"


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

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def request_part(self) -> "Pod":
        """The pod without the fields that only say how it runs. While this stays equal, so does its plan."""
        return replace(self, cgroup_parent="", network_namespace="", started=False)


class RuntimeEvents(Protocol):
    """The one interface that NRI and the gRPC hooks feed. Safe from any thread; every call returns within a second."""

    def pod_running(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        """The pod has a live sandbox. Does not wait. `pids` are processes of the pod that the runtime named."""

    def pod_stopped(self, source: Source, uid: str) -> None:
        """As far as this source knows, the pod has no live sandbox left."""

    def container_creating(self, source: Source, pod: Pod) -> str | None:
        """Returns why the container must be refused, or None."""

    def container_starting(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        """A container's process exists. Returns once the pod's threads are confined, or the deadline has passed."""

    def synchronize(self, source: Source, pods: Sequence[Pod]) -> None:
        """The complete list of the runtime's live pods. Does not wait."""

    def link_changed(self, source: Source, connected: bool, detail: str) -> None:
        """`detail` is the runtime's name and version, or why there is no link."""
