"""The HTTP endpoint for probes and metrics."""

import logging
import socket
import sys
import threading
from collections.abc import Callable, Mapping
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
    request_queue_size = _MAX_CLIENTS

    def __init__(self, address: tuple[str, int], routes: Mapping[str, Route]) -> None:
        self.routes = routes
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._clients = threading.Semaphore(_MAX_CLIENTS)
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise OperationError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._clients.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._clients.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        hung_up = isinstance(sys.exception(), ConnectionError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "an HTTP request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = 5

    def do_GET(self) -> None:
        routes = self.server.routes
        if route := routes.get(self.path.partition("?")[0]):
            reply = route({name.lower(): value for name, value in self.headers.items()})
        else:
            reply = Reply(HTTPStatus.NOT_FOUND, f"try {', '.join(routes)}\n".encode())
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
