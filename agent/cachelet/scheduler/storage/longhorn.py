"""Longhorn, from its resources in the API server."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from cachelet.kube.api import ApiError, Json, path_of
from cachelet.scheduler.context import Context
from cachelet.scheduler.storage.informer import Informer, combined_state
from cachelet.scheduler.storage.source import Answer, Changed, Health, PersistentVolume, State
from cachelet.scheduler.storage.volume import Location, Status
from cachelet.service.backoff import Backoff
from cachelet.service.loop import EventLoop
from cachelet.service.queue import Retry, WorkQueue

T = TypeVar("T")

DRIVER = "driver.longhorn.io"

_API_VERSION = "longhorn.io/v1beta2"
_NEEDED = frozenset({"volumes", "replicas", "nodes"})
_DISCOVERY_INTERVAL = 30.0
_RETRY = 2.0


class _Volume(NamedTuple):
    shared_service: bool


class _Replica(NamedTuple):
    volume: str
    node: str  # empty unless it is active and placed
    built: bool
    failed: bool


def _parts(found: Json) -> tuple[str, Json, Json]:
    return found["metadata"]["name"], found.get("spec") or {}, found.get("status") or {}


def _read_volume(found: Json) -> tuple[str, _Volume]:
    name, spec, _ = _parts(found)
    return name, _Volume(spec.get("accessMode") == "rwx" and not spec.get("migratable"))


def _read_replica(found: Json) -> tuple[str, _Replica]:
    name, spec, _ = _parts(found)
    node = spec.get("nodeID", "") if spec.get("active") else ""
    return name, _Replica(spec.get("volumeName", ""), node, bool(spec.get("healthyAt")), bool(spec.get("failedAt")))


def _read_share_manager(found: Json) -> tuple[str, str]:
    """A stopped one has an `ownerID` too, which then names only the node whose controller looks after the object."""
    name, _, status = _parts(found)
    return name, status.get("ownerID", "") if status.get("state") == "running" else ""


def _read_node(found: Json) -> tuple[str, Status]:
    name, _, status = _parts(found)
    if not _ready(status):
        return name, Status.OFFLINE
    return name, Status.ONLINE if any(map(_ready, (status.get("diskStatus") or {}).values())) else Status.STORAGE_DOWN


def _ready(status: Json | None) -> bool:
    conditions = (status or {}).get("conditions") or ()
    return any(condition.get("type") == "Ready" and condition.get("status") == "True" for condition in conditions)


class Longhorn:
    """Asks the API server's discovery before it watches: that needs no rights, and absence is no error there."""

    def __init__(self, context: Context, changed: Changed, namespace: str) -> None:
        self.health = Health("longhorn", changed)
        self._api, self._lock, self._changed = context.api, context.cluster.lock, changed
        self._informers: dict[str, Informer[Any]] = {}
        self._by_volume: dict[str, dict[str, _Replica]] = {}
        self._loop = EventLoop()
        self._discovery: WorkQueue[None] = WorkQueue(self._loop, self._check_installed, Backoff(first=_RETRY))
        self._stopped = False

        def informer(
            plural: str, read: Callable[[Json], tuple[str, T]], on_change: Callable[..., None]
        ) -> dict[str, T]:
            path = path_of(_API_VERSION, plural, namespace=namespace)
            self._informers[plural] = made = Informer(context, path, read, on_change, self._update_health)
            return made.items

        self._volumes = informer("volumes", _read_volume, lambda name, *_: changed(name))
        self._servers = informer("sharemanagers", _read_share_manager, lambda name, *_: changed(name))
        self._statuses = informer("nodes", _read_node, lambda *_: changed(self.health.source))
        informer("replicas", _read_replica, self._index)

    def start(self) -> None:
        self._discovery.add_threadsafe(None)
        threading.Thread(target=self._loop.run, name="find longhorn", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for informer in self._informers.values():
                informer.stop()
        self._loop.stop()

    def volume_changed(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        if after and not before and after.driver == DRIVER and self.health.state is State.OFF:
            self.health.set(State.LOADING)  # Longhorn has just been installed, and a pod will need it soon.
            self._discovery.add_threadsafe(None)

    def locate(self, volume: PersistentVolume) -> Answer | None:
        state = self.health.state
        if volume.driver != DRIVER or state is State.OFF:
            return None
        if (found := self._volumes.get(volume.handle)) is None:
            return Answer(State.FAILING if state is State.UP else state)
        replicas = self._by_volume.get(volume.handle, {}).values()
        # No replica is healthy before the first attach, which a pod that insists on one would wait for for ever.
        new = not any(replica.built or replica.failed for replica in replicas)
        nodes = frozenset(r.node for r in replicas if r.node and (r.built or new) and not r.failed)
        server = self._servers.get(volume.handle, "")
        salvageable = frozenset(r.node for r in replicas if r.node and r.built and not nodes)
        # A strict-local or best-effort volume gets its replicas when it is attached. An erasure-coded one has none.
        unplaced = not nodes and not salvageable
        location = Location(nodes, found.shared_service, server, {}, self._statuses, salvageable, unplaced)
        return Answer(state, location)

    def locate_unbound(self, driver: str) -> Answer | None:
        if driver != DRIVER or self.health.state is State.OFF:
            return None
        return Answer(self.health.state, Location(frozenset(), statuses=self._statuses))

    def _index(self, name: str, before: _Replica | None, after: _Replica | None) -> None:
        if before:
            del self._by_volume[before.volume][name]
            if not self._by_volume[before.volume]:
                del self._by_volume[before.volume]
        if after:
            self._by_volume.setdefault(after.volume, {})[name] = after
        for volume in {replica.volume for replica in (before, after) if replica}:
            self._changed(volume)

    def _update_health(self) -> None:
        self.health.set(*combined_state(self._informers.values()))
        if self.health.state is State.FAILING:
            self._discovery.add_threadsafe(None)  # It may have been uninstalled.

    def _check_installed(self, _: None) -> None:
        try:
            served = self._discover()
        except ApiError as error:
            with self._lock:
                if self.health.state is not State.OFF and combined_state(self._informers.values())[0] is State.OFF:
                    self.health.set(State.FAILING, f"cannot tell whether Longhorn is installed: {error}")
            raise Retry(longest=_RETRY if error.transient else _DISCOVERY_INTERVAL) from error
        with self._lock:
            if not self._stopped:
                self._watch_only(served if served >= _NEEDED else set())
        self._discovery.add(None, _DISCOVERY_INTERVAL)

    def _discover(self) -> set[str]:
        try:
            return {resource["name"] for resource in self._api.get(f"/apis/{_API_VERSION}").get("resources") or ()}
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return set()
            raise

    def _watch_only(self, served: set[str]) -> None:
        for plural, informer in self._informers.items():
            (informer.start if plural in served else informer.reset)()
        self.health.set(*combined_state(self._informers.values()))
