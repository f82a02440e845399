"""The throttles that are in force on this node. They come from the watch, and until that has a list, from a file."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from http import HTTPStatus
from pathlib import Path

from cachelet.api.throttle import KIND
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.kube.api import Api
from cachelet.kube.throttle_file import ThrottleFile
from cachelet.kube.throttle_status import StatusKeeper
from cachelet.kube.throttles import COLLECTION, CacheThrottle, read_throttle
from cachelet.kube.watch import Watch
from cachelet.policy.throttle import Throttle
from cachelet.service.loop import EventLoop
from cachelet.status.store import NODE, StatusStore

log = logging.getLogger(__name__)

MAX_IN_FORCE = 256

_LONGEST_SLEEP = 5.0  # The wall clock may be set meanwhile, and the file may be removed.


class NodeThrottles:
    def __init__(
        self, api: Api, node: str, socket: Path | None, dispatcher: Dispatcher, status: StatusStore, loop: EventLoop
    ) -> None:
        """The file is beside `socket`. Timers and writes to the file run on `loop`."""
        self._node, self._dispatcher, self._status, self._loop = node, dispatcher, status, loop
        self._file = ThrottleFile(socket)
        self._lock = threading.Lock()
        self._objects: dict[str, CacheThrottle] | None = None  # by uid; None until the first list
        self._in_force: Sequence[Throttle] = ()
        self.answered = threading.Event()  # The first request has had its list, or has failed.
        self.watch = Watch(api, COLLECTION, read_throttle, self, on_problem=self._watch_changed)
        self.keeper = StatusKeeper(api, node, self._find, self._binds_a_pod, self._keeper_failed)
        status.subscribe(self._status_changed)

    def restore(self) -> None:
        """Call this before any source starts, and before the watch does."""
        self._file.load()
        self._dispatcher.restore_bindings(self._file.bindings())
        self._apply()
        self._loop.submit(self._tick)

    @property
    def node_labels(self) -> Mapping[str, str] | None:
        """After `restore`, those that the last agent stored with its throttles."""
        return self._file.node_labels

    def store_node_labels(self, labels: Mapping[str, str]) -> None:
        """Call this on the loop's thread."""
        self._file.node_labels = labels
        self._save()

    def listed(self, items: list[CacheThrottle]) -> None:
        before, self._objects = self._objects or {}, {item.metadata.uid: item for item in items}
        self._changed(*before, *self._objects)
        self.answered.set()

    def changed(self, item: CacheThrottle) -> None:
        self._objects = {**(self._objects or {}), item.metadata.uid: item}
        self._changed(item.metadata.uid)

    def deleted(self, item: CacheThrottle) -> None:
        self._objects = {uid: other for uid, other in (self._objects or {}).items() if uid != item.metadata.uid}
        self._changed(item.metadata.uid)

    def _changed(self, *uids: str) -> None:
        self._apply()
        self._loop.submit(self._tick)
        for uid in uids:
            self.keeper.queue.add(uid)

    def _watch_changed(self, problem: str) -> None:
        """Without the CRD there are none, and that is no fault. On any other failure they run until they expire."""
        not_installed = self.watch.error is not None and self.watch.error.status == HTTPStatus.NOT_FOUND
        self._status.set_problems("throttle watch", ["" if not_installed else problem])
        if not_installed:
            self.listed([])
        self.answered.set()

    def _apply(self) -> None:
        with self._lock:
            objects, now = self._objects, time.time()
            known = self._file.throttles if objects is None else filter(None, (o.throttle for o in objects.values()))
            here = [each for each in known if each.spec.node_name in ("", self._node) and each.expires > now]
            here.sort(key=lambda each: (-each.target.since, each.name))
            in_force = here[-MAX_IN_FORCE:]  # A flood of new ones must not lift an old one.
            if in_force != self._in_force:
                for throttle in set(in_force) ^ set(self._in_force):
                    log.info("%s %s", throttle.label, "begins" if throttle in in_force else "ends")
                self._in_force = in_force
                self._dispatcher.set_throttles(in_force)
            for pod in self._file.take_released({throttle.uid for throttle in in_force}):
                self._dispatcher.confirm_from_file(pod)
            excess = f"the newest {len(here) - MAX_IN_FORCE} of {len(here)} {KIND}s are ignored: the limit is reached"
            self._status.set_problems("throttles", [excess] if len(here) > MAX_IN_FORCE else [])

    def _tick(self) -> None:
        self._apply()
        self._save()
        if not self._file.is_empty:
            delay = min([_LONGEST_SLEEP, *(throttle.expires - time.time() for throttle in self._in_force)])
            self._loop.later((self, "tick"), max(delay, 0.0), self._tick)

    def _save(self) -> None:
        with self._lock:
            throttled, all_known = self._dispatcher.throttled_pods()
            self._file.save(self._in_force, throttled, all_known)
        self._status.set_problems("throttle file", [self._file.problem])

    def _status_changed(self, uid: str) -> None:
        """A pod that a throttle has just bound, or that was edited since, has to be in the file."""
        if uid != NODE and (pod := self._status.pod(uid)) and pod.throttles:
            self._loop.submit(partial(self._loop.later, (self, "save"), 0.0, self._save))

    def _find(self, uid: str) -> CacheThrottle | None:
        return (self._objects or {}).get(uid)

    def _binds_a_pod(self, uid: str) -> bool:
        throttled, _ = self._dispatcher.throttled_pods()
        return any(throttle.uid == uid for _, throttles in throttled for throttle in throttles)

    def _keeper_failed(self, problem: str) -> None:
        self._status.set_problems("throttle status", [problem])
