"""The daemon's gRPC server: the runtime proxy's hooks, health, the status, and the pods' usage.

Each of these has threads of its own, so that a slow one cannot hold up another.
"""

import json
import logging
from collections.abc import Callable, Mapping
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

            documents = {
                "GetStatus": _in_pool(pool("status", 2), _json("status", self._status, agent_pb2.GetStatusResponse))
            }
            if self._usage:
                documents["GetUsage"] = _in_pool(
                    pool("usage", 2), _json("usage", self._usage, agent_pb2.GetUsageResponse)
                )
            server = grpc.server(
                pool("hook", _HOOK_THREADS),
                handlers=[
                    _service(_HOOKS, self._hook_handlers()),
                    _service(_AGENT, documents),
                    _service(_HEALTH, {"Check": _in_pool(pool("health", 2), self._check_health)}),
                ],
                options=[("grpc.max_receive_message_length", _MAX_REQUEST)],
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
        sandbox, container = hooks_pb2.PodSandboxHookResponse, hooks_pb2.ContainerResourceHookResponse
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


def _hook(hook: Callable[[Any], str | None], reply: type[Message]) -> _Handler:
    def handler(request: Message, context: grpc.ServicerContext) -> Message:
        refusal = hook(request)
        if refusal is not None:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal)
        return reply()

    return handler


def _json(name: str, make: _Document, reply: Callable[..., Message]) -> _Handler:
    def handler(request: Message, context: grpc.ServicerContext) -> Message:
        try:
            return reply(json=json.dumps(make(), separators=(",", ":")))
        except Exception as error:
            log.exception("the %s could not be made", name)
            context.abort(grpc.StatusCode.INTERNAL, f"the {name} could not be made: {type(error).__name__}")

    return handler


def _in_pool(pool: ThreadPoolExecutor, method: _Handler) -> _Handler:
    def handler(request: Message, context: grpc.ServicerContext) -> Message:
        return method(request, context)

    # This is grpcio's way to give a method its own threads, which its health servicer uses too.
    handler.experimental_thread_pool = pool  # type: ignore[attr-defined]
    return handler


def _service(service: Any, methods: Mapping[str, _Handler]) -> grpc.GenericRpcHandler:
    """`service` is a ServiceDescriptor, whose class depends on protobuf's back end."""
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        name: grpc.unary_unary_rpc_method_handler(
            handler,
            request_deserializer=GetMessageClass(service.methods_by_name[name].input_type).FromString,
            response_serializer=lambda reply: reply.SerializeToString(),
        )
        for name, handler in methods.items()
    }
    return grpc.method_handlers_generic_handler(service.full_name, handlers)
