"""Lists the runtime's pods over CRI, to find those whose hooks the runtime proxy never called.

The proxy cannot list pods. After we come back it redials with gRPC's back-off, and calls no hook until then.
"""

import logging
import os
import threading
import time
from pathlib import Path
from urllib.parse import quote

import grpc
from google.protobuf.message import DecodeError

from cachelet.pod import Pod, reported_container
from cachelet.runtime.generated import cri_pb2 as cri
from cachelet.runtime.reporter import Reporter

log = logging.getLogger(__name__)

_REDIAL_SECONDS = 150.0  # gRPC waits up to 120 s, and adds up to a fifth to that.
_INTERVAL_WHILE_REDIALING = 1.0
_INTERVAL = 30.0
_TIMEOUT = 10.0
_OPTIONS = [
    ("grpc.max_receive_message_length", 16 << 20),  # kubelet's limit
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class CriLister:
    def __init__(self, socket_path: Path, reporter: Reporter) -> None:
        self._path, self._reporter = socket_path, reporter
        self._channel = grpc.insecure_channel(f"unix:{quote(os.fsencode(socket_path))}", _OPTIONS)
        self._thread = threading.Thread(target=self._run, name="cri", daemon=True)
        self._stopping = threading.Event()
        self._reported_ids: set[str] | None = None  # of the ready sandboxes and the running containers

    def start(self) -> None:
        """Returns at once. The runtime need not be there yet."""
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._channel.close()  # This cancels a call in progress.
        self._thread.join()

    def _run(self) -> None:
        redialed = time.monotonic() + _REDIAL_SECONDS
        failing = False
        while True:
            try:
                self._report()
                failing = False
            except (grpc.RpcError, DecodeError, ValueError) as error:  # A closed channel raises ValueError.
                if not (failing or self._stopping.is_set()):
                    cause = error.details() if isinstance(error, grpc.RpcError) else error
                    log.warning("cri: cannot list the pods at %s: %s; check --cri-socket", self._path, cause)
                failing = True
            if self._stopping.wait(_INTERVAL_WHILE_REDIALING if time.monotonic() < redialed else _INTERVAL):
                return

    def _report(self) -> None:
        containers = cri.ListContainersResponse.FromString(self._call("ListContainers")).containers
        sandboxes = cri.ListPodSandboxResponse.FromString(self._call("ListPodSandbox")).items
        listed = [sandbox for sandbox in sandboxes if self._reporter.accepts(sandbox.metadata.uid)]
        running = [container for container in containers if container.state == cri.CONTAINER_RUNNING]
        ready = [sandbox for sandbox in listed if sandbox.state == cri.SANDBOX_READY]
        ids = {container.id for container in running} | {sandbox.id for sandbox in ready}
        if ids == self._reported_ids:
            return
        self._reported_ids = ids
        pods = {sandbox.metadata.uid: _pod(sandbox, running) for sandbox in ready}
        idle = {s.metadata.uid: _pod(s, running) for s in listed if s.metadata.uid not in pods}
        self._reporter.synchronize(list(pods.values()), list(idle.values()))

    def _call(self, method: str) -> bytes:
        """Both requests are empty, which asks for everything."""
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._channel.unary_unary(f"/runtime.v1.RuntimeService/{method}")
        return call(b"", timeout=_TIMEOUT)


def _pod(sandbox: cri.PodSandbox, running: list[cri.Container]) -> Pod:
    meta = sandbox.metadata
    own = [container for container in running if container.pod_sandbox_id == sandbox.id]
    return Pod(
        uid=meta.uid,
        namespace=meta.namespace,
        name=meta.name,
        labels=dict(sandbox.labels),
        annotations=dict(sandbox.annotations),
        started=bool(own),
        containers=tuple(
            each for container in own for each in reported_container(container.metadata.name, container.id)
        ),
    )
