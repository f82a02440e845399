"""Portworx. Its API has no watch, so the nodes and every PersistentVolume's volume are polled in the background.

The volumes do not go on a WorkQueue, which has one worker and no way to put a key first: several are inspected at once,
and one that a pod is waiting for comes before the rest.
"""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from cachelet.scheduler.storage.openstorage import CONNECTIONS, Inspection, OpenStorage, RequestError, StorageNode
from cachelet.scheduler.storage.source import Answer, Changed, Health, PersistentVolume, State
from cachelet.scheduler.storage.volume import Location, Status
from cachelet.service.backoff import Backoff

DRIVER = "pxd.portworx.com"

_LONGEST_RETRY = 2.0


class _VolumeState(NamedTuple):
    state: State
    inspection: Inspection | None = None


class Portworx:
    """`changed` takes the cluster's lock, whose holders call in here. So it is never called under `_condition`."""

    def __init__(self, client: OpenStorage, refresh: float, changed: Changed) -> None:
        self.health = Health("portworx", changed)
        self._client, self._refresh, self._changed = client, refresh, changed
        self._stopping = threading.Event()
        self._health_lock = threading.Lock()
        self._condition = threading.Condition()  # It guards all the fields below.
        self._api_state = State.LOADING  # by the last poll of the nodes
        self._nodes: Mapping[str, StorageNode] = {}
        self._statuses: Mapping[str, Status] = {}
        self._users: Counter[str] = Counter()  # how many PersistentVolumes have each handle
        self._known: dict[str, _VolumeState] = {}
        self._due: OrderedDict[str, float] = OrderedDict()  # the soonest first; without those being inspected
        self._problems: dict[str, str] = {}  # by handle, and the nodes' under ""
        self._unreachable = False  # The last inspection got no answer.

    def start(self) -> None:
        for work in (self._poll_nodes, *[self._poll_volumes] * CONNECTIONS):
            threading.Thread(target=work, name="poll portworx", daemon=True).start()

    def stop(self) -> None:
        with self._condition:
            self._stopping.set()
            self._condition.notify_all()

    def volume_changed(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        with self._condition:
            if after and after.driver == DRIVER:
                self._users[after.handle] += 1
                if after.handle not in self._known:
                    self._known[after.handle] = _VolumeState(State.LOADING)
                    self._inspect_first(after.handle)
            if before and before.driver == DRIVER:
                self._users[before.handle] -= 1
                if not self._users[before.handle]:
                    for table in (self._users, self._known, self._due, self._problems):
                        table.pop(before.handle, None)

    def locate(self, volume: PersistentVolume) -> Answer | None:
        if volume.driver != DRIVER:
            return None
        with self._condition:
            state, found = self._known[volume.handle]
            if state is State.LOADING and volume.handle in self._due:
                self._inspect_first(volume.handle)
            if self._api_state is not State.UP:
                state = self._api_state
            elif state is State.LOADING and self._unreachable:
                state = State.FAILING  # Otherwise pods would wait for one timeout after another.
            if found is None:
                return Answer(state)
            # A node that is not in the list keeps its id, so that its replica counts as one that is not online.
            names = frozenset(self._nodes[node].name if node in self._nodes else node for node in found.replicas)
            return Answer(state, Location(names, found.shared_service, keys=found.keys, statuses=self._statuses))

    def locate_unbound(self, driver: str) -> Answer | None:
        with self._condition:
            return Answer(self._api_state, Location(frozenset(), statuses=self._statuses)) if driver == DRIVER else None

    def _inspect_first(self, handle: str) -> None:
        self._due[handle] = 0.0
        self._due.move_to_end(handle, last=False)
        self._condition.notify()

    def _poll_nodes(self) -> None:
        backoff: Backoff[None] = Backoff(longest=min(self._refresh, _LONGEST_RETRY))
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                nodes, problem = self._client.nodes(), ""
            except RequestError as error:
                nodes, problem = dict(self._nodes), str(error)
            api_state = State.FAILING if problem else State.UP
            # A reinstalled node leaves its old id behind, offline, under the same name. The better status counts.
            ranked = sorted(nodes.values(), key=lambda node: list(Status).index(node.status), reverse=True)
            with self._condition:
                differs = (api_state, nodes) != (self._api_state, self._nodes)
                self._api_state, self._nodes, self._statuses = api_state, nodes, dict(ranked)
                self._record_problem("", problem)
                self._condition.notify_all()
            self._update_health()
            if differs:
                self._changed(self.health.source)
            if not problem:
                backoff.forget(None)
            pause = backoff.failed(None) if problem else self._refresh

    def _poll_volumes(self) -> None:
        while (handle := self._next_due()) is not None:
            found, error = None, None
            try:
                found = self._client.inspect(handle)
            except RequestError as raised:
                error = raised
            with self._condition:
                if (before := self._known.get(handle)) is None:
                    continue
                after = _VolumeState(State.FAILING if error else State.UP, found or before.inspection)
                self._known[handle] = after
                self._due.setdefault(handle, time.monotonic() + self._refresh)
                self._condition.notify()
                was_unreachable, self._unreachable = self._unreachable, bool(error and not error.status)
                became_unreachable = self._unreachable and not was_unreachable
                # A PersistentVolume may outlive its volume, which is no fault of the source.
                self._record_problem(handle, str(error) if error and error.status != HTTPStatus.NOT_FOUND else "")
            self._update_health()
            if after != before:
                self._changed(handle)
            if became_unreachable:
                self._changed(self.health.source)

    def _next_due(self) -> str | None:
        """Waits for it. While the nodes cannot be read, that one call is all the load that Portworx gets."""
        with self._condition:
            while not self._stopping.is_set():
                wait = None
                if self._due and self._api_state is State.UP:
                    wait = next(iter(self._due.values())) - time.monotonic()
                    if wait <= 0:
                        return self._due.popitem(last=False)[0]
                self._condition.wait(wait)
        return None

    def _record_problem(self, handle: str, problem: str) -> None:
        if problem:
            self._problems[handle] = problem
        else:
            self._problems.pop(handle, None)

    def _update_health(self) -> None:
        with self._health_lock:
            with self._condition:
                problem = self._problems.get("") or next(iter(self._problems.values()), "")
            if not self._stopping.is_set():
                self.health.set(State.FAILING if problem else State.UP, problem)
