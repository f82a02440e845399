"""Reads an HTTP client's requests within a size and a time, which `http.server` leaves almost unlimited."""

import io
import socket
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

MAX_HEAD = 32 << 10

_MAX_DISCARDED = 64 << 20


class Refused(Exception):
    """The request was not read to its end, so its connection cannot be used again."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _SocketWithDeadline(io.RawIOBase):
    """A socket's own timeout starts again with each byte, so a client could trickle for ever."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.allow(0)

    def allow(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (remaining := self._deadline - time.monotonic()) > 0:
            self._connection.settimeout(remaining)
            with suppress(TimeoutError):
                return self._connection.recv_into(buffer)
        raise Refused(HTTPStatus.REQUEST_TIMEOUT, f"the request took longer than the limit of {self._seconds:g} s")


class RequestReader(io.BufferedReader):
    """Reads raise Refused. Only the request line and the headers are read by lines."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._head_left = _SocketWithDeadline(connection), 0
        super().__init__(self._socket)

    def next_request(self, idle_seconds: float, request_seconds: float) -> bool:
        """Waits for a request's first byte, and starts its limits. Returns False if none comes."""
        self._socket.allow(idle_seconds)
        try:
            return bool(self.peek(1))
        except Refused:
            return False
        finally:
            self._socket.allow(request_seconds)
            self._head_left = MAX_HEAD

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(self._head_left + 1)
        self._head_left -= len(line)
        if self._head_left < 0:
            problem = f"the request line and headers are larger than the limit of {MAX_HEAD >> 10} KiB"
            raise Refused(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, problem)
        return line

    def discard(self, seconds: float) -> None:
        """A client that is still sending when we close gets a reset, and never sees the reply."""
        self._socket.allow(seconds)
        with suppress(Refused, OSError):
            left = _MAX_DISCARDED
            while left > 0 and (chunk := self.read1(1 << 16)):
                left -= len(chunk)
