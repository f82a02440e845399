"""The one writer of reservations' statuses. It works each out anew from the pods, so nothing can drift.

What takes capacity is counted before it is written, and what gives capacity back only afterwards. Every write names
the version that it was made from. So a crash or a lost answer at any point grants nothing twice.
"""

import logging
import threading
import time
from dataclasses import replace
from http import HTTPStatus

from cachelet.kube.api import ApiError, Json, path_of
from cachelet.kube.events import Subject
from cachelet.kube.reservations import KIND, PLURAL, CacheReservation, Phase, read_reservation
from cachelet.kube.write_queue import WriteQueue
from cachelet.policy.config import API_VERSION
from cachelet.scheduler.context import Context
from cachelet.scheduler.plugin import Cycle, Failure
from cachelet.scheduler.records import PodRecord
from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.requeue import requeue
from cachelet.scheduler.reservations import owners, status
from cachelet.scheduler.reservations.pending import PendingReservations
from cachelet.scheduler.reservations.placement import schedule_reservation
from cachelet.service.backoff import Backoff

log = logging.getLogger(__name__)

_RETRY_PAUSE = 0.25
_REFUSAL_PAUSE = 2.0
_RESYNC_INTERVAL = 60.0
_LONGEST_WAIT = 3600.0
_CHANGED_NODES = "changed nodes"  # This key of the queue is no reservation's uid.


