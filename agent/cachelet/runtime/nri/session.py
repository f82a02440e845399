"""Answers the runtime's calls on one connection, from registration on. It takes and returns bytes, and does no I/O."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from google.protobuf.message import DecodeError

from cachelet.pod import FIRST_SEEN, Container, Pod, reported_container
from cachelet.policy import limits
from cachelet.runtime.generated import nri_pb2 as nri
from cachelet.runtime.nri import mux, ttrpc
from cachelet.runtime.nri.mux import Connection, ProtocolError
from cachelet.runtime.nri.ttrpc import Code, Request, Response
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.sandboxes import SandboxIds

log = logging.getLogger(__name__)

PLUGIN_NAME = "cachelet"
PLUGIN_INDEX = "50"

# These limit a Synchronize as a whole. It lists stopped sandboxes too, and a chunk may hold only a few.
MAX_SANDBOXES = 16384
MAX_CHUNKS = 16384

_PLUGIN = nri.DESCRIPTOR.services_by_name["Plugin"]
_PLUGIN_SERVICE = _PLUGIN.full_name
_RUNTIME_SERVICE = nri.DESCRIPTOR.services_by_name["Runtime"].full_name
_METHODS = frozenset(method.name for method in _PLUGIN.methods)

# Each event costs every pod a round trip. Remove is here for a sandbox that fails to start, which gets no Stop.
_SUBSCRIBED = {
    "RunPodSandbox": nri.RUN_POD_SANDBOX,
    "StopPodSandbox": nri.STOP_POD_SANDBOX,
    "RemovePodSandbox": nri.REMOVE_POD_SANDBOX,
    "CreateContainer": nri.CREATE_CONTAINER,
    "StartContainer": nri.START_CONTAINER,
}
_EVENT_MASK = sum(1 << (event - 1) for event in _SUBSCRIBED.values())


class Sandbox(NamedTuple):
    uid: str
    id: str
    pid: int  # of the pause process, or 0


class _ListedSandbox(NamedTuple):
    uid: str
    id: str
    pid: int
    pod: Pod  # without the annotations and labels that nothing reads

    def size(self) -> int:
        pod = self.pod
        texts = (self.uid, self.id, pod.key, pod.cgroup_parent, pod.network_namespace)
        return (
            sum(map(len, texts)) + limits.total_size(pod.annotations) + limits.total_size(pod.all_labels or pod.labels)
        )


@dataclass(slots=True)
class _PodList:
    """The chunks of a Synchronize so far. A sandbox and its containers may come in different ones."""

    sandboxes: list[_ListedSandbox] = field(default_factory=list)
    with_running_containers: set[str] = field(default_factory=set)
    containers: dict[str, list[Container]] = field(default_factory=dict)  # those that have not stopped, by sandbox
    chunks: int = 0
    size: int = 0

    def count(self, chunk: nri.SynchronizeRequest, size: int) -> None:
        """Raises ProtocolError if the chunk would take the list over a limit. `size` is of what is kept of it."""
        self.chunks += 1
        self.size += size
        if self.size > ttrpc.MAX_MESSAGE:
            raise ProtocolError(f"a list of pods over the limit of {ttrpc.MAX_MESSAGE >> 20} MiB")
        if self.chunks > MAX_CHUNKS:
            raise ProtocolError(f"a list of pods over the limit of {MAX_CHUNKS} chunks")
        if len(self.sandboxes) + len(chunk.pods) > MAX_SANDBOXES:
            raise ProtocolError(f"a list of pods over the limit of {MAX_SANDBOXES} sandboxes")


class Session:
    def __init__(
        self,
        reporter: Reporter,
        sandboxes: SandboxIds,
        on_synchronized: Callable[[str, list[Sandbox]], None],
        reads: tuple[str, ...] = ("",),
    ) -> None:
        """`on_synchronized` gets the runtime's name and version and its live sandboxes, once they are reported."""
        self._reporter, self._reads = reporter, reads
        self._sandboxes = sandboxes
        self._on_synchronized = on_synchronized
        self._frames = mux.Decoder()
        self._streams = {connection: ttrpc.Decoder() for connection in Connection}
        self._runtime = ""
        self._pod_list = _PodList()

    def registration(self) -> bytes:
        payload = nri.RegisterPluginRequest(plugin_name=PLUGIN_NAME, plugin_idx=PLUGIN_INDEX).SerializeToString()
        return mux.encode(Connection.RUNTIME, ttrpc.encode(Request(1, _RUNTIME_SERVICE, "RegisterPlugin", payload)))

    def feed(self, data: bytes) -> bytes:
        """Handles the calls that `data` completes, and returns the replies. A ProtocolError ends the session."""
        replies = bytearray()
        for connection, frame in self._frames.feed(data):
            for message in self._streams[connection].feed(frame):
                if isinstance(message, Request) != (connection is Connection.PLUGIN):
                    raise ProtocolError(f"a message that goes the wrong way on connection {connection}")
                if isinstance(message, Request):
                    replies += self._answer(message)
                elif message.code != Code.OK:
                    raise ProtocolError(f"a refusal to register the plugin: {message.message[:500]}")
        return bytes(replies)

    def sandbox_ended(self, uid: str, sandbox: str) -> None:
        if self._sandboxes.stop(uid, sandbox):
            self._reporter.pod_stopped(uid)

    def _answer(self, request: Request) -> bytes:
        stream, service, method, payload = request
        if service != _PLUGIN_SERVICE or method not in _METHODS:
            problem = f"unknown method {service[:100]}/{method[:100]}"
            return _framed(Response(stream, code=Code.UNIMPLEMENTED, message=problem))
        try:
            if method == "Configure":
                return _framed(Response(stream, self._configure(nri.ConfigureRequest.FromString(payload))))
            if method == "Synchronize":
                return _framed(Response(stream, self._synchronize(payload)))
        except DecodeError as error:
            raise ProtocolError(f"an unreadable {method}: {error}") from error
        try:
            refusal = self._event(method, payload)
        except DecodeError as error:
            # The framing is intact, and an error in reply would fail the pod.
            log.warning("nri: ignoring an unreadable %s: %s", method, error)
            refusal = None
        if refusal is None:
            return _framed(Response(stream))
        return _framed(Response(stream, code=Code.FAILED_PRECONDITION, message=refusal))

    def _configure(self, request: nri.ConfigureRequest) -> bytes:
        self._runtime = f"{request.runtime_name} {request.runtime_version}".strip()[:200]
        return nri.ConfigureResponse(events=_EVENT_MASK).SerializeToString()

    def _synchronize(self, payload: bytes) -> bytes:
        chunk = nri.SynchronizeRequest.FromString(payload)
        kept = [
            _ListedSandbox(
                s.uid, s.id, s.pid, limits.reduced(limits.with_all_labels(_pod(s)), self._reads, (FIRST_SEEN,))
            )
            for s in chunk.pods
        ]
        # Tenants choose the size of all that is dropped, so counting that would let them break the link.
        size = sum(each.size() for each in kept) + sum(len(each.pod_sandbox_id) for each in chunk.containers)
        self._pod_list.count(chunk, size)
        self._pod_list.sandboxes += kept
        self._pod_list.with_running_containers.update(
            container.pod_sandbox_id
            for container in chunk.containers
            if container.state in (nri.CONTAINER_RUNNING, nri.CONTAINER_PAUSED)
        )
        for container in chunk.containers:
            if container.state != nri.CONTAINER_STOPPED:
                self._pod_list.containers.setdefault(container.pod_sandbox_id, []).extend(_container(container))
        if not chunk.more:
            pod_list, self._pod_list = self._pod_list, _PodList()
            self._on_synchronized(self._runtime, self._report(pod_list))
        return nri.SynchronizeResponse(more=chunk.more).SerializeToString()

    def _report(self, pod_list: _PodList) -> list[Sandbox]:
        running = pod_list.with_running_containers
        listed = [sandbox for sandbox in pod_list.sandboxes if self._reporter.accepts(sandbox.uid)]
        # A stopped sandbox is listed with pid 0. So is a live one by CRI-O, which has no pause process.
        live = [sandbox for sandbox in listed if sandbox.pid or sandbox.id in running]
        self._sandboxes.reset((sandbox.uid, sandbox.id) for sandbox in live)
        # Of a pod's several sandboxes, one that has running containers is put last, so that it is the one reported.
        live.sort(key=lambda sandbox: sandbox.id in running)
        pods = {
            s.uid: replace(s.pod, started=s.id in running, containers=tuple(pod_list.containers.get(s.id, ())))
            for s in live
        }
        idle = {sandbox.uid: sandbox.pod for sandbox in listed if sandbox.uid not in pods}
        self._reporter.synchronize(list(pods.values()), list(idle.values()))
        return [Sandbox(sandbox.uid, sandbox.id, sandbox.pid) for sandbox in live]

    def _event(self, method: str, payload: bytes) -> str | None:
        """Returns why a container is refused, or None."""
        message: nri.StateChangeEvent | nri.ContainerEvent
        if method == "StateChange":
            message = nri.StateChangeEvent.FromString(payload)
            event = message.event
        elif method in _SUBSCRIBED:
            # A PodEvent is a ContainerEvent without the container.
            message, event = nri.ContainerEvent.FromString(payload), _SUBSCRIBED[method]
        else:
            return None

        sandbox = message.pod
        uid = sandbox.uid
        if not self._reporter.accepts(uid):
            return None
        if event == nri.START_CONTAINER:
            if self._sandboxes.use(uid, sandbox.id):
                self._reporter.container_starting(_pod(sandbox, _container(message.container)), message.container.pid)
        elif event == nri.CREATE_CONTAINER:
            if self._sandboxes.use(uid, sandbox.id):
                return self._reporter.container_creating(_pod(sandbox, _container(message.container)))
        elif event == nri.RUN_POD_SANDBOX:
            self._sandboxes.run(uid, sandbox.id)
            self._reporter.pod_running(_pod(sandbox), sandbox.pid)
        elif event in (nri.STOP_POD_SANDBOX, nri.REMOVE_POD_SANDBOX):
            self.sandbox_ended(uid, sandbox.id)
        return None


def _framed(response: Response) -> bytes:
    return mux.encode(Connection.PLUGIN, ttrpc.encode(response))


def _container(container: nri.Container) -> tuple[Container, ...]:
    return reported_container(container.name, container.id)


def _pod(sandbox: nri.PodSandbox, containers: tuple[Container, ...] = ()) -> Pod:
    linux = sandbox.linux
    # The maps are copied, since a view of one would keep the whole message alive.
    return Pod(
        uid=sandbox.uid,
        namespace=sandbox.namespace,
        name=sandbox.name,
        labels=dict(sandbox.labels),
        annotations=dict(sandbox.annotations),
        cgroup_parent=linux.cgroup_parent,
        network_namespace=next((entry.path for entry in linux.namespaces if entry.type == "network"), ""),
        containers=containers,
    )
