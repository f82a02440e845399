"""Runtimes report sandboxes, and the agent wants pods. A pod has one uid, and may go through many sandboxes.

Stops come late, twice, and for sandboxes that started before the agent, and container events can follow them.
"""

from collections.abc import Iterable

from cachelet.service.recent import Recent

# Forgetting is safe: a forgotten pod is treated like one that was never seen, so its events and its stop are passed on.
_LIVE = 8192
_STOPPED = 1024
_LIVE_PER_POD = 64


class SandboxIds:
    """The sandboxes as NRI reports them. It never reuses an id and reports the end of every sandbox. Takes no lock."""

    def __init__(self) -> None:
        self._live: Recent[str, tuple[str, ...]] = Recent(_LIVE)  # A pod's newest sandbox is last.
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
        live = self._live.get(uid) or ()
        if sandbox not in live:
            if (uid, sandbox) in self._stopped:
                return False
            self._live.put(uid, (*live, sandbox)[-_LIVE_PER_POD:])
        return True

    def stop(self, uid: str, sandbox: str) -> bool:
        """Returns True if this ends the pod."""
        if (uid, sandbox) in self._stopped:
            return False
        self._stopped.put((uid, sandbox), None)
        others = tuple(other for other in self._live.pop(uid) or () if other != sandbox)
        if others:
            self._live.put(uid, others)
        return not others
