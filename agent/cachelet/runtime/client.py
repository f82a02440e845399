"""The client of the agent's socket. It asks for the status and the usage, and can make the runtime proxy's calls."""

import json
import os
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from cachelet.errors import OperationError
from cachelet.pod import Pod
from cachelet.runtime import socket_file
from cachelet.runtime.generated import agent_pb2, hooks_pb2

_HOOKS = hooks_pb2.DESCRIPTOR.services_by_name["RuntimeHookService"].full_name
_AGENT = agent_pb2.DESCRIPTOR.services_by_name["AgentService"].full_name

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    # Channels otherwise share connections, and with them the back-off from an agent that has since restarted.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]


class Refused(OperationError):
    """The agent refused a container. The message is its reason."""


class QueryFailed(OperationError):
    """The agent gave no usable answer."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}; {remedy}")
        self.problem, self.remedy = problem, remedy


class AgentClient:
    """Every call raises OperationError if the agent does not answer it within `timeout` seconds."""

    def __init__(self, socket_path: Path, timeout: float = 10.0) -> None:
        socket_file.check_length(socket_path)
        self._path = socket_path
        self._timeout = timeout
        self._channel = grpc.insecure_channel(f"unix:{quote(os.fsencode(socket_path))}", _OPTIONS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._channel.close()

    def status(self) -> dict[str, Any]:
        reply = self._call(_AGENT, "GetStatus", agent_pb2.GetStatusRequest())
        document: dict[str, Any] = json.loads(agent_pb2.GetStatusResponse.FromString(reply).json)
        return document

    def usage(self) -> dict[str, Any]:
        reply = self._call(_AGENT, "GetUsage", agent_pb2.GetUsageRequest())
        document: dict[str, Any] = json.loads(agent_pb2.GetUsageResponse.FromString(reply).json)
        return document

    def run_sandbox(self, pod: Pod) -> None:
        self._call(_HOOKS, "PreRunPodSandboxHook", _sandbox_request(pod))

    def create_container(self, pod: Pod, name: str = "main") -> None:
        """Raises Refused. If `pod.started`, the container is a restart."""
        self._call(_HOOKS, "PreCreateContainerHook", _container_request(pod, name))

    def start_container(self, pod: Pod, name: str = "main", runtime_id: str = "") -> None:
        """The container's processes should be in the pod's cgroup already, in a folder named after `runtime_id`."""
        request = _container_request(pod, name)
        request.container_meta.id = runtime_id
        self._call(_HOOKS, "PreStartContainerHook", request)
        self._call(_HOOKS, "PostStartContainerHook", request)

    def stop_sandbox(self, pod: Pod) -> None:
        self._call(_HOOKS, "PostStopPodSandboxHook", _sandbox_request(pod))

    def _call(self, service: str, method: str, request: Message) -> bytes:
        self._check_socket()
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(f"/{service}/{method}")
        try:
            return call(request.SerializeToString(), timeout=self._timeout)
        except grpc.RpcError as error:
            raise self._explain(error.code(), error.details() or "") from error

    def _check_socket(self) -> None:
        """gRPC gives one error for all of these causes, and then backs off from an agent that may be about to start."""
        try:
            socket_file.check_connect(self._path)
        except FileNotFoundError:
            cause, remedy = "there is no such socket", "start `cachelet run`, or name its socket with --socket"
        except ConnectionRefusedError:
            cause, remedy = "nothing listens there", "start `cachelet run`, or name its socket with --socket"
        except PermissionError:
            cause, remedy = "permission denied", "only the agent's user may open its socket, so try sudo"
        except (BlockingIOError, TimeoutError):
            cause, remedy = "it accepts no connections", "look at its log, and restart it"
        except OSError as error:
            cause, remedy = f"{error.strerror}", "check --socket"
        else:
            return
        raise QueryFailed(f"cannot reach the agent at {self._path}: {cause}", remedy)

    def _explain(self, code: grpc.StatusCode, details: str) -> OperationError:
        if code is grpc.StatusCode.FAILED_PRECONDITION:
            return Refused(details)
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return QueryFailed(
                f"the agent at {self._path} did not answer within {self._timeout:g} s",
                "look at its log, and restart it",
            )
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return QueryFailed(f"the program that listens on {self._path} is not cachelet", "check --socket")
        return QueryFailed(f"the call to the agent at {self._path} failed: {details}", "look at its log")


def _metadata(pod: Pod) -> hooks_pb2.PodSandboxMetadata:
    return hooks_pb2.PodSandboxMetadata(name=pod.name, uid=pod.uid, namespace=pod.namespace)


def _sandbox_request(pod: Pod) -> hooks_pb2.PodSandboxHookRequest:
    return hooks_pb2.PodSandboxHookRequest(
        pod_meta=_metadata(pod), labels=pod.labels, annotations=pod.annotations, cgroup_parent=pod.cgroup_parent
    )


def _container_request(pod: Pod, name: str) -> hooks_pb2.ContainerResourceHookRequest:
    return hooks_pb2.ContainerResourceHookRequest(
        pod_meta=_metadata(pod),
        container_meta=hooks_pb2.ContainerMetadata(name=name, attempt=int(pod.started)),
        pod_labels=pod.labels,
        pod_annotations=pod.annotations,
        pod_cgroup_parent=pod.cgroup_parent,
    )
