"""Portworx. Its API has no watch, so the nodes and every PersistentVolume's volume are polled in the background."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from cachelet.scheduler.storage.openstorage import CONNECTIONS, Inspection, OpenStorage, RequestError, StorageNode
from cachelet.scheduler.storage.source import Answer, Changed, Health, PersistentVolume, State
from cachelet.scheduler.storage.volume import Location, Status

DRIVER = "pxd.portworx.com"

_RETRY = 2.0


class _Known(NamedTuple):
    state: State
    inspection: Inspection | None = None


class Portworx:
    """`changed` takes the cluster's lock, whose holders call in here. So it is never called under `_guard`."""

    def __init__(self, client: OpenStorage, refresh: float, changed: Changed) -> None:
        self.health = Health("portworx", changed)
        self._client, self._refresh, self._changed = client, refresh, changed
        self._stopping = threading.Event()
        self._assessing = threading.Lock()
        self._guard = threading.Condition()  # for all below
        self._reach = State.LOADING  # by the last poll of the nodes
        self._nodes: Mapping[str, StorageNode] = {}
        self._statuses: Mapping[str, Status] = {}
        self._users: Counter[str] = Counter()  # how many PersistentVolumes have each handle
        self._known: dict[str, _Known] = {}
        self._due: OrderedDict[str, float] = OrderedDict()  # the soonest first; without those being inspected
        self._troubles: dict[str, str] = {}  # by handle, and the nodes' under ""
        self._silent = False  # the last inspection got no answer

    def start(self) -> None:
        for work in (self._poll_nodes, *[self._poll_volumes] * CONNECTIONS):
            threading.Thread(target=work, name="poll portworx", daemon=True).start()

    def stop(self) -> None:
        with self._guard:
            self._stopping.set()
            self._guard.notify_all()

    def notice(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        with self._guard:
            if after and after.driver == DRIVER:
                self._users[after.handle] += 1
                if after.handle not in self._known:
                    self._known[after.handle] = _Known(State.LOADING)
                    self._hurry(after.handle)
            if before and before.driver == DRIVER:
                self._users[before.handle] -= 1
                if not self._users[before.handle]:
                    for table in (self._users, self._known, self._due, self._troubles):
                        table.pop(before.handle, None)

    def locate(self, volume: PersistentVolume) -> Answer | None:
        if volume.driver != DRIVER:
            return None
        with self._guard:
            state, found = self._known[volume.handle]
            if state is State.LOADING and volume.handle in self._due:
                self._hurry(volume.handle)
            if self._reach is not State.UP:
                state = self._reach
            elif state is State.LOADING and self._silent:
                state = State.FAILING  # or pods would queue up behind one timeout after another
            if found is None:
                return Answer(state)
            # A node that is not in the list keeps its id, so that its replica counts as one that is not online.
            names = frozenset(self._nodes[node].name if node in self._nodes else node for node in found.replicas)
            return Answer(state, Location(names, found.shared_service, keys=found.keys, statuses=self._statuses))

    def _hurry(self, handle: str) -> None:
        self._due[handle] = 0.0
        self._due.move_to_end(handle, last=False)
        self._guard.notify()

    def _poll_nodes(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                nodes, trouble = self._client.nodes(), ""
            except RequestError as error:
                nodes, trouble = dict(self._nodes), str(error)
            reach = State.FAILING if trouble else State.UP
            # A reinstalled node leaves its old id behind, offline, under the same name. The better status counts.
            ranked = sorted(nodes.values(), key=lambda node: list(Status).index(node.status), reverse=True)
            with self._guard:
                news = (reach, nodes) != (self._reach, self._nodes)
                self._reach, self._nodes, self._statuses = reach, nodes, dict(ranked)
                self._record("", trouble)
                self._guard.notify_all()
            self._assess()
            if news:
                self._changed(self.health.source)
            pause = min(self._refresh, _RETRY) if trouble else self._refresh

    def _poll_volumes(self) -> None:
        while (handle := self._next_due()) is not None:
            found, error = None, None
            try:
                found = self._client.inspect(handle)
            except RequestError as raised:
                error = raised
            with self._guard:
                if (before := self._known.get(handle)) is None:
                    continue
                after = _Known(State.FAILING if error else State.UP, found or before.inspection)
                self._known[handle] = after
                self._due.setdefault(handle, time.monotonic() + self._refresh)
                self._guard.notify()
                was_silent, self._silent = self._silent, bool(error and not error.status)
                fell_silent = self._silent and not was_silent
                # A PersistentVolume may outlive its volume, which is no fault of the source.
                self._record(handle, str(error) if error and error.status != HTTPStatus.NOT_FOUND else "")
            self._assess()
            if after != before:
                self._changed(handle)
            if fell_silent:
                self._changed(self.health.source)

    def _next_due(self) -> str | None:
        """Waits for it. While the nodes cannot be read, that one call is all the load that Portworx gets."""
        with self._guard:
            while not self._stopping.is_set():
                wait = None
                if self._due and self._reach is State.UP:
                    wait = next(iter(self._due.values())) - time.monotonic()
                    if wait <= 0:
                        return self._due.popitem(last=False)[0]
                self._guard.wait(wait)
        return None

    def _record(self, handle: str, trouble: str) -> None:
        if trouble:
            self._troubles[handle] = trouble
        else:
            self._troubles.pop(handle, None)

    def _assess(self) -> None:
        with self._assessing:
            with self._guard:
                trouble = self._troubles.get("") or next(iter(self._troubles.values()), "")
            if not self._stopping.is_set():
                self.health.set(State.FAILING if trouble else State.UP, trouble)
