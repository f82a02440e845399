"""A client of the API server that takes paths and returns raw JSON."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from enum import StrEnum
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from cachelet.errors import InputError
from cachelet.kube.credentials import Credentials
from cachelet.kube.errors import ApiError as ApiError
from cachelet.kube.errors import cause_of
from cachelet.kube.kubeconfig import Context
from cachelet.kube.replies import ReplyTooLarge, read_lines, read_whole

Json = dict[str, Any]

TIMEOUT = 10.0
MAX_LISTED = 1_000_000
LIST_SECONDS = 900
_PAGE = 500
_LONGEST_PAUSE = 300  # A longer Retry-After is cut to this.
# With these words a 429 is about one resource, which may stay unready for days while its conversion webhook is down.
_RESOURCE_NOT_READY = "storage is (re)initializing"
_DECODED_AT_ONCE = 1 << 20  # bytes


class Patch(StrEnum):
    MERGE = "application/merge-patch+json"
    STRATEGIC = "application/strategic-merge-patch+json"
    JSON = "application/json-patch+json"
    APPLY = "application/apply-patch+yaml"


def path_of(api_version: str, plural: str, name: str = "", namespace: str = "", subresource: str = "") -> str:
    """Returns the path of an object, or without a name that of its collection."""
    scope = ("namespaces", namespace) if namespace else ()
    parts = "/".join(quote(part, safe="") for part in (*scope, plural, name, subresource) if part)
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/{parts}"


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str | None) -> float:
    """Returns seconds since the epoch, or 0 for a time that is not set."""
    return datetime.fromisoformat(text).timestamp() if text else 0.0


class Api:
    """It is thread-safe. Every call raises ApiError; keyword arguments are the query, with the API's own names."""

    def __init__(self, kubeconfig: Path | Context | None = None) -> None:
        """Without a kubeconfig it uses the pod's ServiceAccount. It may raise InputError, and does not connect yet."""
        self._kubeconfig = kubeconfig
        self._lock = threading.Lock()
        self._headers = urllib3.HTTPHeaderDict(kubeconfig.impersonation() if isinstance(kubeconfig, Context) else ())
        self._headers.update({"Accept": "application/json", "User-Agent": f"cachelet/{version('cachelet')}"})
        self._credentials = Credentials(kubeconfig)
        self._paused_until = 0.0  # by `time.monotonic`; no request is sent before the server's Retry-After has passed

    @property
    def host(self) -> str:
        return self._credentials.host

    def get(self, path: str, **query: object) -> Json:
        return self.request("GET", path, query=query)

    def create(self, path: str, body: Json) -> Json:
        return self.request("POST", path, body)

    def replace(self, path: str, body: Json) -> Json:
        return self.request("PUT", path, body)

    def patch(self, path: str, body: Json | list[Json], kind: Patch = Patch.MERGE, **query: object) -> Json:
        return self.request("PATCH", path, body, query, kind)

    def delete(self, path: str, options: Json | None = None) -> Json:
        return self.request("DELETE", path, options)

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        """Yields one consistent list in pages. Lists are slow on a large cluster, so the timeout is longer."""
        limit, listed, deadline = _PAGE, 0, time.monotonic() + LIST_SECONDS
        while listed <= MAX_LISTED and time.monotonic() <= deadline:
            try:
                data = self._read("GET", path, None, {**query, "limit": limit}, {}, TIMEOUT * 6)
            except ApiError as error:
                if limit == 1 or not isinstance(error.__cause__, ReplyTooLarge):
                    raise
                limit = max(1, limit // 10)  # Tenants choose how large their objects are, which must not stop a list.
                continue
            limit = min(_PAGE, limit + 1 + limit // 4)
            for page in _decode_in_parts(data):
                listed += len(page.get("items") or ())
                yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token
        raise ApiError(
            HTTPStatus.BAD_GATEWAY, f"the list is over the limit of {MAX_LISTED} objects or {LIST_SECONDS} s"
        )

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        content_type: str = "application/json",
        timeout: float = TIMEOUT,
    ) -> Json:
        return _decode(self._read(method, path, body, query or {}, {"Content-Type": content_type}, timeout))

    def read_page(self, path: str, headers: Mapping[str, str], timeout: float) -> bytearray:
        """Returns an answer that need not be JSON, such as one that the API server relays from a pod."""
        return self._read("GET", path, None, {}, headers, timeout)

    def stream(self, path: str, silence: float, **query: object) -> "Stream":
        """Opens a watch, which ends after `silence` seconds without a byte."""
        return Stream(self._send("GET", path, None, query, {}, min(silence, TIMEOUT)), silence)

    def _read(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, object],
        headers: Mapping[str, str],
        timeout: float,
    ) -> bytearray:
        deadline = time.monotonic() + timeout
        response = self._send(method, path, body, query, headers, timeout)
        with _translated_errors(self.host):
            return read_whole(response, deadline)

    def _send(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, object],
        headers: Mapping[str, str],
        timeout: float,
    ) -> urllib3.BaseHTTPResponse:
        given = urlencode({key: value for key, value in query.items() if value != ""})
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()

        def attempt(credentials: Credentials) -> urllib3.BaseHTTPResponse:
            deadline = time.monotonic() + timeout
            sent = self._headers.copy()
            sent.update({**headers, **credentials.authorization()})
            with _translated_errors(credentials.host):
                response = credentials.pool.urlopen(
                    method,
                    f"{credentials.host}{path}{given and '?'}{given}",
                    body=data,
                    headers=sent,
                    timeout=urllib3.Timeout(connect=min(timeout, TIMEOUT), read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise _error_of(response.status, read_whole(response, deadline), response.headers)
            return response

        give_up_at = time.monotonic() + min(timeout, TIMEOUT) / 2
        while True:
            self._wait_out_pause(give_up_at)
            try:
                return self._authenticated(attempt)
            except ApiError as error:
                overloaded = error.status == HTTPStatus.TOO_MANY_REQUESTS and _RESOURCE_NOT_READY not in str(error)
                if not (overloaded and error.retry_after):
                    raise
                self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)

    def _wait_out_pause(self, give_up_at: float) -> None:
        """Raises at once if the pause ends later than that."""
        while (remaining := self._paused_until - time.monotonic()) > 0:
            if self._paused_until > give_up_at:
                message = "the API server has too many requests, and asked for a pause"
                raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, message, remaining)
            time.sleep(remaining)

    def _authenticated(self, attempt: Callable[[Credentials], urllib3.BaseHTTPResponse]) -> urllib3.BaseHTTPResponse:
        credentials = self._credentials
        try:
            return attempt(credentials)
        except ApiError as error:
            if isinstance(error.__cause__, urllib3.exceptions.SSLError):
                self._renew(credentials)
            elif error.status == HTTPStatus.UNAUTHORIZED and self._renew(credentials):
                return attempt(self._credentials)
            raise

    def _renew(self, refused: Credentials) -> bool:
        """Reads the credentials again, as tokens and certificates are rotated under a running process."""
        with self._lock, suppress(InputError):
            if self._credentials is refused:
                self._credentials = Credentials(self._kubeconfig)
        return self._credentials is not refused


