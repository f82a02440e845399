"""Keeps each CacheThrottle's status, and deletes it some time after it has expired.

A cluster need not run anything but agents, so one of them does this for each throttle. Every agent sees that a status
is out of date, and waits a while of its own. The first to write becomes its keeper, and from then on does not wait.
"""

import math
import random
import time
from collections.abc import Callable
from http import HTTPStatus

from msgspec.structs import replace

from cachelet.api.document import to_json
from cachelet.api.throttle import Phase, ThrottleStatus
from cachelet.kube.api import Api, ApiError, format_time
from cachelet.kube.events import cut
from cachelet.kube.throttles import COLLECTION, CacheThrottle
from cachelet.kube.write_queue import WriteQueue

KEPT_AFTER_EXPIRY = 3600.0

# These are the ranges of the wait, in seconds. They are wide enough that few of 5,000 agents write at once.
_WAIT_WITH_A_POD = (0.0, 1.0)
_WAIT_OTHERWISE = (3.0, 60.0)
_LONGEST_SLEEP = 600.0  # The wall clock may be set meanwhile.
_UNITS = (("d", 86400, 2), ("h", 3600, 2), ("m", 60, 0))  # Each is used while more than so many of it are left.


def wanted_status(item: CacheThrottle, now: float) -> tuple[ThrottleStatus, float]:
    """The status without its writer, and in how many seconds that changes, or the object is to be deleted."""
    left = item.expires - now
    if left <= 0:
        return ThrottleStatus(Phase.EXPIRED.value, "0m"), left + KEPT_AFTER_EXPIRY
    if item.problem:
        return ThrottleStatus(Phase.INVALID.value, message=cut(item.problem)), left
    if left == math.inf:
        return ThrottleStatus(Phase.ACTIVE.value, "unlimited"), left
    suffix, seconds = next((suffix, seconds) for suffix, seconds, least in _UNITS if left > seconds * least)
    count = math.ceil(left / seconds)
    return ThrottleStatus(Phase.ACTIVE.value, f"{count}{suffix}"), left - (count - 1) * seconds


class StatusKeeper:
    def __init__(
        self,
        api: Api,
        node: str,
        find: Callable[[str], CacheThrottle | None],
        binds_a_pod: Callable[[str], bool],
        on_problem: Callable[[str], object],
    ) -> None:
        """Both functions take a throttle's uid, and are called on the thread of `queue`."""
        self._api, self._node, self._find, self._binds_a_pod = api, node, find, binds_a_pod
        self._turns: dict[str, tuple[str, float]] = {}  # a stale version of each, and when this agent may write it
        self.queue: WriteQueue[str] = WriteQueue("throttles", self._write, 5, 20, on_problem)

    def _write(self, uid: str) -> bool:
        turn = self._turns.pop(uid, None)
        if (item := self._find(uid)) is None or item.metadata.deletion_timestamp:
            return False
        status, changes_in = wanted_status(item, time.time())
        if changes_in > 0 and status == replace(item.status, updated_by="", update_time=""):
            self.queue.add(uid, min(changes_in, _LONGEST_SLEEP))
            return False
        version = item.metadata.resource_version
        due = turn[1] if turn and turn[0] == version else time.monotonic() + self._wait(item)
        if (remaining := due - time.monotonic()) > 0:
            self._turns[uid] = version, due
            self.queue.add(uid, remaining)
            return False
        try:
            self._send(item, status, delete=changes_in <= 0)
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):  # The watch brings what has changed.
                raise
        return True

    def _wait(self, item: CacheThrottle) -> float:
        if item.status.updated_by == self._node:
            return 0.0
        is_first = not item.status.updated_by and self._binds_a_pod(item.metadata.uid)
        return random.uniform(*(_WAIT_WITH_A_POD if is_first else _WAIT_OTHERWISE))

    def _send(self, item: CacheThrottle, status: ThrottleStatus, delete: bool) -> None:
        """The admission policy allows the deletion only if the API server saw a status written after the end."""
        path = f"{COLLECTION}/{item.metadata.name}"
        status = replace(status, updated_by=self._node, update_time=format_time(time.time()))
        patch = {"metadata": {"resourceVersion": item.metadata.resource_version}, "status": to_json(status)}
        written = self._api.patch(f"{path}/status", patch)
        if delete:
            self._api.delete(path, {"preconditions": {"resourceVersion": written["metadata"]["resourceVersion"]}})
