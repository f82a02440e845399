"""Encodes and decodes the requests and responses of ttrpc's unary calls. This module does no I/O."""

import struct
from enum import IntEnum
from typing import NamedTuple

from google.protobuf.message import DecodeError

from cachelet.runtime.generated import ttrpc_pb2
from cachelet.runtime.nri.mux import ProtocolError

_HEADER = struct.Struct(">IIBB")  # length, stream, type, flags
_REQUEST, _RESPONSE = 1, 2

# ttrpc's own limit is 4 MiB, but containerd 1.7 sends all of a node's pods in one message, whatever its size.
MAX_MESSAGE = 64 << 20


class Code(IntEnum):
    OK = 0
    FAILED_PRECONDITION = 9
    UNIMPLEMENTED = 12


class Request(NamedTuple):
    stream: int
    service: str
    method: str
    payload: bytes = b""


class Response(NamedTuple):
    stream: int
    payload: bytes = b""
    code: int = Code.OK
    message: str = ""


def encode(message: Request | Response) -> bytes:
    if isinstance(message, Request):
        kind = _REQUEST
        request = ttrpc_pb2.Request(service=message.service, method=message.method, payload=message.payload)
        body = request.SerializeToString()
    else:
        kind = _RESPONSE
        status = ttrpc_pb2.Status(code=message.code, message=message.message)
        body = ttrpc_pb2.Response(status=status, payload=message.payload).SerializeToString()
    return _HEADER.pack(len(body), message.stream, kind, 0) + body


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Request | Response]:
        """Returns the messages that `data` completes. A bad header is refused before its body is waited for."""
        buffer = self._buffer
        buffer += data
        messages = []
        while len(buffer) >= _HEADER.size:
            length, stream, kind, _ = _HEADER.unpack_from(buffer)
            if kind not in (_REQUEST, _RESPONSE):
                raise ProtocolError(f"a message of the unknown type {kind}")
            if length > MAX_MESSAGE:
                raise ProtocolError(f"a message of {length} bytes, over the limit of {MAX_MESSAGE}")
            end = _HEADER.size + length
            if len(buffer) < end:
                break
            messages.append(_parse(kind, stream, bytes(buffer[_HEADER.size : end])))
            del buffer[:end]
        return messages


def _parse(kind: int, stream: int, body: bytes) -> Request | Response:
    try:
        if kind == _REQUEST:
            request = ttrpc_pb2.Request.FromString(body)
            return Request(stream, request.service, request.method, request.payload)
        response = ttrpc_pb2.Response.FromString(body)
        return Response(stream, response.payload, response.status.code, response.status.message)
    except DecodeError as error:
        raise ProtocolError(f"an unreadable message: {error}") from error
