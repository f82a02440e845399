"""What throttles change in a pod's condition: its reason and its message, and never its status."""

from collections.abc import Callable

from msgspec.structs import replace

from cachelet.api.pod import PodStatus
from cachelet.kube.events import cut
from cachelet.kube.pods import Condition
from cachelet.outcome import Reason, State

_OF_THROTTLES = (Reason.THROTTLED, Reason.NOT_THROTTLED)
# With one of these, some threads may be outside the throttle, so the condition must not say Throttled.
_FAULTS = (Reason.KERNEL_ERROR, Reason.INTERNAL_ERROR, Reason.LOCKED, Reason.FOREIGN_GROUP, Reason.NO_CGROUP)


def with_throttles(
    status: PodStatus, current: Condition | None, otherwise: Callable[[PodStatus], Condition | None]
) -> Condition | None:
    """`otherwise` gives the condition for a status that has no throttle's note."""
    ours = [note for note in status.notes if note.reason in _OF_THROTTLES]
    rest = tuple(note for note in status.notes if note.reason not in _OF_THROTTLES)
    # Only the condition remembers that invalid annotations came by an edit, which must not unready the pod.
    was_edited = bool(current and current.status and rest) and all(note.state == State.REJECTED for note in rest)
    if not ours or status.state == State.OBSERVED:
        condition = otherwise(status)
        if was_edited and current and current.reason in _OF_THROTTLES and condition and not condition.status:
            return Condition(True, Reason.EDIT_REJECTED.value, condition.message)
        return condition
    message = ". ".join(note.message for note in rest)
    plain = otherwise(replace(status, notes=rest, reason=rest[0].reason if rest else "", message=message))
    is_placing = status.state == State.APPLIED and not (plain and plain.status)
    if is_placing or any(note.reason in (*_FAULTS, Reason.HELD) for note in rest):
        return plain
    reason = Reason.NOT_THROTTLED if any(note.reason == Reason.NOT_THROTTLED for note in ours) else Reason.THROTTLED
    sentences = (status.granted and f"Granted {status.granted}", *(note.message for note in ours), message)
    return Condition(was_edited or not plain or plain.status, reason.value, cut(". ".join(filter(None, sentences))))