class Controller:
    def __init__(self, context: Context) -> None:
        self._context, self._cluster, self._api = context, context.cluster, context.api
        self._write_lock = threading.Lock()  # Take it before the cluster's lock.
        self._unwritten: dict[str, tuple[CacheReservation, Cycle]] = {}  # placements that are counted already
        self._used: set[str] = set()  # those with an owner that was bound, however briefly
        self._pending = PendingReservations(context.engine, context.cluster)
        self._refusals: Backoff[None] = Backoff(first=_REFUSAL_PAUSE, longest=_REFUSAL_PAUSE)
        self._reported: dict[str, str] = {}  # why each fits nowhere, as last dispatched
        self._conditions: dict[str, str] = {}  # the same, as the error handler gave it back
        self._queue: WriteQueue[str] = WriteQueue(PLURAL, self._reconcile, per_second=50, burst=100)
        self._cluster.subscribe(self._node_changed, self._pod_changed, self._reservation_changed)

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop()

    def _reservation_changed(self, uid: str) -> None:
        self._pending.discard(uid)
        self._queue.add(uid)

    def _node_changed(self, node: str) -> None:
        for reservation in self._cluster.reserved_on(node):
            self._queue.add(reservation.uid)
        if self._pending.node_changed(node):
            self._queue.add(_CHANGED_NODES, _RETRY_PAUSE)

    def _pod_changed(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if after and after.node:
            self._used |= {found.uid for found in self._cluster.reserved_on(after.node) if after.uid in found.owners}

    def set_failure_message(self, uid: str, message: str) -> None:
        self._conditions[uid] = message
        self._queue.add(uid)

    def mark_used(self, uid: str) -> None:
        with self._cluster.lock:
            self._used.add(uid)
        self._queue.add(uid)

    def name_owner(self, uid: str, pod: Subject) -> None:
        """The agent admits a pod only once the status names it, so this comes before the Binding."""
        with self._write_lock:
            if uid in self._unwritten:
                raise Unschedulable("its reservation's place is not written yet")
            for _ in range(3):
                with self._cluster.lock:
                    found = self._cluster.reservations.get(uid)
                    if not found or found.ended:
                        raise Unschedulable("its reservation has ended")
                    if found.once and found.owners.keys() - {pod.uid}:
                        raise Unschedulable("its reservation went to another pod")
                    named = self._with_owners(found, {**found.owners, pod.uid: pod})
                try:
                    if self._update_status(found, named):
                        return
                except ApiError as error:
                    raise Unschedulable(f"cannot write to its reservation: {error}") from error
            raise Unschedulable("its reservation keeps changing")

    def _reconcile(self, uid: str) -> bool:
        if not self._context.active() or self._refusals.remaining(None):
            self._queue.add(uid, _RETRY_PAUSE)
            return False
        if uid == _CHANGED_NODES:
            with self._cluster.lock:
                for retry in self._pending.take_retries():
                    self._queue.add(retry)
            return False
        with self._write_lock:
            if self._write_placement(uid):
                return True
            if (found := self._cluster.reservations.get(uid)) is None:
                self._forget(uid)
                return False
            now = time.time()
            with self._cluster.lock:
                others = self._cluster.replicas_of(uid)
            if (counted := status.counted(found, others)) != found.status:
                self._update_status(found, counted)
                self._queue.add(uid)
                return True
            deadline = status.deletion_time(found, others) if found.ended else found.expires
            if found.ended and now >= deadline and not found.deleting:
                return self._delete(found)
            self._queue.add(uid, min(deadline - now, _LONGEST_WAIT) if deadline > now else _LONGEST_WAIT)
            if not found.node and not found.ended and now < deadline and not found.deleting:
                return self._place(found, now)
            updated = self._next_status(found, now)
            if updated != found.status and self._update_status(found, updated) and updated["phase"] != found.phase:
                last = updated["conditions"][-1]
                log.info("the reservation %s: %s", found.name, last["message"])
                self._context.events.emit(found.subject, last["reason"], last["message"], last["reason"] == "NodeGone")
            return updated != found.status

    def _forget(self, uid: str) -> None:
        with self._cluster.lock:
            self._used.discard(uid)
        self._reported.pop(uid, None)
        self._conditions.pop(uid, None)

    def _place(self, found: CacheReservation, now: float) -> bool:
        with self._cluster.lock:
            if self._cluster.reservations.get(found.uid) is not found:
                return False
            place = schedule_reservation(self._context.engine, self._cluster, found)
            if isinstance(place, Failure):
                self._pending.failed(found.uid, place.refusals)
            else:
                placed = replace(found, status=status.available(found.status, place.node, place.allocatable, now))
                self._unwritten[found.uid] = (placed, place.cycle)
                self._cluster.set_reservation(found.uid, placed)
        if not isinstance(place, Failure):
            return self._write_placement(found.uid)
        self._queue.add(found.uid, _RESYNC_INTERVAL)
        if self._reported.get(found.uid) != place.message:
            self._reported[found.uid] = place.message
            self._context.report_failure(place)
        message = self._conditions.get(found.uid)
        pending = status.unschedulable(found.status, message, now) if message else {**found.status, "phase": "Pending"}
        return pending != found.status and self._update_status(found, pending)

    def _write_placement(self, uid: str) -> bool:
        """While the outcome is unknown the place stays counted, and the same write is tried again."""
        if uid not in self._unwritten:
            return False
        placed, cycle = self._unwritten[uid]
        assert cycle.reservation
        try:
            self._update_status(placed, placed.status)
        except ApiError as error:
            if not error.transient:
                del self._unwritten[uid]
                self._refusals.failed(None)  # The roll-back is a change, which would queue it again at once.
                with self._cluster.lock:
                    if self._cluster.reservations.get(uid) is placed:
                        self._cluster.set_reservation(uid, cycle.reservation)
            raise
        del self._unwritten[uid]
        if (found := self._cluster.reservations.get(uid)) and found.node == placed.node:
            log.info("the reservation %s: placed on %s", placed.name, placed.node)
            self._context.events.emit(placed.subject, "Scheduled", f"placed on {placed.node}")
            self._context.engine.post_bind(cycle, placed.node)
        return True

    def _next_status(self, found: CacheReservation, now: float) -> Json:
        """The next status of one that is placed, or has expired."""
        cluster, stale = self._cluster, set()
        for uid, pod in found.owners.items():
            with cluster.lock:
                accounted_for = uid in cluster.assumed or (uid in cluster.pods and cluster.pods[uid].node == found.node)
            if not accounted_for:
                answer = requeue(self._api, pod) or {}
                bound_here = answer.get("spec", {}).get("nodeName") == found.node
                if bound_here:
                    with cluster.lock:
                        self._used.add(found.uid)
                if not bound_here or answer.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                    stale.add(uid)
        with cluster.lock:
            kept = {uid: pod for uid, pod in found.owners.items() if uid not in stale}
            bound = any(uid in cluster.pods and cluster.pods[uid].node == found.node for uid in kept)
            updated = self._with_owners(found, kept)
            if found.ended:
                return updated
            if found.once and (bound or found.uid in self._used):
                return status.ended(updated, Phase.SUCCEEDED, "Succeeded", "an owner has used it", now)
            if now >= found.expires:
                return status.ended(updated, Phase.FAILED, "Expired", "it has expired", now)
            if found.node and found.node not in cluster.nodes:
                return status.ended(updated, Phase.FAILED, "NodeGone", f"its node {found.node} is gone", now)
            return updated

    def _with_owners(self, found: CacheReservation, named: dict[str, Subject]) -> Json:
        info = self._cluster.node_info(found.node)
        allocated = None if isinstance(info, Refusal) else owners.allocated(info.layout, named)
        return status.owned(found.status, named.values(), allocated)

    def _update_status(self, found: CacheReservation, new: Json) -> bool:
        """False if it had changed or gone meanwhile. Either way the cache then has what the API server has."""
        metadata = {"name": found.name, "uid": found.uid, "resourceVersion": str(found.version)}
        body = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": found.spec, "status": new}
        try:
            answer: Json | None = self._api.replace(path_of(API_VERSION, PLURAL, found.name, "", "status"), body)
            written = True
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            answer, written = self._fetch(found), False
        with self._cluster.lock:
            known = self._cluster.reservations.get(found.uid)
            if known and (answer is None or known.version == found.version):  # Or the watch was quicker.
                self._cluster.set_reservation(found.uid, read_reservation(answer) if answer else None)
            elif known and answer:
                self._cluster.set_reservation_if_newer(read_reservation(answer))
        return written

    def _fetch(self, known: CacheReservation) -> Json | None:
        try:
            found = self._api.get(path_of(API_VERSION, PLURAL, known.name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        return found if found["metadata"]["uid"] == known.uid else None

    def _delete(self, found: CacheReservation) -> bool:
        try:
            self._api.delete(path_of(API_VERSION, PLURAL, found.name), {"preconditions": {"uid": found.uid}})
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
        return True
