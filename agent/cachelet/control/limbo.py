"""Getting RMIDs back from limbo, for a control group that cannot be made without one.

The kernel holds a freed RMID until its cache lines are fewer than a threshold. That can take any time, and nothing
shows when it ends, so no count of ours can be sure of a free one. Raising the threshold for a moment frees them all,
and costs only some stale occupancy in the groups that get them next.
"""

import errno
import logging
from contextlib import suppress

from cachelet.control.store import Locked, Store
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

_THRESHOLD = "info/L3_MON/max_threshold_occupancy"
_RAISED_FOR = 2.5  # seconds; the kernel looks once a second


class Limbo:
    def __init__(self, store: Store, loop: EventLoop) -> None:
        self._store, self._loop = store, loop
        self._usual: int | None = None  # while it is raised

    def end(self) -> None:
        if self._usual is not None:
            return
        with suppress(OSError, ValueError):
            usual = int(self._store.fs.read(_THRESHOLD))
            # No file tells the highest value that the kernel takes.
            if any(self._set(1 << bits) for bits in range(31, usual.bit_length() - 1, -1)):
                self._usual = usual
                self._loop.later("limbo", _RAISED_FOR, self.restore)
                log.warning("all free RMIDs are in limbo; raising %s for %g s", _THRESHOLD, _RAISED_FOR)

    def restore(self) -> None:
        if self._usual is None:
            return
        try:
            with suppress(OSError):  # it has been unmounted
                self._set(self._usual)
            self._usual = None
        except Locked:
            self._loop.later("limbo", _RAISED_FOR, self.restore)

    def _set(self, value: int) -> bool:
        try:
            self._store.write_setting(_THRESHOLD, value)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return False
        return True
