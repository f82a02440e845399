"""The runtime's end of NRI, on a real socket. Its framing is its own, so that it can catch the plugin's mistakes.

with FakeNri(path) as runtime:
    runtime.run_sandbox(old)        # no plugin yet: it will be in the Synchronize
    ...                             # start the agent
    runtime.accept()                # registration, Configure and Synchronize
    runtime.run_sandbox(pod)
    runtime.create_container(pod)   # raises NriError if refused
    runtime.start_container(pod, pid)
    runtime.drop()                  # the plugin reconnects; accept() again
"""

import itertools
import socket
import struct
from pathlib import Path

from cachelet.pod import Pod
from cachelet.runtime.generated import nri_pb2 as nri
from cachelet.runtime.generated import ttrpc_pb2

PLUGIN_SERVICE = "nri.pkg.api.v1alpha1.Plugin"
TIMEOUT = 20
# A sandbox listed with pid 0 has stopped. This one is above every pid_max, so no process has it.
ABSENT_PID = 2**22 + 1


class NriError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class FakeNri:
    """Keeps its sandboxes while no plugin is connected, as a runtime does. Use it from one thread."""

    def __init__(self, socket_path: Path, own_calls: bool = False) -> None:
        """With `own_calls` every event has a method of its own, as from containerd 2.3."""
        self.socket_path = socket_path
        self.plugin_name = ""
        self.event_mask = 0
        self.is_cri_o = False  # CRI-O has no pause process, and before 1.36 names no container's pid either.
        self._own_calls = own_calls
        self._sandboxes: dict[str, nri.PodSandbox] = {}
        self._containers: list[nri.Container] = []
        self._newest: dict[str, str] = {}
        self._ids = itertools.count()
        self._link: socket.socket | None = None
        socket_path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(socket_path))
        self._listener.listen()

    def __enter__(self) -> "FakeNri":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._listener.close()
        self.drop()
        self.socket_path.unlink(missing_ok=True)

    # The link

    def accept(self, chunks: int = 1, synchronize: bool = True) -> None:
        """Wait for the plugin, register and configure it, and list the pods."""
        assert self._link is None, "drop() the link first"
        self._listener.settimeout(TIMEOUT)
        self._link, _ = self._listener.accept()
        self._link.settimeout(TIMEOUT)
        self._streams = itertools.count(1, 2)
        stream, body = self._receive(connection=2, kind=1)
        request = ttrpc_pb2.Request.FromString(body)
        assert (request.service, request.method) == ("nri.pkg.api.v1alpha1.Runtime", "RegisterPlugin")
        self.plugin_name = nri.RegisterPluginRequest.FromString(request.payload).plugin_name
        self._send(connection=2, kind=2, stream=stream, body=b"")
        configure = nri.ConfigureRequest(runtime_name="cri-o" if self.is_cri_o else "fake", runtime_version="1.0")
        self.event_mask = nri.ConfigureResponse.FromString(self.call("Configure", configure.SerializeToString())).events
        if synchronize:
            self.synchronize(chunks)

    def synchronize(self, chunks: int = 1, stop_after: int | None = None) -> None:
        """List the pods in `chunks` messages, of which only the first `stop_after` are sent."""
        pods, containers = list(self._sandboxes.values()), self._containers[::-1]
        for index in range(chunks)[:stop_after]:
            more = index < chunks - 1
            chunk = nri.SynchronizeRequest(pods=pods[index::chunks], containers=containers[index::chunks], more=more)
            assert nri.SynchronizeResponse.FromString(self.call("Synchronize", chunk.SerializeToString())).more == more

    def drop(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def another_connection_waits(self, seconds: float = 0.2) -> bool:
        self._listener.settimeout(seconds)
        try:
            self._listener.accept()[0].close()
        except TimeoutError:
            return False
        return True

    def send_bytes(self, data: bytes) -> None:
        self._link.sendall(data)

    def wait_for_hang_up(self) -> None:
        assert self._link.recv(1) == b""
        self.drop()

    def call(self, method: str, payload: bytes = b"", service: str = PLUGIN_SERVICE) -> bytes:
        stream = next(self._streams)
        body = ttrpc_pb2.Request(service=service, method=method, payload=payload).SerializeToString()
        self._send(connection=1, kind=1, stream=stream, body=body)
        answered, body = self._receive(connection=1, kind=2)
        assert answered == stream
        response = ttrpc_pb2.Response.FromString(body)
        if response.status.code:
            raise NriError(response.status.code, response.status.message)
        return response.payload

    # Pods. Without a `sandbox`, an event is about the pod's newest.

    def run_sandbox(self, pod: Pod, pid: int = ABSENT_PID) -> str:
        """Returns the sandbox's id."""
        sandbox = self._newest[pod.uid] = f"{next(self._ids):064x}"
        namespaces = [nri.LinuxNamespace(type="ipc")]
        if pod.network_namespace:
            namespaces.append(nri.LinuxNamespace(type="network", path=pod.network_namespace))
        self._sandboxes[sandbox] = nri.PodSandbox(
            id=sandbox,
            name=pod.name,
            uid=pod.uid,
            namespace=pod.namespace,
            labels=pod.labels,
            annotations=pod.annotations,
            linux=nri.LinuxPodSandbox(cgroup_parent=pod.cgroup_parent, namespaces=namespaces),
            pid=0 if self.is_cri_o else pid,
        )
        self._event("RunPodSandbox", nri.RUN_POD_SANDBOX, sandbox)
        return sandbox

    def create_container(self, pod: Pod, sandbox: str = "") -> None:
        sandbox = sandbox or self._newest[pod.uid]
        self._event("CreateContainer", nri.CREATE_CONTAINER, sandbox, nri.Container(pod_sandbox_id=sandbox))

    def start_container(self, pod: Pod, pid: int = 0, sandbox: str = "") -> None:
        sandbox = sandbox or self._newest[pod.uid]
        container = nri.Container(pod_sandbox_id=sandbox, state=nri.CONTAINER_CREATED, pid=pid)
        if self.is_cri_o:
            container.pid = 0
        self._event("StartContainer", nri.START_CONTAINER, sandbox, container)
        container.state = nri.CONTAINER_RUNNING
        self._containers.append(container)

    def stop_sandbox(self, pod: Pod, sandbox: str = "") -> None:
        sandbox = sandbox or self._newest[pod.uid]
        self._end(sandbox)
        self._event("StopPodSandbox", nri.STOP_POD_SANDBOX, sandbox)

    def remove_sandbox(self, pod: Pod, sandbox: str = "") -> None:
        sandbox = sandbox or self._newest[pod.uid]
        self._end(sandbox)
        self._event("RemovePodSandbox", nri.REMOVE_POD_SANDBOX, sandbox)
        del self._sandboxes[sandbox]

    def _end(self, sandbox: str) -> None:
        self._sandboxes[sandbox].pid = 0
        self._containers = [container for container in self._containers if container.pod_sandbox_id != sandbox]

    def _event(self, method: str, event: int, sandbox: str, container: nri.Container | None = None) -> None:
        if self._link is None or not self.event_mask & 1 << (event - 1):
            return
        pod = self._sandboxes[sandbox]
        if self._own_calls or event == nri.CREATE_CONTAINER:
            self.call(method, nri.ContainerEvent(pod=pod, container=container).SerializeToString())
        else:
            self.call(
                "StateChange", nri.StateChangeEvent(event=event, pod=pod, container=container).SerializeToString()
            )

    # Framing

    def _send(self, connection: int, kind: int, stream: int, body: bytes) -> None:
        message = struct.pack(">IIBB", len(body), stream, kind, 0) + body
        frames = [frame for frame in (message[:4096], message[4096:]) if frame]
        self.send_bytes(b"".join(struct.pack(">II", connection, len(frame)) + frame for frame in frames))

    def _receive(self, connection: int, kind: int) -> tuple[int, bytes]:
        message = self._frame(connection)
        assert len(message) <= 4096, "containerd drops a plugin whose first frame is longer"
        length, stream, found, flags = struct.unpack_from(">IIBB", message)
        assert (found, flags) == (kind, 0)
        while len(message) < 10 + length:
            message += self._frame(connection)
        return stream, message[10:]

    def _frame(self, connection: int) -> bytes:
        found, length = struct.unpack(">II", self._read(8))
        assert found == connection
        return self._read(length)

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self._link.recv(count - len(data))):
                raise ConnectionError("the plugin closed the connection")
            data += more
        return data
