"""The HTTP server that kube-scheduler calls."""

import json
import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from cachelet.errors import InputError, OperationError
from cachelet.scheduler.protocol import encode
from cachelet.service.http import Reply, Route

log = logging.getLogger(__name__)

Verb = Callable[[bytes], object]

MAX_REQUEST = 16 << 20
_MAX_CLIENTS = 256  # kube-scheduler binds many pods at once. Further callers wait


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], verbs: Mapping[str, Verb], pages: Mapping[str, Route]) -> None:
        self.verbs, self.pages = verbs, pages
        self.on_answer: Callable[[str, int, float], object] = lambda verb, status, seconds: None
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._clients = threading.Semaphore(_MAX_CLIENTS)
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise OperationError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[0.1], name="extender", daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._clients.acquire(timeout=5)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._clients.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        hung_up = isinstance(sys.exception(), ConnectionError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "an HTTP request failed", exc_info=True)


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120  # longer than Go keeps an idle connection, so that we never close one under a request

    def do_GET(self) -> None:
        if page := self.server.pages.get(self.path.partition("?")[0]):
            self._send(page({name.lower(): value for name, value in self.headers.items()}))
        else:
            self._send(_error(HTTPStatus.NOT_FOUND, self._paths()))

    def do_POST(self) -> None:
        began, verb = time.perf_counter(), self.path.removeprefix("/")
        try:
            if verb not in self.server.verbs:
                raise _Refused(HTTPStatus.NOT_FOUND, self._paths())
            reply = _json(HTTPStatus.OK, self.server.verbs[verb](self._read()))
        except _Refused as error:
            self.close_connection = True  # its body is unread
            reply = _error(error.status, str(error))
        except InputError as error:
            reply = _error(HTTPStatus.BAD_REQUEST, str(error))
        except OperationError as error:
            reply = _error(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        if verb in self.server.verbs:
            self.server.on_answer(verb, reply.status, time.perf_counter() - began)
            if reply.status != HTTPStatus.OK:  # kube-scheduler logs only the status
                log.warning("refused a %s request: %s", verb, json.loads(reply.body)["Error"])
        self._send(reply)

    def _paths(self) -> str:
        return f"POST to /{', /'.join(self.server.verbs)}, or GET {', '.join(self.server.pages)}"

    def _read(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdigit()) or "Transfer-Encoding" in self.headers:
            raise _Refused(HTTPStatus.LENGTH_REQUIRED, "the request needs a Content-Length")
        if len(length) > 18 or int(length) > MAX_REQUEST:
            problem = f"the request is larger than the limit of {MAX_REQUEST >> 20} MiB; set nodeCacheCapable: true"
            self._discard(min(int(length[:18]), 4 * MAX_REQUEST))
            raise _Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
        return self.rfile.read(int(length))

    def _discard(self, count: int) -> None:
        """A client that is still sending when we close gets a reset, and never sees why."""
        self.connection.settimeout(0.2)
        try:
            while count > 0 and (chunk := self.rfile.read1(min(count, 1 << 20))):
                count -= len(chunk)
        except TimeoutError:
            pass

    def _send(self, reply: Reply) -> None:
        self.send_response(reply.status)
        closing = {"Connection": "close"} if self.close_connection else {}
        for name, value in {**reply.headers, **closing, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)


def _json(status: HTTPStatus, value: object) -> Reply:
    return Reply(status, encode(value), {"Content-Type": "application/json"})


def _error(status: HTTPStatus, message: str) -> Reply:
    return _json(status, {"Error": message})
