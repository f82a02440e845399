"""Each pod's outcome, as its condition `cachelet.io/Applied`, and as an event whenever that changes."""

import time
from collections.abc import Callable
from http import HTTPStatus

from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.interface import Report
from cachelet.kube.api import Api, ApiError, Json, Patch, format_time, path_of
from cachelet.kube.events import Events, cut
from cachelet.kube.pods import CONDITION, ApiPod, Condition
from cachelet.kube.write_queue import WriteQueue
from cachelet.outcome import Reason, State

UNMANAGED = Condition(True, State.UNMANAGED.value, "Nothing applies to this pod")
PLACING = Condition(False, "Placing", "Not all of its threads are in its group yet")

_SETTLE = 0.1  # a move passes through states that are not worth a write
_ECHO_PATIENCE = 30.0
_OVERDUE_RECHECK = 0.25
_GRANTED = "Granted "


def wanted(report: Report, current: Condition | None, gated: bool, starting: bool = False) -> Condition | None:
    """The condition that a pod should have.

    `starting`: a container is yet to start or to be placed. A gate waits for it, as we may be away when it starts.
    """
    outcome = report.outcome
    if outcome.reason == Reason.HELD:
        return current
    if outcome.state is State.UNMANAGED:
        return UNMANAGED if current or gated else None
    why = [outcome.message] if outcome.message else []
    granted = f"{_GRANTED}{report.granted}"
    if report.in_force and not (gated and starting):
        return Condition(True, outcome.reason or outcome.state.value, cut(". ".join([granted, *why])))
    if outcome.state is State.APPLIED:
        return current and PLACING  # a readiness gate that is absent counts as false
    if current and current.status and all(note.state is State.REJECTED for note in outcome.notes):
        # After a restart the planner cannot tell an edit from a pod that was created so, but the condition can.
        unchanged = current.message.startswith((f"{granted}. ", outcome.message))
        if unchanged and current.reason == Reason.EDIT_REJECTED != outcome.reason:
            return current
        if not current.message.startswith(_GRANTED):  # it was Unmanaged, and a mistyped edit must not unready it
            return Condition(True, Reason.EDIT_REJECTED.value, cut(outcome.message))
    return Condition(False, outcome.reason, cut(outcome.message))


class Conditions:
    def __init__(self, api: Api, dispatcher: Dispatcher, events: Events, find: Callable[[str], ApiPod | None]) -> None:
        self._api, self._dispatcher, self._events, self._find = api, dispatcher, events, find
        self.queue: WriteQueue[str] = WriteQueue("pod conditions", self._write, per_second=20, burst=100)
        # Writes that the watch has yet to show: the object's uid, the condition, and until when to believe it.
        self._unechoed: dict[str, tuple[str, Condition, float]] = {}

    def look_at(self, uid: str) -> None:
        """Safe from any thread, and never blocks."""
        written, found = self._unechoed.get(uid), self._find(uid)
        if written and found and found.condition == written[1]:  # by its turn, somebody may have removed it again
            self._unechoed.pop(uid, None)
        self.queue.add(uid, _SETTLE)

    def _write(self, uid: str) -> bool:
        found = self._find(uid)
        current = self._current(uid, found)
        report = self._dispatcher.report(uid)
        if not found or found.terminating or not report or not report.pod or report.pod != self._dispatcher.pod(uid):
            return False
        if overdue := self._dispatcher.is_overdue(uid):  # the report knows nothing of the newest container
            self.queue.add(uid, _OVERDUE_RECHECK)
        condition = wanted(report, current, found.gated, found.waiting or overdue)
        if condition is None or condition == current:
            return False
        path = path_of("v1", "pods", found.pod.name, found.pod.namespace, "status")
        try:
            self._api.patch(path, _patch(found.uid, condition, current), Patch.STRATEGIC)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND or "metadata.uid" in str(error):  # gone, or has a successor
                return True
            raise
        self._unechoed[uid] = (found.uid, condition, time.monotonic() + _ECHO_PATIENCE)
        self.look_at(uid)
        if condition != PLACING and (current or condition != UNMANAGED):
            warning = report.outcome.state in (State.DEGRADED, State.REJECTED)
            self._events.emit(found.subject, condition.reason, condition.message, warning)
        return True

    def _current(self, uid: str, found: ApiPod | None) -> Condition | None:
        if written := self._unechoed.get(uid):
            written_to, condition, until = written
            patience = until - time.monotonic()
            if found and found.uid == written_to and found.condition != condition and patience > 0:
                self.queue.add(uid, patience)
                return condition
            self._unechoed.pop(uid, None)
        return found.condition if found else None


def _patch(uid: str, condition: Condition, before: Condition | None) -> Json:
    """Conditions are merged by type, so kubelet's stay. The uid keeps it off another pod of the same name."""
    entry = {
        "type": CONDITION,
        "status": str(condition.status),
        "reason": condition.reason,
        "message": condition.message,
    }
    if before is None or before.status != condition.status:
        entry["lastTransitionTime"] = format_time(time.time())
    return {"metadata": {"uid": uid}, "status": {"conditions": [entry]}}