class Stream:
    """The events of one watch request. The idle timeout ends it normally, and a broken connection raises."""

    def __init__(self, response: urllib3.BaseHTTPResponse, idle_timeout: float) -> None:
        self._response = response
        self._socket: socket.socket | None = getattr(response.connection, "sock", None)
        if self._socket:
            self._socket.settimeout(idle_timeout)

    def __iter__(self) -> Iterator[Json]:
        try:
            yield from map(_decode, read_lines(self._response))
        except ReplyTooLarge as error:
            raise ApiError(HTTPStatus.BAD_GATEWAY, str(error)) from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if not isinstance(error, urllib3.exceptions.ReadTimeoutError):
                raise ApiError(0, f"the connection broke: {cause_of(error)}") from error
        finally:
            self._socket = None  # The connection may go back to the pool.
            self._response.close()

    def interrupt(self) -> None:
        """Ends the iteration. Any thread may call this."""
        if sock := self._socket:
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # This bypasses TLS, which is the reader's.


@contextmanager
def _translated_errors(host: str) -> Iterator[None]:
    try:
        yield
    except ReplyTooLarge as error:
        raise ApiError(HTTPStatus.BAD_GATEWAY, str(error)) from error
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise ApiError(0, f"no answer from {host}: {cause_of(error)}") from error


def _decode(data: bytearray) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(data), dict):
            return value
    raise ApiError(HTTPStatus.BAD_GATEWAY, f"the answer is not an API server's: {bytes(data[:80])!r}")


class _RawPage(msgspec.Struct):
    metadata: Json
    items: Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]


def _decode_in_parts(data: bytearray) -> Iterator[Json]:
    """Makes a page of each item of a large one, since small keys take eight times their size once they are decoded."""
    if len(data) <= _DECODED_AT_ONCE:
        yield _decode(data)
        return
    try:
        page = msgspec.json.decode(data, type=_RawPage)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ApiError(HTTPStatus.BAD_GATEWAY, f"the answer is not an API server's list: {error}") from error
    for item in page.items:
        yield {"metadata": page.metadata, "items": [_decode(bytearray(item))]}


def _error_of(status: int, data: bytearray, headers: Mapping[str, str]) -> ApiError:
    try:
        message = _decode(data).get("message")
    except ApiError:
        message = data[:200].decode(errors="replace").strip()
    pause = headers.get("Retry-After", "")
    retry_after = min(float(pause), _LONGEST_PAUSE) if pause.isascii() and pause.isdigit() else 0
    return ApiError(status, message or f"HTTP status {status}", retry_after)
