"""The extension points. A plugin is any object that has the method of at least one.

Points take all the nodes at once, by name: a call for each of 5,000 nodes would cost more than the request itself.
Those from `pre_schedule` to `resize` run under the cluster's lock, so they see one state and must do no I/O.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol, runtime_checkable

from cachelet.kube.api import Json
from cachelet.kube.events import Subject
from cachelet.kube.reservations import CacheReservation
from cachelet.pod import Pod
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.refusal import Refusal


@dataclass
class Cycle:
    """One attempt to place a pod or a reservation."""

    pod: Pod  # for a reservation, made from its template
    manifest: Json  # the Pod as the API has it, or the reservation's template
    subject: Subject
    cluster: Cluster
    reservation: CacheReservation | None = None  # the one that is being placed
    claims: dict[str, CacheReservation] = field(default_factory=dict)  # by node: what the pod would take over there
    evicted: frozenset[str] = frozenset()  # the uids of pods to count as gone, when kube-scheduler asks to preempt
    state: dict[Any, Any] = field(default_factory=dict)  # the plugins' own, from filter to bind
    binding_annotations: dict[str, str] = field(default_factory=dict)  # These reach the pod with its Binding.


class FailureKind(StrEnum):
    NO_NODE = "NoNodeFits"  # our filters dropped every node
    BIND = "BindFailed"
    RESERVATION = "ReservationUnschedulable"
    SCHEDULER = "Unschedulable"  # kube-scheduler set PodScheduled=False for a reason of its own


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    cycle: Cycle
    message: str
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # by node


@runtime_checkable
class PreScheduler(Protocol):
    def pre_schedule(self, cycle: Cycle) -> None:
        """Runs before the filters, each time that they do. May raise Unschedulable."""


@runtime_checkable
class Filter(Protocol):
    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        """The nodes to drop, of those that the earlier filters left. May raise Unschedulable to drop them all."""


@runtime_checkable
class Scorer(Protocol):
    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        """From 0 to 1. A node that is left out gets 0."""


@runtime_checkable
class Picker(Protocol):
    def pick(self, cycle: Cycle, scores: Mapping[str, float]) -> str:
        """Chooses a reservation's node. For a pod, kube-scheduler does."""


@runtime_checkable
class Resizer(Protocol):
    def resize(self, cycle: Cycle, node: str, amounts: Mapping[str, int]) -> Mapping[str, int]:
        """What a reservation really takes on its node. Replaces `amounts` key by key. May raise Unschedulable."""


@runtime_checkable
class PreBinder(Protocol):
    def pre_bind(self, cycle: Cycle, node: str) -> None:
        """Runs when the pod counts as bound, before its Binding is sent. Any exception fails the bind."""


@runtime_checkable
class PostBinder(Protocol):
    def post_bind(self, cycle: Cycle, node: str) -> None:
        """The pod is bound, or the reservation is placed."""


@runtime_checkable
class ErrorHandler(Protocol):
    def handle_error(self, failure: Failure) -> bool:
        """True claims the failure: the later handlers and the default event are skipped."""


@runtime_checkable
class PostErrorHandler(Protocol):
    def after_error(self, failure: Failure) -> bool:
        """Runs whether or not the failure was claimed. True skips the later ones."""
