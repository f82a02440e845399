"""Runtimes report sandboxes, and the agent wants pods. A pod has one uid, and may go through many sandboxes.

Stops come late, twice, and for sandboxes that started before the agent, and container events can follow them.
Neither class takes a lock.
"""

from collections.abc import Iterable
from typing import NamedTuple

from cachelet.service.recent import Recent

# Forgetting is safe: a forgotten pod is treated like one that was never seen, so its events and its stop are passed on.
_LIVE = 8192
_STOPPED = 1024


class SandboxIds:
    """The sandboxes as NRI reports them. It never reuses an id and reports the end of every sandbox."""

    def __init__(self) -> None:
        self._live: Recent[str, frozenset[str]] = Recent(_LIVE)
        self._stopped: Recent[tuple[str, str], None] = Recent(_STOPPED)

    def reset(self, live: Iterable[tuple[str, str]]) -> None:
        """Takes the runtime's complete list of (uid, sandbox)."""
        self._live = Recent(_LIVE)
        for uid, sandbox in live:
            self.run(uid, sandbox)

    def run(self, uid: str, sandbox: str) -> None:
        self._stopped.pop((uid, sandbox))
        self.use(uid, sandbox)

    def use(self, uid: str, sandbox: str) -> bool:
        """Notes that a container event names this sandbox. Returns False if it is known to have stopped."""
        live = self._live.get(uid) or frozenset()
        if sandbox not in live:
            if (uid, sandbox) in self._stopped:
                return False
            self._live.put(uid, live | {sandbox})
        return True

    def stop(self, uid: str, sandbox: str) -> bool:
        """Returns True if this ends the pod."""
        if (uid, sandbox) in self._stopped:
            return False
        self._stopped.put((uid, sandbox), None)
        others = (self._live.pop(uid) or frozenset()) - {sandbox}
        if others:
            self._live.put(uid, others)
        return not others


class _Attempt(NamedTuple):
    number: int
    announced: bool  # by PreRunPodSandboxHook


class SandboxAttempts:
    """The sandboxes as the proxy reports them. One that failed may never be stopped, so only the newest counts."""

    def __init__(self) -> None:
        self._live: Recent[str, _Attempt] = Recent(_LIVE)
        self._stopped: Recent[str, _Attempt] = Recent(_STOPPED)

    def run(self, uid: str, attempt: int) -> None:
        # Any number is accepted: a static pod that is put back has its old uid, and counts from 0 again.
        self._stopped.pop(uid)
        self._live.put(uid, _Attempt(attempt, announced=True))

    def use(self, uid: str, attempt: int, creating: bool = False) -> bool:
        """Notes that a container hook names this sandbox. Returns False if the pod is known to have stopped."""
        stopped = self._stopped.get(uid)
        # Under the Fail policy no sandbox is announced, so a new container is the only sign of that static pod.
        if stopped and attempt <= stopped.number and (stopped.announced or not creating):
            return False
        self._stopped.pop(uid)
        live = self._live.get(uid)
        if live is None or attempt > live.number:
            self._live.put(uid, _Attempt(attempt, announced=False))
        return True

    def stop(self, uid: str, attempt: int) -> bool:
        """Returns True if this ends the pod."""
        live, stopped = self._live.get(uid), self._stopped.get(uid)
        if (live and attempt < live.number) or (stopped and attempt <= stopped.number):
            return False
        self._live.pop(uid)
        self._stopped.put(uid, _Attempt(attempt, announced=live is not None and live.announced))
        return True

    def has_stopped(self, uid: str) -> bool:
        return uid in self._stopped
