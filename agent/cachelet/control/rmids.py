"""RMIDs in limbo, which is the kernel's term for those that are freed but cannot be used yet.

The kernel holds a freed RMID until its cache lines are fewer than a threshold. That can take any time, and nothing
shows when it ends, so no count of ours can be sure of a free one. Raising the threshold for a moment frees them all,
and costs only some stale occupancy in the groups that get them next.
"""

import errno
import logging
from collections import deque
from contextlib import suppress
from pathlib import Path

from cachelet.api.state_file import StateFile
from cachelet.api.stored import StoredThreshold
from cachelet.control.store import Locked, Store
from cachelet.planner.monitors import NO_PMG, NO_RMID, rmids_for_pods
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.mpam import monitors_per_group
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

LIMBO_SECONDS = 10.0  # how long a freed RMID is assumed to be in limbo

THRESHOLD = "info/L3_MON/max_threshold_occupancy"
_RAISED_FOR = 2.5  # seconds; the kernel looks once a second


def threshold_file(socket: Path | None) -> StateFile[StoredThreshold]:
    """It exists only while the threshold is raised, which outlasts both our process and the mount."""
    return StateFile(socket, "threshold", StoredThreshold)


class Rmids:
    def __init__(self, store: Store, loop: EventLoop, usual_threshold: StateFile[StoredThreshold]) -> None:
        self._store, self._loop = store, loop
        self._clean_at: deque[float] = deque()  # for each RMID that we freed lately
        self._usual_threshold = usual_threshold

    def freed(self, count: int) -> None:
        self._forget_clean()
        self._clean_at += [self._loop.clock() + LIMBO_SECONDS] * count

    def free_for_pods(self, hardware: Hardware) -> int:
        """How many more monitoring groups can be made without touching the RMIDs set aside for control groups."""
        self._forget_clean()
        tree = self._store.tree
        if (room := monitors_per_group(hardware)) is not None:
            return sum(max(0, room - len(group.monitors)) for group in tree.values())
        used = sum(sum(map(names.is_ours, group.monitors)) for group in tree.values())
        return max(0, rmids_for_pods(hardware, tree) - used - len(self._clean_at))

    def shortage(self, hardware: Hardware, control: str) -> str:
        """Why no monitoring group may be made under a control group now, or an empty text."""
        if (room := monitors_per_group(hardware)) is not None:
            return "" if len(self._store.tree[control].monitors) < room else NO_PMG
        return "" if self.free_for_pods(hardware) else NO_RMID

    def end_limbo(self) -> None:
        """Raise the threshold for a moment, for a control group that cannot be made without an RMID."""
        if self._usual_threshold.value:
            return
        with suppress(OSError, ValueError):
            usual = int(self._store.fs.read(THRESHOLD))
            self._usual_threshold.store(StoredThreshold(1, usual))
            self._loop.later("limbo", _RAISED_FOR, self.restore_threshold)
            # No file tells the highest value that the kernel takes.
            if any(self._set_threshold(1 << bits) for bits in range(31, usual.bit_length() - 1, -1)):
                log.warning("all free RMIDs are in limbo; raising %s for %g s", THRESHOLD, _RAISED_FOR)

    def restore_threshold(self) -> None:
        if not (usual := self._usual_threshold.value):
            return
        try:
            self._set_threshold(usual.bytes)
        except FileNotFoundError:  # resctrl has been unmounted. The next mount finds the file.
            return
        except (Locked, OSError):
            self._loop.later("limbo", _RAISED_FOR, self.restore_threshold)
        else:
            self._usual_threshold.store(None)

    def close(self) -> None:
        self.restore_threshold()
        self._loop.cancel("limbo")  # If that failed, the next mount or start tries again.

    def _forget_clean(self) -> None:
        while self._clean_at and self._clean_at[0] <= self._loop.clock():
            self._clean_at.popleft()

    def _set_threshold(self, value: int) -> bool:
        try:
            self._store.write_setting(THRESHOLD, value)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return False
        return True
