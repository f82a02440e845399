"""The one writer of reservations. It works each status out anew from the pods, so nothing can drift.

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
from cachelet.kube.reservations import KIND, PLURAL, CacheReservation, Phase, by_age, read_reservation
from cachelet.kube.write_queue import WriteQueue
from cachelet.policy.config import API_VERSION
from cachelet.scheduler import Context, Cycle, Failure, Unschedulable
from cachelet.scheduler.records import PodRecord
from cachelet.scheduler.reservations import owners, status
from cachelet.scheduler.reservations.placement import find_place
from cachelet.scheduler.touch import touch

log = logging.getLogger(__name__)

_KEPT_FOR = 24 * 3600  # after it has ended
_RETRY_PAUSE = 0.25
_REFUSAL_PAUSE = 2.0
_RETRY_ANYWAY = 60.0
_LONGEST_WAIT = 3600.0


class Controller:
    def __init__(self, context: Context) -> None:
        self._context, self._cluster, self._api = context, context.cluster, context.api
        self._writing = threading.Lock()  # taken before the cluster's
        self._unwritten: dict[str, tuple[CacheReservation, Cycle]] = {}  # placements that are counted already
        self._used: set[str] = set()  # an owner was bound, however soon it was gone again
        self._pending: set[str] = set()
        self._refused_until = 0.0
        self._reported: dict[str, str] = {}  # why each fits nowhere, as last dispatched
        self._conditions: dict[str, str] = {}  # the same, as the error handler gave it back
        self.queue: WriteQueue[str] = WriteQueue(PLURAL, self._reconcile, per_second=50, burst=100)
        self._cluster.reservation_listeners.append(self._reservation_changed)
        self._cluster.node_listeners.append(self._node_changed)
        self._cluster.pod_listeners.append(self._pod_changed)

    def start(self) -> None:
        self.queue.start()

    def stop(self) -> None:
        self.queue.stop()

    def _reservation_changed(self, uid: str) -> None:
        found = self._cluster.reservations.get(uid)
        (self._pending.add if found and not found.node and not found.ended else self._pending.discard)(uid)
        self.queue.add(uid)

    def _node_changed(self, node: str) -> None:
        for reservation in self._cluster.reserved_on(node):
            self.queue.add(reservation.uid)
        if self._context.active():
            for reservation in sorted(map(self._cluster.reservations.__getitem__, self._pending), key=by_age):
                self.queue.add(reservation.uid, _RETRY_PAUSE)

    def _pod_changed(self, before: PodRecord | None, after: PodRecord | None) -> None:
        if after and after.node:
            self._used |= {found.uid for found in self._cluster.reserved_on(after.node) if after.uid in found.owners}

    def note_failure(self, uid: str, message: str) -> None:
        self._conditions[uid] = message
        self.queue.add(uid)

    def note_use(self, uid: str) -> None:
        with self._cluster.lock:
            self._used.add(uid)
        self.queue.add(uid)

    def name_owner(self, uid: str, pod: Subject) -> None:
        """The agent admits a pod only once the status names it, so this comes before the Binding."""
        with self._writing:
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
                    if self._put(found, named):
                        return
                except ApiError as error:
                    raise Unschedulable(f"cannot write to its reservation: {error}") from error
            raise Unschedulable("its reservation keeps changing")

    def _reconcile(self, uid: str) -> bool:
        if not self._context.active() or time.monotonic() < self._refused_until:
            self.queue.add(uid, _RETRY_PAUSE)
            return False
        with self._writing:
            if self._write_placement(uid):
                return True
            if (found := self._cluster.reservations.get(uid)) is None:
                self._forget(uid)
                return False
            now = time.time()
            deadline = status.ended_at(found) + _KEPT_FOR if found.ended else found.expires
            if found.ended and now >= deadline and not found.deleting:
                return self._delete(found)
            self.queue.add(uid, min(deadline - now, _LONGEST_WAIT) if deadline > now else _LONGEST_WAIT)
            if not found.node and not found.ended and now < deadline and not found.deleting:
                return self._place(found, now)
            following = self._following(found, now)
            if following != found.status and self._put(found, following) and following["phase"] != found.phase:
                last = following["conditions"][-1]
                log.info("the reservation %s: %s", found.name, last["message"])
                self._context.events.emit(found.subject, last["reason"], last["message"], last["reason"] == "NodeGone")
            return following != found.status

    def _forget(self, uid: str) -> None:
        with self._cluster.lock:
            self._used.discard(uid)
        self._reported.pop(uid, None)
        self._conditions.pop(uid, None)

    def _place(self, found: CacheReservation, now: float) -> bool:
        with self._cluster.lock:
            if self._cluster.reservations.get(found.uid) is not found:
                return False
            place = find_place(self._context.engine, self._cluster, found)
            if not isinstance(place, Failure):
                placed = replace(found, status=status.available(found.status, place.node, place.allocatable, now))
                self._unwritten[found.uid] = (placed, place.cycle)
                self._cluster.set_reservation(found.uid, placed)
        if not isinstance(place, Failure):
            return self._write_placement(found.uid)
        self.queue.add(found.uid, _RETRY_ANYWAY)
        if self._reported.get(found.uid) != place.message:
            self._reported[found.uid] = place.message
            self._context.engine.on_failure(place)
        message = self._conditions.get(found.uid)
        pending = status.unschedulable(found.status, message, now) if message else {**found.status, "phase": "Pending"}
        return pending != found.status and self._put(found, pending)

    def _write_placement(self, uid: str) -> bool:
        """While the outcome is unknown the place stays counted, and the same write is tried again."""
        if uid not in self._unwritten:
            return False
        placed, cycle = self._unwritten[uid]
        assert cycle.reservation
        try:
            self._put(placed, placed.status)
        except ApiError as error:
            if not error.transient:
                del self._unwritten[uid]
                self._refused_until = time.monotonic() + _REFUSAL_PAUSE  # the roll-back is a change, and would wake us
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

    def _following(self, found: CacheReservation, now: float) -> Json:
        """The next status of one that is placed, or has expired."""
        cluster, strays = self._cluster, set()
        for uid, pod in found.owners.items():
            with cluster.lock:
                accounted_for = uid in cluster.holds or (uid in cluster.pods and cluster.pods[uid].node == found.node)
            if not accounted_for:
                answer = touch(self._api, pod) or {}
                bound_here = answer.get("spec", {}).get("nodeName") == found.node
                if bound_here:
                    with cluster.lock:
                        self._used.add(found.uid)
                if not bound_here or answer.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                    strays.add(uid)
        with cluster.lock:
            kept = {uid: pod for uid, pod in found.owners.items() if uid not in strays}
            bound = any(uid in cluster.pods and cluster.pods[uid].node == found.node for uid in kept)
            following = self._with_owners(found, kept)
            if found.ended:
                return following
            if found.once and (bound or found.uid in self._used):
                return status.ended(following, Phase.SUCCEEDED, "Succeeded", "an owner has used it", now)
            if now >= found.expires:
                return status.ended(following, Phase.FAILED, "Expired", "it has expired", now)
            if found.node and found.node not in cluster.nodes:
                return status.ended(following, Phase.FAILED, "NodeGone", f"its node {found.node} is gone", now)
            return following

    def _with_owners(self, found: CacheReservation, named: dict[str, Subject]) -> Json:
        room = self._cluster.room(found.node)
        return status.owned(found.status, named.values(), owners.allocated(room.layout, named) if room else None)

    def _put(self, found: CacheReservation, new: Json) -> bool:
        """False if it had changed or gone meanwhile. Either way the cluster then has the API's word."""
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
            if known and (answer is None or known.version == found.version):  # else the watch has been quicker
                self._cluster.set_reservation(found.uid, read_reservation(answer) if answer else None)
            elif known and answer:
                self._cluster.offer_reservation(read_reservation(answer))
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
