"""The HTTP endpoint for probes and metrics."""

import logging
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from cachelet.errors import InputError, OperationError

log = logging.getLogger(__name__)

_MAX_CLIENTS = 32


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    headers: Mapping[str, str] = {"Content-Type": "text/plain; charset=utf-8"}


Route = Callable[[Mapping[str, str]], Reply]
"""Takes the request's headers, with names in lower case."""


def verdict(problems: list[str]) -> Reply:
    status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
    return Reply(status, "".join(f"{line}\n" for line in problems or ["ok"]).encode(errors="replace"))


def parse_address(flag: str, text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not (port.isascii() and port.isdigit()) or len(port) > 5 or int(port) > 65535:
        raise InputError(f"{flag}: expected HOST:PORT, such as 127.0.0.1:9464 or :9464, found {text!r}")
    return host.removeprefix("[").removesuffix("]"), int(port)


class Endpoint(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], routes: Mapping[str, Route]) -> None:
        self.routes = routes
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._clients = threading.Semaphore(_MAX_CLIENTS)
        self.silent: dict[socket.socket, None] = {}  # the connections that have yet to ask, oldest first
        self._thread = threading.Thread(target=self._serve, name="http", daemon=True)
        self._stopping = False
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise OperationError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error

    def start(self) -> None:
        self._thread.start()

    def _serve(self) -> None:
        while not self._stopping:  # serve_forever would wake twice a second
            self.handle_request()

    def stop(self) -> None:
        self._stopping = True
        self.socket.shutdown(socket.SHUT_RDWR)  # which wakes the thread
        self._thread.join()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """When all places are taken, a client that says nothing gives way: a failed probe would restart the agent."""
        if not self._clients.acquire(blocking=False):
            for oldest in [*self.silent][:1]:
                with suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
            if not self._clients.acquire(timeout=1):
                return False
        self.silent[request] = None
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self.silent.pop(request, None)
            self._clients.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        hung_up = isinstance(sys.exception(), ConnectionError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "an HTTP request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = 5

    def do_GET(self) -> None:
        self.wfile.write(self._answer())

    def do_HEAD(self) -> None:
        self._answer()

    def _answer(self) -> bytes:
        """Sends the headers, and returns the body."""
        self.server.silent.pop(self.request, None)
        routes = self.server.routes
        if route := routes.get(self.path.partition("?")[0]):
            reply = route({name.lower(): value for name, value in self.headers.items()})
        else:
            reply = Reply(HTTPStatus.NOT_FOUND, f"try {', '.join(routes)}\n".encode())
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        return reply.body

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
