"""The agent's gRPC server: the runtime proxy's hooks, health, the status, and the pods' usage.

Each of these has threads of its own, so that a slow one cannot hold up another.
"""

import json
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2

from cachelet.runtime import socket_file
from cachelet.runtime.generated import agent_pb2, hooks_pb2
from cachelet.runtime.proxy import MAX_WAITING, ProxyHooks

log = logging.getLogger(__name__)

_HOOKS = hooks_pb2.DESCRIPTOR.services_by_name["RuntimeHookService"]
_AGENT = agent_pb2.DESCRIPTOR.services_by_name["AgentService"]
_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]

# The 16 extra threads serve the hooks that do not wait. A thread is only started when all others are busy.
_HOOK_THREADS = MAX_WAITING + 16
_MAX_REQUEST = 16 << 20  # kubelet's limit for a CRI message
_GRACE_SECONDS = 1.0

MAX_CALLS = 1024
MAX_CONNECTIONS = 256
REQUEST_SECONDS = 10.0  # A client has this long for its handshake, and for sending a call's message.

_Handler = Callable[[Any, grpc.ServicerContext], Message]
_Document = Callable[[], Mapping[str, object]]


class HookServer:
    def __init__(
        self,
        socket_path: Path,
        hooks: ProxyHooks,
        status: _Document,
        healthy: Callable[[], bool],
        usage: _Document | None = None,
    ) -> None:
        self._path = socket_path
        self._hooks = hooks
        self._status = status
        self._healthy = healthy
        self._usage = usage
        self._running = ExitStack()

    def start(self) -> None:
        """The socket answers once this returns. Raises InputError or OperationError if its path cannot be used."""
        with ExitStack() as stack:

            def pool(name: str, threads: int) -> ThreadPoolExecutor:
                executor = ThreadPoolExecutor(threads, thread_name_prefix=f"grpc-{name}")
                stack.callback(executor.shutdown, wait=False, cancel_futures=True)
                return executor

            documents = {"GetStatus": _json("status", self._status, agent_pb2.GetStatusResponse)}
            if self._usage:
                documents["GetUsage"] = _json("usage", self._usage, agent_pb2.GetUsageResponse)
            server = grpc.server(
                pool("hook", _HOOK_THREADS),
                handlers=[
                    _service(_HOOKS, self._hook_handlers()),
                    _service(_AGENT, documents, {"GetStatus": pool("status", 2), "GetUsage": pool("usage", 2)}),
                    _service(_HEALTH, {"Check": self._check_health}, {"Check": pool("health", 2)}),
                ],
                options=[
                    ("grpc.max_receive_message_length", _MAX_REQUEST),
                    ("grpc.max_allowed_incoming_connections", MAX_CONNECTIONS),
                    ("grpc.server_handshake_timeout_ms", int(REQUEST_SECONDS * 1000)),
                ],
                maximum_concurrent_rpcs=MAX_CALLS,
            )
            stack.enter_context(
                socket_file.published(self._path, lambda address: server.add_insecure_port(f"unix:{address}"))
            )
            server.start()
            stack.callback(lambda: server.stop(_GRACE_SECONDS).wait(2 * _GRACE_SECONDS))
            self._running = stack.pop_all()

    def stop(self) -> None:
        """Lets the calls in progress finish, and removes the socket."""
        self._running.close()

    def _hook_handlers(self) -> dict[str, _Handler]:
        hooks = self._hooks
        sandbox, container = _sandbox_reply, _container_reply
        return {
            "PreRunPodSandboxHook": _hook(hooks.pre_run_sandbox, sandbox),
            "PostStopPodSandboxHook": _hook(hooks.post_stop_sandbox, sandbox),
            "PreCreateContainerHook": _hook(hooks.pre_create_container, container),
            "PreStartContainerHook": _hook(hooks.pre_start_container, container),
            "PostStartContainerHook": _hook(hooks.post_start_container, container),
            "PostStopContainerHook": _hook(hooks.ignore, container),
            "PreUpdateContainerResourcesHook": _hook(hooks.ignore, container),
        }

    def _check_health(self, request: Any, context: grpc.ServicerContext) -> Any:
        if request.service not in ("", _HOOKS.full_name, _AGENT.full_name):
            context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")
        return health_pb2.HealthCheckResponse(status="SERVING" if self._healthy() else "NOT_SERVING")


def _hook(hook: Callable[[Any], str | None], reply: Callable[[Any], Message]) -> _Handler:
    def handler(request: Message, context: grpc.ServicerContext) -> Message:
        refusal = hook(request)
        if refusal is not None:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal)
        return reply(request)

    return handler


# In Docker mode the proxy takes a reply's cgroup parent even if it is empty, so both replies repeat the request's.
def _sandbox_reply(request: hooks_pb2.PodSandboxHookRequest) -> Message:
    return hooks_pb2.PodSandboxHookResponse(cgroup_parent=request.cgroup_parent)


def _container_reply(request: hooks_pb2.ContainerResourceHookRequest) -> Message:
    return hooks_pb2.ContainerResourceHookResponse(pod_cgroup_parent=request.pod_cgroup_parent)


def _json(name: str, make: _Document, reply: Callable[..., Message]) -> _Handler:
    def handler(request: Message, context: grpc.ServicerContext) -> Message:
        try:
            return reply(json=json.dumps(make(), separators=(",", ":")))
        except Exception as error:
            log.exception("the %s could not be made", name)
            context.abort(grpc.StatusCode.INTERNAL, f"the {name} could not be made: {type(error).__name__}")

    return handler


def _with_read_timeout(method: _Handler, pool: ThreadPoolExecutor | None) -> _Handler:
    """grpcio waits for a unary call's message on one of our threads, for ever. A stream is the same on the wire."""

    def handler(requests: Iterator[Message], context: grpc.ServicerContext) -> Message:
        timer = threading.Timer(REQUEST_SECONDS, _cancel_stalled, [context])
        timer.start()
        try:
            request = next(requests, None)
        finally:
            timer.cancel()
        if request is None:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the call has no message")
        return method(request, context)

    # This is grpcio's way to give a method its own threads, which its health servicer uses too.
    handler.experimental_thread_pool = pool  # type: ignore[attr-defined]
    return handler


def _cancel_stalled(context: grpc.ServicerContext) -> None:
    log.warning("cancelling a gRPC call whose message did not come within the limit of %g s", REQUEST_SECONDS)
    context.cancel()


def _service(
    service: Any, methods: Mapping[str, _Handler], pools: Mapping[str, ThreadPoolExecutor] = {}
) -> grpc.GenericRpcHandler:
    """`service` is a ServiceDescriptor, whose class depends on protobuf's back end. `pools` are by method."""
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        name: grpc.stream_unary_rpc_method_handler(
            _with_read_timeout(handler, pools.get(name)),
            request_deserializer=GetMessageClass(service.methods_by_name[name].input_type).FromString,
            response_serializer=lambda reply: reply.SerializeToString(),
        )
        for name, handler in methods.items()
    }
    return grpc.method_handlers_generic_handler(service.full_name, handlers)
