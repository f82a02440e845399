"""The replicas of a CacheReservation. The object itself is the first, and it owns one more object for each other.

Each is a plain reservation on one node. So an agent or a scheduler that knows nothing of `replicas` holds, places and
hands over each of them correctly.
"""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus

from cachelet.kube.api import ApiError, Json, format_time, path_of
from cachelet.kube.reservations import COLLECTION, KIND, PLURAL, CacheReservation, Phase, by_age
from cachelet.kube.write_queue import WriteQueue
from cachelet.policy.config import API_VERSION
from cachelet.scheduler.context import Context

_MAX_PREFIX = 240  # A name may have 253 characters.
_LATEST_TIME = 253_402_300_799  # the end of the year 9999
_RETRY_PAUSE = 0.25


def replica_spec(first: CacheReservation) -> Json:
    """A `ttl` counts from the creation of the first, so the others get the time at which that ends."""
    spec = {key: value for key, value in first.spec.items() if key != "replicas"}
    if first.typed_spec.expires:
        return spec
    return spec | ({"expires": format_time(math.ceil(first.expires))} if first.expires < _LATEST_TIME else {"ttl": 0})


def surplus(first: CacheReservation, others: Sequence[CacheReservation]) -> list[CacheReservation]:
    """Those to delete after a scale-down: failed ones first, then pending, then unused, and the newest of each."""

    def worth(replica: CacheReservation) -> tuple[bool, bool, bool]:
        used = bool(replica.owners) or replica.phase == Phase.SUCCEEDED
        return used, replica.phase == Phase.AVAILABLE, not replica.ended

    return sorted(sorted(others, key=by_age), key=worth, reverse=True)[first.replicas - 1 :]


class ReplicaController:
    """Creates, updates and scales down the other replicas. The garbage collector deletes them with the first."""

    def __init__(self, context: Context) -> None:
        self._context, self._cluster, self._api = context, context.cluster, context.api
        self._queue: WriteQueue[str] = WriteQueue("the replicas of reservations", self._reconcile, 20, burst=20)
        self._cluster.subscribe(on_reservation=self._reservation_changed)

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop()

    def _reservation_changed(self, uid: str) -> None:
        found = self._cluster.reservations.get(uid)
        if found and (found.replicas > 1 or self._cluster.replicas_of(uid)):
            self._queue.add(uid)

    def _reconcile(self, uid: str) -> bool:
        """It makes one write. The watch then shows that, which queues the reservation again."""
        if not self._context.active():
            self._queue.add(uid, _RETRY_PAUSE)
            return False
        with self._cluster.lock:
            first, others = self._cluster.reservations.get(uid), self._cluster.replicas_of(uid)
            names = {found.name for found in self._cluster.reservations.values()}
        if first is None or first.deleting or first.replica_of:
            return False
        others = [replica for replica in others if not replica.deleting]
        spec = replica_spec(first)
        with self._reporting_refusal(first):
            if extra := surplus(first, others):
                preconditions = {"uid": extra[-1].uid, "resourceVersion": str(extra[-1].version)}
                self._api.delete(path_of(API_VERSION, PLURAL, extra[-1].name), {"preconditions": preconditions})
            elif len(others) < first.replicas - 1 and time.time() < first.expires:
                # While the watch is behind, the same name is chosen again, so no replica is made twice.
                name = next(name for name in _replica_names(first) if name not in names)
                self._api.create(COLLECTION, _manifest(first, name, spec))
            elif outdated := next((replica for replica in others if replica.spec != spec), None):
                path = path_of(API_VERSION, PLURAL, outdated.name)
                self._api.replace(path, self._api.get(path) | {"spec": spec})
            else:
                return False
        return True

    @contextmanager
    def _reporting_refusal(self, first: CacheReservation) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):  # The watch is behind.
                self._queue.add(first.uid, _RETRY_PAUSE)
                return
            if not error.transient:
                self._context.events.emit(first.subject, "ReplicaFailure", f"cannot write a replica: {error}", True)
            raise


def _replica_names(first: CacheReservation) -> Iterator[str]:
    """The uid keeps them apart from people's names, and from the replicas of an earlier object of this name."""
    prefix = first.name[:_MAX_PREFIX].rstrip(".")
    return (f"{prefix}-{first.uid[:5]}-{number}" for number in itertools.count(2))


def _manifest(first: CacheReservation, name: str, spec: Json) -> Json:
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": first.name, "uid": first.uid, "controller": True}
    metadata = {"name": name, "ownerReferences": [owner]}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}
