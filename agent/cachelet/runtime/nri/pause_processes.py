"""Notices the end of the sandboxes that Synchronize listed.

containerd 1.7 and 2.1 send neither StopPodSandbox nor RemovePodSandbox for a sandbox that is older than the
containerd process. After a restart of the runtime, the exit of the sandbox's pause process is the only sign.
"""

import os
import time
from collections.abc import Iterable

from cachelet.runtime.nri.session import Sandbox

CHECK_SECONDS = 2.0


class PauseProcesses:
    """It polls, since a pidfd for each pod of a large node would use up the process's descriptors."""

    def __init__(self, sandboxes: Iterable[Sandbox]) -> None:
        # A process that cannot be seen from the start may be in another pid namespace, so its absence proves nothing.
        self._watched = [sandbox for sandbox in sandboxes if sandbox.pid and _exists(sandbox.pid)]
        self._next_check = time.monotonic() + CHECK_SECONDS

    def timeout(self) -> float | None:
        """Returns how long the caller may sleep between calls of `ended`, or None if nothing is watched."""
        return CHECK_SECONDS if self._watched else None

    def ended(self) -> list[Sandbox]:
        """Returns each sandbox once, after its pause process has gone. It looks at most every CHECK_SECONDS."""
        if not self._watched or time.monotonic() < self._next_check:
            return []
        self._next_check = time.monotonic() + CHECK_SECONDS
        gone = [sandbox for sandbox in self._watched if not _exists(sandbox.pid)]
        for sandbox in gone:
            self._watched.remove(sandbox)
        return gone


def _exists(pid: int) -> bool:
    return os.access(f"/proc/{pid}", os.F_OK)
