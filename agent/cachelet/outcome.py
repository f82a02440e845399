"""What became of a pod's request: one state, a stable reason, and a message for a person."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    """From the least to the most in need of attention."""

    UNMANAGED = "Unmanaged"
    APPLIED = "Applied"
    OBSERVED = "Observed"  # Something would apply to it, but the node's mode is Observe.
    DEGRADED = "Degraded"
    REJECTED = "Rejected"


class Reason(StrEnum):
    """Public: alerts and scripts match on these. docs/annotations.md explains each."""

    SCALED = "Scaled"
    HELD = "Held"
    NOT_PINNED = "NotPinned"
    NO_TOPOLOGY = "NoTopology"
    OUTSIDE_CLASS = "OutsideClass"
    LEAVES_SHARED_LIMIT = "LeavesSharedLimit"
    THROTTLED = "Throttled"
    NOT_THROTTLED = "NotThrottled"

    NO_RESCTRL = "NoResctrl"
    NO_FREE_SLOT = "NoFreeSlot"
    NO_FREE_WAYS = "NoFreeWays"
    POOL_IN_USE = "PoolInUse"
    SHARED_BANDWIDTH = "SharedBandwidth"
    UNSUPPORTED_RESOURCE = "UnsupportedResource"
    UNCONVERTIBLE_UNIT = "UnconvertibleUnit"
    UNKNOWN_DOMAIN = "UnknownDomain"
    UNKNOWN_FIELD = "UnknownField"
    UNKNOWN_CONTAINER = "UnknownContainer"
    TOO_LARGE = "TooLarge"
    UNSUPPORTED_MASK = "UnsupportedMask"
    CEILING = "Ceiling"
    POOL_TOO_SMALL = "PoolTooSmall"
    FOREIGN_OVERLAP = "ForeignOverlap"
    FOREIGN_WAYS = "ForeignWays"
    FOREIGN_GROUP = "ForeignGroup"
    NO_CGROUP = "NoCgroup"
    HOST_NETWORK = "HostNetwork"
    NOT_VETH = "NotVeth"
    FOREIGN_QDISC = "ForeignQdisc"
    BYPASSED = "Bypassed"
    LOCKED = "Locked"
    KERNEL_ERROR = "KernelError"
    INTERNAL_ERROR = "InternalError"

    INVALID_ANNOTATION = "InvalidAnnotation"
    UNKNOWN_CLASS = "UnknownClass"
    CLASS_NOT_ALLOWED = "ClassNotAllowed"
    EXCLUSIVE_NOT_ALLOWED = "ExclusiveNotAllowed"
    EDIT_REJECTED = "EditRejected"


class Note(NamedTuple):
    """One way in which a pod did not get just what it asked for."""

    reason: Reason
    message: str
    state: State = State.DEGRADED


_RANK = {state: rank for rank, state in enumerate(State)}


@dataclass(frozen=True, slots=True)
class Outcome:
    state: State
    notes: tuple[Note, ...] = ()  # the most severe first

    @property
    def reason(self) -> str:
        return self.notes[0].reason.value if self.notes else ""

    @property
    def message(self) -> str:
        return ". ".join(note.message for note in self.notes)

    def noting(self, notes: Iterable[Note]) -> "Outcome":
        merged = sorted(dict.fromkeys((*self.notes, *notes)), key=lambda note: -_RANK[note.state])
        if not merged:
            return self
        return Outcome(max(self.state, merged[0].state, key=_RANK.__getitem__), tuple(merged))


UNMANAGED = Outcome(State.UNMANAGED)
APPLIED = Outcome(State.APPLIED)
OBSERVED = Outcome(State.OBSERVED)


def combine(outcomes: Iterable[Outcome]) -> Outcome:
    """A pod's one outcome, from those of its hooks."""
    parts = list(outcomes)
    state = max((part.state for part in parts), key=_RANK.__getitem__, default=State.UNMANAGED)
    return Outcome(state).noting(note for part in parts for note in part.notes)
