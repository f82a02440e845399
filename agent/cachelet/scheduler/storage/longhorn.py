"""Longhorn, from its resources in the API server."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from cachelet.kube.api import ApiError, Json, path_of
from cachelet.scheduler import Context
from cachelet.scheduler.storage.feed import Feed, worst
from cachelet.scheduler.storage.source import Answer, Changed, Health, PersistentVolume, State
from cachelet.scheduler.storage.volume import Location, Status

T = TypeVar("T")

DRIVER = "driver.longhorn.io"

_API_VERSION = "longhorn.io/v1beta2"
_NEEDED = frozenset({"volumes", "replicas", "nodes"})
_LOOK_AGAIN = 30.0
_RETRY = 2.0


class _Volume(NamedTuple):
    shared_service: bool
    detached: bool


class _Replica(NamedTuple):
    volume: str
    node: str  # empty unless it is active and placed
    built: bool
    failed: bool


def _parts(found: Json) -> tuple[str, Json, Json]:
    return found["metadata"]["name"], found.get("spec") or {}, found.get("status") or {}


def _read_volume(found: Json) -> tuple[str, _Volume]:
    name, spec, status = _parts(found)
    shared = spec.get("accessMode") == "rwx" and not spec.get("migratable")
    return name, _Volume(shared, status.get("state") == "detached")


def _read_replica(found: Json) -> tuple[str, _Replica]:
    name, spec, _ = _parts(found)
    node = spec.get("nodeID", "") if spec.get("active") else ""
    return name, _Replica(spec.get("volumeName", ""), node, bool(spec.get("healthyAt")), bool(spec.get("failedAt")))


def _read_share_manager(found: Json) -> tuple[str, str]:
    name, _, status = _parts(found)
    return name, status.get("ownerID", "")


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
        self._feeds: dict[str, Feed[Any]] = {}
        self._by_volume: dict[str, dict[str, _Replica]] = {}
        self._wake = threading.Event()
        self._stopped = False

        def feed(plural: str, read: Callable[[Json], tuple[str, T]], on_change: Callable[..., None]) -> dict[str, T]:
            path = path_of(_API_VERSION, plural, namespace=namespace)
            self._feeds[plural] = made = Feed(context, path, read, on_change, self._assess)
            return made.items

        self._volumes = feed("volumes", _read_volume, lambda name, *_: changed(name))
        self._servers = feed("sharemanagers", _read_share_manager, lambda name, *_: changed(name))
        self._statuses = feed("nodes", _read_node, lambda *_: changed(self.health.source))
        feed("replicas", _read_replica, self._index)

    def start(self) -> None:
        threading.Thread(target=self._run, name="find longhorn", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for feed in self._feeds.values():
                feed.stop()
        self._wake.set()

    def notice(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        if after and not before and after.driver == DRIVER and self.health.state is State.OFF:
            self.health.set(State.LOADING)  # it has just been installed, and a pod is about to follow
            self._wake.set()

    def locate(self, volume: PersistentVolume) -> Answer | None:
        state = self.health.state
        if volume.driver != DRIVER or state is State.OFF:
            return None
        if (found := self._volumes.get(volume.handle)) is None:
            return Answer(State.FAILING if state is State.UP else state)
        replicas = self._by_volume.get(volume.handle, {}).values()
        # No replica is healthy before the first attach, which a pod that insists on one would wait for for ever.
        new = found.detached and not any(replica.built or replica.failed for replica in replicas)
        nodes = frozenset(r.node for r in replicas if r.node and (r.built or new) and not r.failed)
        server = self._servers.get(volume.handle, "")
        return Answer(state, Location(nodes, found.shared_service, server, statuses=self._statuses))

    def _index(self, name: str, before: _Replica | None, after: _Replica | None) -> None:
        if before:
            del self._by_volume[before.volume][name]
            if not self._by_volume[before.volume]:
                del self._by_volume[before.volume]
        if after:
            self._by_volume.setdefault(after.volume, {})[name] = after
        for volume in {replica.volume for replica in (before, after) if replica}:
            self._changed(volume)

    def _assess(self) -> None:
        self.health.set(*worst(self._feeds.values()))
        if self.health.state is State.FAILING:
            self._wake.set()  # it may have been uninstalled

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            try:
                served = self._discover()
            except ApiError as error:
                with self._lock:
                    if self.health.state is not State.OFF and worst(self._feeds.values())[0] is State.OFF:
                        self.health.set(State.FAILING, f"cannot tell whether Longhorn is installed: {error}")
                self._wake.wait(_RETRY if error.transient else _LOOK_AGAIN)
                continue
            with self._lock:
                if not self._stopped:
                    self._follow(served if served >= _NEEDED else set())
            self._wake.wait(_LOOK_AGAIN)

    def _discover(self) -> set[str]:
        try:
            return {resource["name"] for resource in self._api.get(f"/apis/{_API_VERSION}").get("resources") or ()}
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return set()
            raise

    def _follow(self, served: set[str]) -> None:
        for plural, feed in self._feeds.items():
            (feed.start if plural in served else feed.reset)()
        self.health.set(*worst(self._feeds.values()))
