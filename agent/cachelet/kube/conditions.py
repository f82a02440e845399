"""Each pod's status, as its condition `cachelet.io/Applied`, and as an event whenever that changes."""

import time
from http import HTTPStatus
from typing import NamedTuple

from msgspec.structs import replace

from cachelet.api.pod import PodStatus
from cachelet.kube.api import Api, ApiError, Json, Patch, format_time, path_of
from cachelet.kube.events import Events, cut
from cachelet.kube.pods import CONDITION, ApiPod, Condition
from cachelet.kube.throttled_condition import with_throttles
from cachelet.kube.write_queue import WriteQueue
from cachelet.outcome import Reason, State
from cachelet.status.grant import describe_whole_grant
from cachelet.status.store import NODE, StatusStore
from cachelet.status.would import summarize_would

UNMANAGED = Condition(True, State.UNMANAGED.value, "Nothing applies to this pod")
PLACING = Condition(False, "Placing", "Not all of its threads are in its group yet")
LIMIT_NOT_HOLDING = "LimitNotHolding"

_DEBOUNCE = 0.1  # A move passes through states that are not worth a write.
_WATCH_TIMEOUT = 30.0
_GRANTED = "Granted "


def wanted(status: PodStatus, current: Condition | None, gated: bool, starting: bool = False) -> Condition | None:
    """The condition that a pod should have.

    `starting` says that a container has yet to start. A gate waits for it, as the agent may be away when it does.
    """
    return with_throttles(status, current, lambda rest: _unthrottled(rest, current, gated, starting))


def _unthrottled(status: PodStatus, current: Condition | None, gated: bool, starting: bool) -> Condition | None:
    if status.reason == Reason.HELD:
        return current
    if status.state == State.UNMANAGED:
        return UNMANAGED if current or gated else None
    if status.state == State.OBSERVED:
        sentences = ("The node only observes", status.message, summarize_would(status.would) if status.would else "")
        return Condition(True, State.OBSERVED.value, cut(". ".join(filter(None, sentences))))
    if current and current.reason == State.OBSERVED and status.reason != Reason.EDIT_REJECTED:
        current = PLACING  # It was true for any annotations, so it does not show that they were ever valid.
    granted = f"{_GRANTED}{status.granted}"
    if status.in_force and not (gated and (starting or status.overdue)):
        return Condition(True, status.reason or status.state, cut(". ".join(filter(None, (granted, status.message)))))
    if status.state == State.APPLIED:
        return current and PLACING  # A readiness gate that is absent counts as false.
    if current and current.status and all(note.state == State.REJECTED for note in status.notes):
        # After a restart the agent cannot tell an edit from a pod that was created so. Only the condition remembers.
        unchanged = current.message.startswith((f"{granted}. ", status.message))
        if unchanged and current.reason == Reason.EDIT_REJECTED != status.reason:
            return current
        if not current.message.startswith(_GRANTED):  # It was Unmanaged, and a mistyped edit must not unready it.
            return Condition(True, Reason.EDIT_REJECTED.value, cut(status.message))
    return Condition(False, status.reason, cut(status.message))


def in_words(status: PodStatus) -> PodStatus:
    """The status that an event tells. A condition keeps the kernel's spelling, as every release reads that back."""
    would = status.would and replace(status.would, granted=describe_whole_grant(status.would))
    return replace(status, granted=describe_whole_grant(status), would=would)


class _UnseenWrite(NamedTuple):
    """A write that the watch has yet to show."""

    object_uid: str
    condition: Condition
    believed_until: float


class Conditions:
    def __init__(self, api: Api, status: StatusStore, events: Events) -> None:
        self._api, self._status, self._events = api, status, events
        self._objects: dict[str, ApiPod] = {}  # by the uid that the runtime knows
        self._unseen: dict[str, _UnseenWrite] = {}
        self._over_limit: set[str] = set()  # the pods that have had an event about their limit in this episode
        self.queue: WriteQueue[str] = WriteQueue(
            "pod conditions",
            self._write,
            per_second=20,
            burst=100,
            on_problem=lambda problem: status.set_problems("pod conditions", [problem]),
        )
        status.subscribe(self._status_changed)

    def object_changed(self, uid: str, found: ApiPod | None) -> None:
        """Take a pod's object from the watch, or None if it is gone."""
        if found:
            self._objects[uid] = found
        else:
            self._objects.pop(uid, None)
        self._queue_write(uid)

    def _status_changed(self, uid: str) -> None:
        if uid == NODE:
            return
        status, found = self._status.pod(uid), self._objects.get(uid)
        if not status or status.limit_holding is not False:
            self._over_limit.discard(uid)
        elif found and uid not in self._over_limit:
            self._over_limit.add(uid)
            self._events.emit(found.subject, LIMIT_NOT_HOLDING, ". ".join(status.problems), warning=True)
        self._queue_write(uid)

    def _queue_write(self, uid: str) -> None:
        written, found = self._unseen.get(uid), self._objects.get(uid)
        if written and found and found.condition == written.condition:  # By its turn, somebody may have removed it.
            self._unseen.pop(uid, None)
        self.queue.add(uid, _DEBOUNCE)

    def _write(self, uid: str) -> bool:
        found = self._objects.get(uid)
        current, status = self._current(uid, found), self._status.pod(uid)
        if not found or found.terminating or not status or not status.up_to_date:
            return False
        if self._status.is_stopped(uid):  # Otherwise a pod that has finished would be left as Placing.
            return False
        condition = wanted(status, current, found.gated, found.waiting)
        if condition is None or condition == current:
            return False
        path = path_of("v1", "pods", found.pod.name, found.pod.namespace, "status")
        try:
            self._api.patch(path, _patch(found.uid, condition, current), Patch.STRATEGIC)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND or "metadata.uid" in str(error):  # It is gone, or replaced.
                return True
            raise
        self._unseen[uid] = _UnseenWrite(found.uid, condition, time.monotonic() + _WATCH_TIMEOUT)
        self._queue_write(uid)
        if condition != PLACING and (current or condition != UNMANAGED):
            warning = status.state in (State.DEGRADED, State.REJECTED)
            told = wanted(in_words(status), current, found.gated, found.waiting) or condition
            self._events.emit(found.subject, condition.reason, told.message, warning)
        return True

    def _current(self, uid: str, found: ApiPod | None) -> Condition | None:
        """The pod's condition, which is our last write while the watch lags behind that."""
        if written := self._unseen.get(uid):
            remaining = written.believed_until - time.monotonic()
            if found and found.uid == written.object_uid and found.condition != written.condition and remaining > 0:
                self.queue.add(uid, remaining)
                return written.condition
            self._unseen.pop(uid, None)
        return found.condition if found else None


def _patch(uid: str, condition: Condition, before: Condition | None) -> Json:
    """Conditions are merged by type, so kubelet's stay. The uid keeps the patch off another pod of the same name."""
    entry = {
        "type": CONDITION,
        "status": str(condition.status),
        "reason": condition.reason,
        "message": condition.message,
    }
    if before is None or before.status != condition.status:
        entry["lastTransitionTime"] = format_time(time.time())
    return {"metadata": {"uid": uid}, "status": {"conditions": [entry]}}
