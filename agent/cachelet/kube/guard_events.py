"""An event on the Node when an episode of the guard starts, and when it ends."""

from cachelet.api.config import Mode
from cachelet.kube.events import Events, Subject
from cachelet.status.guard import describe_guard
from cachelet.status.store import NODE, StatusStore


class GuardEvents:
    def __init__(self, node: str, status: StatusStore, events: Events) -> None:
        # As with the kubelet's events, the uid is the name: `kubectl describe node` has always looked for that.
        self._subject, self._status, self._events = Subject("v1", "Node", node, node), status, events
        self._in_episode = False
        status.subscribe(self._status_changed)

    def _status_changed(self, uid: str) -> None:
        guard = self._status.guard
        if uid != NODE or bool(guard and guard.episode) == self._in_episode:
            return
        self._in_episode = not self._in_episode
        if guard and guard.episode:
            message = "; ".join(describe_guard(guard))
            self._events.emit(self._subject, "MemoryContended", message, warning=guard.mode == Mode.ENFORCE)
        else:
            message = "the guard throttles no class" if guard else "the guard is off"
            self._events.emit(self._subject, "MemoryContentionEnded", message)
