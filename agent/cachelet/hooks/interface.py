"""A hook looks after one kind of resource for every pod. It is told how things are, never what happened."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from cachelet.outcome import Outcome
from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.service.loop import EventLoop


@dataclass(frozen=True)
class Update:
    config: Config
    pods: Mapping[str, Pod | None] = field(default_factory=dict)  # those to look at, by uid; None if it is gone
    urgent: Set[str] = frozenset()  # a container waits for these: finish them now, and the rest in the background
    pids: Mapping[str, Sequence[int]] = field(default_factory=dict)  # processes that the runtime named
    complete: bool = False  # every live pod has been reported, so what is left over may be removed
    config_pending: bool = False  # `config` may yet be overridden for this node: add, but undo nothing
    reservations: tuple[Reservation, ...] | None = ()  # this node's, oldest first; None while they are not known


@dataclass(frozen=True)
class Report:
    """One hook's word on one pod."""

    outcome: Outcome
    in_force: bool = False  # it holds an Applied allocation, and nothing of it is outside
    granted: str = ""  # in a few words, such as `L3=f MB=30`
    pod: Pod | None = None  # the version of the pod that this is about


class Hook(Protocol):
    """`start`, `apply`, `sweep` and `close` run on the hook's own thread, the others on any thread.

    A subclass may leave out those from `close` on.
    """

    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> tuple[str, ...]:
        """Prefixes of the annotations and labels that it needs. Pods are stripped of all others."""

    def start(self, loop: EventLoop, changed: Callable[[str], None]) -> None:
        """Call `changed` with a uid whenever that pod's report may have changed, or with "" for the node."""

    def apply(self, update: Update) -> None: ...

    def sweep(self) -> Iterator[object]:
        """Find and repair drift, trusting nothing remembered. Yield often: urgent work runs between the slices."""

    def report(self, uid: str) -> Report | None:
        """None until the hook has dealt with the pod."""

    def close(self) -> None:
        """Leave the node as it is."""
        return

    def check(self, config: Config) -> None:
        """Raise InputError for a reloaded config that this node cannot take."""
        return

    def ignores(self, pod: Pod) -> bool:
        """True if it surely has nothing to do when this pod starts a container. It is then told afterwards."""
        return False

    def objection(self, uid: str) -> str | None:
        """Why the pod's own annotation cannot be met in full, judged from the plan. For `onFailure: Fail`."""
        return None

    def describe(self) -> Mapping[str, object]:
        """Top-level keys for the status document."""
        return {}

    def describe_pod(self, uid: str) -> Mapping[str, object]:
        """Keys for a pod's entry in the status document."""
        return {}
