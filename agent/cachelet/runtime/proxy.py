"""Turns the hooks of Koordinator's runtime proxy into events about pods. It is thread-safe, and knows no gRPC."""

import logging
import threading
from collections.abc import Callable

from cachelet.pod import Pod, reported_container
from cachelet.runtime.generated.hooks_pb2 import ContainerResourceHookRequest, PodSandboxHookRequest
from cachelet.runtime.reporter import Reporter
from cachelet.service.recent import Recent

log = logging.getLogger(__name__)

# This is enough for all the pods of a full node at once.
MAX_WAITING = 256
_REMEMBERED_STOPS = 1024


class ProxyHooks:
    """Each hook returns why the runtime's call must be refused, or None.

    The proxy does not say which sandbox a stop is for, and calls post hooks even when the runtime's call failed. So
    every hook is passed on, and a stop stands until a new sandbox or container is made.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._lock = threading.Lock()  # It guards only `_stopped`, so no hook waits for another's report.
        self._stopped: Recent[str, None] = Recent(_REMEMBERED_STOPS)
        self._waiting = threading.BoundedSemaphore(MAX_WAITING)

    def pre_run_sandbox(self, request: PodSandboxHookRequest) -> None:
        meta = request.pod_meta
        if not self._reporter.accepts(meta.uid):
            return
        with self._lock:
            self._stopped.pop(meta.uid)
        pod = Pod(
            uid=meta.uid,
            namespace=meta.namespace,
            name=meta.name,
            labels=dict(request.labels),
            annotations=dict(request.annotations),
            cgroup_parent=request.cgroup_parent,
        )
        self._report(self._reporter.pod_running, pod)

    def post_stop_sandbox(self, request: PodSandboxHookRequest) -> None:
        meta = request.pod_meta
        if not self._reporter.accepts(meta.uid):
            return
        with self._lock:
            self._stopped.put(meta.uid, None)
        self._reporter.pod_stopped(meta.uid)

    def pre_create_container(self, request: ContainerResourceHookRequest) -> str | None:
        pod = self._live_pod(request, creating=True)
        return self._wait_for(self._reporter.container_creating, pod) if pod else None

    def pre_start_container(self, request: ContainerResourceHookRequest) -> None:
        # The container has no process yet, so there is nothing to wait for.
        if pod := self._live_pod(request):
            self._report(self._reporter.pod_running, pod)

    def post_start_container(self, request: ContainerResourceHookRequest) -> None:
        if pod := self._live_pod(request):
            self._wait_for(self._reporter.container_starting, pod)

    def ignore(self, request: ContainerResourceHookRequest) -> None:
        """A container's stop or update may come after its pod's end, so it is no sign of life."""

    def _live_pod(self, request: ContainerResourceHookRequest, creating: bool = False) -> Pod | None:
        meta = request.pod_meta
        if not self._reporter.accepts(meta.uid):
            return None
        if creating:  # Under the Fail policy no sandbox is announced, so this is the only sign of a new one.
            with self._lock:
                self._stopped.pop(meta.uid)
        return Pod(
            uid=meta.uid,
            namespace=meta.namespace,
            name=meta.name,
            labels=dict(request.pod_labels),
            annotations=dict(request.pod_annotations),
            cgroup_parent=request.pod_cgroup_parent,
            started=request.container_meta.attempt > 0,
            containers=reported_container(request.container_meta.name, request.container_meta.id),
        )

    def _wait_for(self, event: Callable[[Pod], str | None], pod: Pod) -> str | None:
        """Queueing for a turn would add to the event's own wait, so a hook beyond MAX_WAITING does not wait at all."""
        if not self._waiting.acquire(blocking=False):
            log.warning("%s: %d hooks are waiting already; it is handled in the background", pod.key, MAX_WAITING)
            return self._report(self._reporter.pod_running, pod)
        try:
            return self._report(event, pod)
        finally:
            self._waiting.release()

    def _report(self, event: Callable[[Pod], str | None], pod: Pod) -> str | None:
        refusal = event(pod)
        # An earlier stop is repeated, or the pod would seem to run again whether or not it has threads.
        with self._lock:
            stopped = pod.uid in self._stopped
        if stopped:
            self._reporter.pod_stopped(pod.uid)
        return refusal
