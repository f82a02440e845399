"""The end of the sandboxes that Synchronize listed.

containerd 1.7 and 2.1 send neither StopPodSandbox nor RemovePodSandbox for a sandbox that is older than the
containerd process, so after a restart of the runtime only the exit of its pause process tells.
"""

import os
import time
from collections.abc import Iterable

from cachelet.runtime.nri.session import Sandbox

CHECK_SECONDS = 2.0


class Inherited:
    """Polls, since a pidfd for each pod of a large node would use up the process's descriptors."""

    def __init__(self, sandboxes: Iterable[Sandbox] = ()) -> None:
        # A process that cannot be seen from the start may be in another pid namespace, and proves nothing.
        self._watched = [sandbox for sandbox in sandboxes if sandbox.pid and _exists(sandbox.pid)]
        self._due = time.monotonic() + CHECK_SECONDS

    def patience(self) -> float | None:
        """How long the caller may sleep between calls of `ended`."""
        return CHECK_SECONDS if self._watched else None

    def ended(self) -> list[Sandbox]:
        """Each is returned once. Cheap to call often."""
        if not self._watched or time.monotonic() < self._due:
            return []
        self._due = time.monotonic() + CHECK_SECONDS
        gone = [sandbox for sandbox in self._watched if not _exists(sandbox.pid)]
        for sandbox in gone:
            self._watched.remove(sandbox)
        return gone


def _exists(pid: int) -> bool:
    return os.access(f"/proc/{pid}", os.F_OK)
