"""The HTTP server of both daemons: pages for probes and metrics, and the JSON calls of the scheduler's extender."""

import json
import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from cachelet.errors import InputError, OperationError

log = logging.getLogger(__name__)

MAX_REQUEST = 16 << 20

_MAX_CLIENTS = 32
_MAX_CLIENTS_WITH_VERBS = 256  # kube-scheduler binds many pods at once.
_KEEP_ALIVE = 120  # Go drops an idle connection sooner, so we never close one just as a request is sent on it.
_JSON = {"Content-Type": "application/json"}


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    headers: Mapping[str, str] = {"Content-Type": "text/plain; charset=utf-8"}


Route = Callable[[Mapping[str, str]], Reply]
"""Answers a GET. It takes the request's headers, with names in lower case."""

Verb = Callable[[bytes], bytes]
"""Answers a POST, from JSON to JSON. An InputError becomes status 400, and an OperationError 503."""


def verdict(problems: list[str]) -> Reply:
    """The reply to a probe."""
    status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
    return Reply(status, "".join(f"{line}\n" for line in problems or ["ok"]).encode(errors="replace"))


def parse_address(flag: str, text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not (port.isascii() and port.isdigit()) or len(port) > 5 or int(port) > 65535:
        raise InputError(f"{flag}: expected HOST:PORT, such as 127.0.0.1:9464 or :9464, found {text!r}")
    return host.removeprefix("[").removesuffix("]"), int(port)


class Endpoint(ThreadingTCPServer):
    """Listens from its construction, and answers from `start`, with a thread for each connection."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self,
        address: tuple[str, int],
        routes: Mapping[str, Route],
        verbs: Mapping[str, Verb] = {},
        on_answer: Callable[[str, HTTPStatus, float], object] = lambda verb, status, seconds: None,
    ) -> None:
        """`routes` are by path, and `verbs` by the path without its slash. `on_answer` is told of each verb's call."""
        self.routes, self.verbs, self.on_answer = routes, verbs, on_answer
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.unused: dict[socket.socket, None] = {}  # the connections that have sent no request yet, oldest first
        self._clients = threading.Semaphore(_MAX_CLIENTS_WITH_VERBS if verbs else _MAX_CLIENTS)
        self._thread = threading.Thread(target=self._serve, name="http", daemon=True)
        self._stopping = False
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise OperationError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error

    def start(self) -> None:
        self._thread.start()

    def _serve(self) -> None:
        while not self._stopping:  # `serve_forever` would wake twice a second.
            self.handle_request()

    def stop(self) -> None:
        self._stopping = True
        self.socket.shutdown(socket.SHUT_RDWR)  # This wakes the thread.
        self._thread.join()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """At the limit, close the oldest unused connection. Otherwise idle clients could fail a liveness probe."""
        if not self._clients.acquire(blocking=False):
            for oldest in [*self.unused][:1]:
                with suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
            if not self._clients.acquire(timeout=5 if self.verbs else 1):
                return False
        self.unused[request] = None
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self.unused.pop(request, None)
            self._clients.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        hung_up = isinstance(sys.exception(), ConnectionError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "an HTTP request failed", exc_info=True)


class _BodyNotRead(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 5

    def setup(self) -> None:
        super().setup()
        if self.server.verbs:
            self.connection.settimeout(_KEEP_ALIVE)

    def parse_request(self) -> bool:
        parsed = super().parse_request()
        self.server.unused.pop(self.request, None)
        return parsed

    def do_GET(self) -> None:
        self.close_connection = True  # A scraper that kept its connection would count against the limit while idle.
        if route := self.server.routes.get(self.path.partition("?")[0]):
            self._send(route({name.lower(): value for name, value in self.headers.items()}))
        else:
            self._send(self._not_found())

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_POST(self) -> None:
        began, verb = time.perf_counter(), self.path.removeprefix("/")
        if verb not in self.server.verbs:
            self.close_connection = True
            self._send(self._not_found())
            return
        try:
            reply = Reply(HTTPStatus.OK, self.server.verbs[verb](self._read_body()), _JSON)
        except _BodyNotRead as error:
            self.close_connection = True
            reply = _refuse(verb, error.status, error)
        except InputError as error:
            reply = _refuse(verb, HTTPStatus.BAD_REQUEST, error)
        except OperationError as error:
            reply = _refuse(verb, HTTPStatus.SERVICE_UNAVAILABLE, error)
        self.server.on_answer(verb, reply.status, time.perf_counter() - began)
        self._send(reply)

    def _not_found(self) -> Reply:
        pages = ", ".join(self.server.routes)
        if self.server.verbs:
            return _json_error(HTTPStatus.NOT_FOUND, f"POST to /{', /'.join(self.server.verbs)}, or GET {pages}")
        return Reply(HTTPStatus.NOT_FOUND, f"try {pages}\n".encode())

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdigit()) or "Transfer-Encoding" in self.headers:
            raise _BodyNotRead(HTTPStatus.LENGTH_REQUIRED, "the request needs a Content-Length")
        if len(length) > 18 or int(length) > MAX_REQUEST:
            problem = f"the request is larger than the limit of {MAX_REQUEST >> 20} MiB; set nodeCacheCapable: true"
            self._discard(min(int(length[:18]), 4 * MAX_REQUEST))
            raise _BodyNotRead(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
        return self.rfile.read(int(length))

    def _discard(self, count: int) -> None:
        """A client that is still sending when we close gets a reset, and never sees why."""
        self.connection.settimeout(0.2)
        with suppress(TimeoutError):
            while count > 0 and (chunk := self.rfile.read1(min(count, 1 << 20))):
                count -= len(chunk)

    def _send(self, reply: Reply) -> None:
        self.send_response(reply.status)
        closing = {"Connection": "close"} if self.close_connection else {}
        for name, value in {**reply.headers, **closing, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)


def _refuse(verb: str, status: HTTPStatus, error: Exception) -> Reply:
    log.warning("refused a %s request: %s", verb, error)  # kube-scheduler logs only the status.
    return _json_error(status, str(error))


def _json_error(status: HTTPStatus, message: str) -> Reply:
    return Reply(status, json.dumps({"Error": message}, separators=(",", ":")).encode(), _JSON)
