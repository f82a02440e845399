"""Binding. kube-scheduler binds in parallel, so a pod is filtered again and assumed here, under one lock."""

import logging
from collections.abc import Callable
from http import HTTPStatus

from cachelet.errors import OperationError
from cachelet.kube.api import Api, ApiError, path_of
from cachelet.kube.events import Subject
from cachelet.kube.pods import to_pod
from cachelet.kube.write_queue import WriteQueue
from cachelet.scheduler.cluster import AssumedPod, Cluster
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.records import read_pod_record
from cachelet.scheduler.refusal import Unschedulable
from cachelet.scheduler.requeue import get_pod, requeue

log = logging.getLogger(__name__)

_WATCH_TIMEOUT = 10.0


class Binder:
    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        engine: Engine,
        active: Callable[[], bool],
        report_failure: Callable[[Failure], object],
        on_bound: Callable[[], object],
    ) -> None:
        self._api, self._cluster, self._engine, self._active = api, cluster, engine, active
        self._report_failure, self._on_bound = report_failure, on_bound
        self._in_flight: set[str] = set()
        self._unconfirmed = WriteQueue("to pods whose bind is in doubt", self._resolve, per_second=20, burst=50)

    def start(self) -> None:
        self._unconfirmed.start()

    def stop(self) -> None:
        self._unconfirmed.stop()

    def bind(self, subject: Subject, node: str, earlier: Cycle | None) -> None:
        """Returns only if the pod is bound. Raises OperationError otherwise, or if that is not known."""
        cycle = earlier
        try:
            if (manifest := get_pod(self._api, subject)) is None:
                raise OperationError("the pod is gone")
            cycle = Cycle(to_pod(manifest), manifest, subject, self._cluster, state=earlier.state if earlier else {})
            self._assume(cycle, node)
            try:
                self._send(cycle, node)
            finally:
                with self._cluster.lock:
                    self._in_flight.discard(subject.uid)
        except (OperationError, Unschedulable) as error:
            message = f"cannot bind to {node}: {error}"
            log.info("%s/%s: %s", subject.namespace, subject.name, message)
            if cycle:
                self._report_failure(Failure(FailureKind.BIND, cycle, message))
            raise OperationError(message) from error
        log.info("%s: bound to %s", cycle.pod.key, node)
        self._on_bound()
        self._engine.post_bind(cycle, node)

    def _assume(self, cycle: Cycle, node: str) -> None:
        cluster, uid = self._cluster, cycle.subject.uid
        record = read_pod_record(cycle.manifest)
        if record.node:
            raise OperationError(f"the pod is bound to {record.node} already")
        with cluster.lock:
            if uid in cluster.assumed or uid in self._in_flight:
                raise OperationError("the outcome of an earlier bind is not known yet")
            left, refusals = self._engine.filter(cycle, [node])
            if not left:
                raise OperationError(refusals[node].reason)
            claim = cycle.claims.get(node)
            cluster.assume(AssumedPod(cycle.subject, record.pod, node, claim.uid if claim else ""))
            self._in_flight.add(uid)

    def _send(self, cycle: Cycle, node: str) -> None:
        pod, recheck_after = cycle.subject, None
        metadata = {"name": pod.name, "uid": pod.uid, "resourceVersion": cycle.manifest["metadata"]["resourceVersion"]}
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": metadata,
            "target": {"kind": "Node", "name": node},
        }
        try:
            self._engine.pre_bind(cycle, node)
            metadata["annotations"] = cycle.binding_annotations
            if not self._active():
                raise OperationError("this replica is no longer in charge")
            try:
                self._api.create(path_of("v1", "pods", pod.name, pod.namespace, "binding"), binding)
                recheck_after = _WATCH_TIMEOUT
            except ApiError as error:
                recheck_after = 0.1 if error.transient or error.status == HTTPStatus.CONFLICT else None
                raise
        finally:
            if recheck_after is None:
                with self._cluster.lock:
                    self._cluster.forget_assumed(pod.uid)
            else:
                self._unconfirmed.add(pod.uid, recheck_after)

    def _resolve(self, uid: str) -> bool:
        """A pod is assumed until the watch shows it bound or gone, which never happens if its Binding was lost."""
        with self._cluster.lock:
            assumed, in_flight = self._cluster.assumed.get(uid), uid in self._in_flight
        if assumed is None or in_flight:
            if assumed:
                self._unconfirmed.add(uid, 0.1)
            return False
        found = requeue(self._api, assumed.subject)
        finished = found is not None and found.get("status", {}).get("phase") in ("Succeeded", "Failed")
        with self._cluster.lock:
            if found and found["spec"].get("nodeName") == assumed.node and not finished:
                self._unconfirmed.add(uid, _WATCH_TIMEOUT)
            elif self._cluster.assumed.get(uid) is assumed:
                self._cluster.forget_assumed(uid)
        return True
