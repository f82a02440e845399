"""A CRI client, made from the upstream schema when first used, so it always suits the installed protobuf."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.support.paths import LAB

_SCHEMA = LAB / "schemas/usr/share/gocode/src/k8s.io/cri-api/pkg/apis/runtime/v1"


@functools.cache
def _methods() -> dict[str, Any]:
    from grpc_tools import protoc

    with tempfile.TemporaryDirectory() as folder:
        if protoc.main(["protoc", f"-I{_SCHEMA}", f"--descriptor_set_out={folder}/cri", "api.proto"]) != 0:
            raise RuntimeError(f"cannot compile {_SCHEMA}/api.proto")
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "cri").read_bytes()).file
    services = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).services_by_name
    return {method.name: method for service in services.values() for method in service.methods}


class Cri:
    def __init__(self, socket: Path) -> None:
        options = [("grpc.default_authority", "localhost"), ("grpc.max_reconnect_backoff_ms", 200)]
        self._channel = grpc.insecure_channel(f"unix://{socket}", options)

    def call(self, name: str, **fields: object) -> Any:
        """Call a method of the runtime or image service. A nested message may be given as a dict."""
        method = _methods()[name]
        request = message_factory.GetMessageClass(method.input_type)(**fields)
        send = self._channel.unary_unary(f"/{method.containing_service.full_name}/{name}")
        reply = send(request.SerializeToString(), timeout=120)
        return message_factory.GetMessageClass(method.output_type).FromString(reply)

    def close(self) -> None:
        self._channel.close()
