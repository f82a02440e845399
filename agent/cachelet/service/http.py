"""The HTTP server of both daemons: pages for probes and metrics, and the JSON calls of the scheduler's extender."""

import json
import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from cachelet.errors import InputError, OperationError
from cachelet.service.http_reader import Refused, RequestReader

log = logging.getLogger(__name__)

MAX_REQUEST = 16 << 20
REQUEST_SECONDS = 10.0  # A client has this long to send a request, and as long again to read the reply.

_MAX_CLIENTS = 32
_MAX_CLIENTS_WITH_VERBS = 256  # kube-scheduler binds many pods at once.
_MAX_PER_PAGE = 8  # The three slow pages together stay below _MAX_CLIENTS, so they cannot keep a probe out.
_LARGE_REQUEST = 512 << 10  # A pod and the names of 5,000 nodes take less.
_MAX_LARGE_REQUESTS = 4
_TURN_SECONDS = 2.0
_PAGE_TURN_SECONDS = 0.5  # A client may ask again just before the thread that answered it has given its turn back.
_ACCEPT_PAUSE = 0.1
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
        # No host means every address, and a pod's only address may be of either family.
        self._dual_stack = not address[0] and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if self._dual_stack or ":" in address[0] else socket.AF_INET
        self.reading: dict[socket.socket, None] = {}  # the connections that we wait to read from, oldest first
        self.page_turns = {path: threading.Semaphore(_MAX_PER_PAGE) for path in routes}
        self.large_turns = threading.Semaphore(_MAX_LARGE_REQUESTS)
        self._accept_failed = False
        self._clients = threading.Semaphore(_MAX_CLIENTS_WITH_VERBS if verbs else _MAX_CLIENTS)
        self._thread = threading.Thread(target=self._serve, name="http", daemon=True)
        self._stopping = False
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise OperationError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error

    def server_bind(self) -> None:
        if self._dual_stack:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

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

    def get_request(self) -> tuple[socket.socket, Any]:
        try:
            accepted = self.socket.accept()
        except OSError as error:
            if not self._stopping:
                if not self._accept_failed:
                    log.warning("cannot accept an HTTP connection: %s; retrying", error.strerror)
                self._accept_failed = True
                time.sleep(_ACCEPT_PAUSE)  # Without a free descriptor, the connection stays in the queue.
            raise
        self._accept_failed = False
        return accepted

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """At the limit, close the connection that has stalled longest. Otherwise it could fail a liveness probe."""
        if not self._clients.acquire(blocking=False):
            for oldest in [*self.reading][:1]:
                self.reading.pop(oldest, None)
                with suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
            if not self._clients.acquire(timeout=5 if self.verbs else 1):
                return False
        self.reading[request] = None
        return True

    def process_request(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request(request, client_address)
        except RuntimeError:  # No thread could be started.
            self._forget(request)
            raise

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._forget(request)

    def _forget(self, request: socket.socket) -> None:
        self.reading.pop(request, None)
        self._clients.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        hung_up = isinstance(sys.exception(), ConnectionError | TimeoutError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "an HTTP request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    rfile: RequestReader
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    error_content_type = "text/plain; charset=utf-8"
    error_message_format = "%(message)s: %(explain)s\n"

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        self.rfile = RequestReader(self.connection)

    def handle_one_request(self) -> None:
        self.server.reading[self.request] = None
        self.close_connection = True
        if not self.rfile.next_request(_KEEP_ALIVE if self.server.verbs else REQUEST_SECONDS, REQUEST_SECONDS):
            return
        self.command = self.requestline = self.request_version = ""  # A refusal may come before they are parsed.
        try:
            super().handle_one_request()
        except Refused as error:
            self._send_refusal(Reply(error.status, f"{error}\n".encode()))

    def do_GET(self) -> None:
        self.close_connection = True  # A scraper that kept its connection would count against the limit while idle.
        path = self.path.partition("?")[0]
        if path not in self.server.routes:
            self._send(self._not_found())
            return
        with _turn(self.server.page_turns[path], _PAGE_TURN_SECONDS, f"{_MAX_PER_PAGE} requests for {path}"):
            self.server.reading.pop(self.request, None)
            self._send(self.server.routes[path]({name.lower(): value for name, value in self.headers.items()}))

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_POST(self) -> None:
        began, verb = time.perf_counter(), self.path.removeprefix("/")
        if verb not in self.server.verbs:
            self.close_connection = True
            self._send(self._not_found())
            return
        send = self._send
        try:
            reply = Reply(HTTPStatus.OK, self._call(self.server.verbs[verb]), _JSON)
        except Refused as error:
            reply, send = _refuse(verb, error.status, error), self._send_refusal
        except InputError as error:
            reply = _refuse(verb, HTTPStatus.BAD_REQUEST, error)
        except OperationError as error:
            reply = _refuse(verb, HTTPStatus.SERVICE_UNAVAILABLE, error)
        self.server.on_answer(verb, reply.status, time.perf_counter() - began)
        send(reply)

    def _not_found(self) -> Reply:
        pages = ", ".join(self.server.routes)
        if self.server.verbs:
            return _json_error(HTTPStatus.NOT_FOUND, f"POST to /{', /'.join(self.server.verbs)}, or GET {pages}")
        return Reply(HTTPStatus.NOT_FOUND, f"try {pages}\n".encode())

    def _call(self, verb: Verb) -> bytes:
        if (length := self._content_length()) <= _LARGE_REQUEST:
            return verb(self._read_body(length))
        limit = f"{_MAX_LARGE_REQUESTS} requests over {_LARGE_REQUEST >> 10} KiB"
        with _turn(self.server.large_turns, _TURN_SECONDS, limit):
            return verb(self._read_body(length))

    def _content_length(self) -> int:
        length = self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdigit()) or "Transfer-Encoding" in self.headers:
            raise Refused(HTTPStatus.LENGTH_REQUIRED, "the request needs a Content-Length")
        if len(length) > 18 or int(length) > MAX_REQUEST:
            problem = f"the request is larger than the limit of {MAX_REQUEST >> 20} MiB; set nodeCacheCapable: true"
            raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
        return int(length)

    def _read_body(self, length: int) -> bytes:
        if len(body := self.rfile.read(length)) < length:
            raise Refused(HTTPStatus.BAD_REQUEST, f"the request ended after {len(body)} of its {length} bytes")
        self.server.reading.pop(self.request, None)
        return body

    def _send_refusal(self, reply: Reply) -> None:
        self.close_connection = True
        self._send(reply)
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
        self.rfile.discard(REQUEST_SECONDS)

    def _send(self, reply: Reply) -> None:
        self.connection.settimeout(REQUEST_SECONDS)
        self.send_response(reply.status)
        closing = {"Connection": "close"} if self.close_connection else {}
        for name, value in {**reply.headers, **closing, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)


@contextmanager
def _turn(turns: threading.Semaphore, timeout: float, limit: str) -> Iterator[None]:
    if not turns.acquire(timeout=timeout):
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, f"the limit of {limit} at once is reached")
    try:
        yield
    finally:
        turns.release()


def _refuse(verb: str, status: HTTPStatus, error: Exception) -> Reply:
    log.warning("refused a %s request: %s", verb, error)  # kube-scheduler logs only the status.
    return _json_error(status, str(error))


def _json_error(status: HTTPStatus, message: str) -> Reply:
    return Reply(status, json.dumps({"Error": message}, separators=(",", ":")).encode(), _JSON)
