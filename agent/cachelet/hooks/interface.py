"""A hook looks after one kind of resource for every pod. It is told how things are, never what happened."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.throttle import Throttles
from cachelet.service.loop import EventLoop
from cachelet.status.report import Report

__all__ = ["Hook", "Report", "Update"]


@dataclass(frozen=True)
class Update:
    config: Config
    pods: Mapping[str, Pod | None] = field(default_factory=dict)  # those to look at, by uid; None if it is gone
    urgent: Set[str] = frozenset()  # A container waits for these: finish them now, and the rest in the background.
    pids: Mapping[str, Sequence[int]] = field(default_factory=dict)  # processes that the runtime named
    complete: bool = False  # Every live pod has been reported, so what is left over may be removed.
    config_pending: bool = False  # `config` may yet be overridden for this node: add, but undo nothing.
    reservations: tuple[Reservation, ...] | None = ()  # this node's, oldest first; None while they are not known
    throttles: Throttles = field(default_factory=dict)  # of every pod; one whose throttles change is in `pods`


class Hook(Protocol):
    """The public interface for an added hook, which docs/hooks.md describes. `HookAdapter` runs it.

    `start`, `apply`, `sweep` and `close` run on the hook's own thread, the others on any thread. A subclass may leave
    out those from `close` on.
    """

    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> tuple[str, ...]:
        """Prefixes of the annotations and labels that it needs. Pods are stripped of all others."""

    def start(self, loop: EventLoop, changed: Callable[[str], None]) -> None:
        """Call `changed` with a uid whenever that pod's report may have changed."""

    def apply(self, update: Update) -> None: ...

    def sweep(self) -> Iterator[object]:
        """Find and repair drift, trusting nothing remembered. Yield often, as urgent work runs in between."""

    def report(self, uid: str) -> Report | None:
        """None until the hook has dealt with the pod."""

    def close(self) -> None:
        """Leave the node as it is."""
        return

    def check(self, config: Config) -> None:
        """Raise InputError for a reloaded config that this node cannot take."""
        return

    def ignores(self, pod: Pod) -> bool:
        """A hook may define this, but it is not called: a starting container waits for every hook."""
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
