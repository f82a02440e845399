"""One log line whenever a pod's outcome changes."""

import logging

from cachelet.outcome import State
from cachelet.status.store import StatusStore
from cachelet.status.would import summarize_would

log = logging.getLogger(__name__)


class OutcomeLog:
    """A pod that has always been Unmanaged is not logged."""

    def __init__(self, status: StatusStore) -> None:
        self._status = status
        self._logged: dict[str, tuple[str, str]] = {}  # each pod's name and its last line, by uid
        status.subscribe(self._changed)

    def _changed(self, uid: str) -> None:
        pod, before = self._status.pod(uid), self._logged.get(uid)
        if pod is None and before:
            del self._logged[uid]
            log.info("%s: released", before[0])
        elif pod and (before or pod.state != State.UNMANAGED):
            why = f" ({pod.reason}): {pod.message}" if pod.reason else ""
            granted = f" [{pod.granted}]" if pod.granted else ""
            why += f". {summarize_would(pod.would)}" if pod.would else ""
            if before != (line := (pod.key, f"{pod.state}{why}{granted}")):
                self._logged[uid] = line
                level = logging.WARNING if pod.state in (State.DEGRADED, State.REJECTED) else logging.INFO
                log.log(level, "%s: %s", *line)
