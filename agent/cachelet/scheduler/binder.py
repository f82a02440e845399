"""Binding. kube-scheduler binds in parallel, so the last word on a node's room is spoken here, under one lock."""

import logging
from collections.abc import Callable
from http import HTTPStatus

from cachelet.errors import OperationError
from cachelet.kube.api import Api, ApiError, path_of
from cachelet.kube.events import Subject
from cachelet.kube.pods import to_pod
from cachelet.kube.write_queue import WriteQueue
from cachelet.scheduler.cluster import Cluster, Hold
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind, Unschedulable
from cachelet.scheduler.records import read_pod_record
from cachelet.scheduler.touch import fetch, touch

log = logging.getLogger(__name__)

_WATCH_PATIENCE = 10.0


class Binder:
    def __init__(self, api: Api, cluster: Cluster, engine: Engine, active: Callable[[], bool]) -> None:
        self._api, self._cluster, self._engine, self._active = api, cluster, engine, active
        self._under_way: set[str] = set()
        self.queue: WriteQueue[str] = WriteQueue(
            "to pods whose bind is in doubt", self._settle, per_second=20, burst=50
        )
        self.on_bound: Callable[[], object] = lambda: None

    def bind(self, subject: Subject, node: str, earlier: Cycle | None) -> None:
        """Returns only if the pod is bound. Raises OperationError otherwise, or if that is not known."""
        cycle = earlier
        try:
            if (manifest := fetch(self._api, subject)) is None:
                raise OperationError("the pod is gone")
            cycle = Cycle(to_pod(manifest), manifest, subject, self._cluster, state=earlier.state if earlier else {})
            self._hold(cycle, node)
            try:
                self._send(cycle, node)
            finally:
                with self._cluster.lock:
                    self._under_way.discard(subject.uid)
        except (OperationError, Unschedulable) as error:
            message = f"cannot bind to {node}: {error}"
            log.info("%s/%s: %s", subject.namespace, subject.name, message)
            if cycle:
                self._engine.on_failure(Failure(FailureKind.BIND, cycle, message))
            raise OperationError(message) from error
        log.info("%s: bound to %s", cycle.pod.key, node)
        self.on_bound()
        self._engine.post_bind(cycle, node)

    def _hold(self, cycle: Cycle, node: str) -> None:
        cluster, uid = self._cluster, cycle.subject.uid
        record = read_pod_record(cycle.manifest)
        if record.node:
            raise OperationError(f"the pod is bound to {record.node} already")
        with cluster.lock:
            if uid in cluster.holds or uid in self._under_way:
                raise OperationError("the outcome of an earlier bind is not known yet")
            left, refusals = self._engine.filter(cycle, [node])
            if not left:
                raise OperationError(refusals[node].reason)
            claim = cycle.claims.get(node)
            cluster.hold(Hold(cycle.subject, record.pod, node, claim.uid if claim else ""))
            self._under_way.add(uid)

    def _send(self, cycle: Cycle, node: str) -> None:
        pod, settle_in = cycle.subject, None
        metadata = {"name": pod.name, "uid": pod.uid, "resourceVersion": cycle.manifest["metadata"]["resourceVersion"]}
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": metadata,
            "target": {"kind": "Node", "name": node},
        }
        try:
            self._engine.pre_bind(cycle, node)
            if not self._active():
                raise OperationError("this replica is no longer in charge")
            try:
                self._api.create(path_of("v1", "pods", pod.name, pod.namespace, "binding"), binding)
                settle_in = _WATCH_PATIENCE
            except ApiError as error:
                settle_in = 0.1 if error.transient or error.status == HTTPStatus.CONFLICT else None
                raise
        finally:
            if settle_in is None:
                with self._cluster.lock:
                    self._cluster.release(pod.uid)
            else:
                self.queue.add(pod.uid, settle_in)

    def _settle(self, uid: str) -> bool:
        """The watch ends a hold when it shows the pod bound or gone. It shows nothing of a Binding that was lost."""
        with self._cluster.lock:
            hold, under_way = self._cluster.holds.get(uid), uid in self._under_way
        if hold is None or under_way:
            if hold:
                self.queue.add(uid, 0.1)
            return False
        found = touch(self._api, hold.subject)
        finished = found is not None and found.get("status", {}).get("phase") in ("Succeeded", "Failed")
        with self._cluster.lock:
            if found and found["spec"].get("nodeName") == hold.node and not finished:
                self.queue.add(uid, _WATCH_PATIENCE)
            elif self._cluster.holds.get(uid) is hold:
                self._cluster.release(uid)
        return True
