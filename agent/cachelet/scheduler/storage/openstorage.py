"""A client for the two calls of the OpenStorage REST API that placement needs."""

import json
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import urllib3

from cachelet.errors import InputError, OperationError
from cachelet.policy import document
from cachelet.scheduler.storage.volume import Keys, Status, volume_keys

T = TypeVar("T")

CONNECTIONS = 4

_MAX_REPLY = 64 * document.MIB
_MAX_TOKEN = document.MIB // 16
_TOKEN = re.compile(r"(?:bearer +)?([A-Za-z0-9._~+/-]+=*)", re.IGNORECASE | re.ASCII)
_STATUSES = {
    "STATUS_OK": Status.ONLINE,
    "STATUS_STORAGE_DOWN": Status.STORAGE_DOWN,
    "STATUS_POOLMAINTENANCE": Status.STORAGE_DOWN,
    "STATUS_STORAGE_DEGRADED": Status.DEGRADED,
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    token_file: Path | None
    ca_file: Path | None
    timeout: float


class RequestError(OperationError):
    """`status` is HTTP's, or 0 without a usable answer. The text is the same for every volume, and holds no token."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class StorageNode(NamedTuple):
    name: str  # Kubernetes'
    status: Status


class Inspection(NamedTuple):
    replicas: frozenset[str]  # storage nodes' ids
    shared_service: bool
    keys: Keys


def read_token(path: Path) -> str:
    text = document.read_file(path, _MAX_TOKEN).strip()
    if match := _TOKEN.fullmatch(text):
        return match[1]
    raise InputError(f"{path}: {'expected one token on one line, and nothing else' if text else 'the file is empty'}")


def read_trust(path: Path | None) -> ssl.SSLContext:
    """Without a file, the system's authorities."""
    if path is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        # The comments in a bundle may have any letters, and `cadata` only ASCII.
        context.load_verify_locations(cadata=document.read_file(path).encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError) as error:
        raise InputError(f"{path}: expected certificates in PEM form") from error
    return context


class OpenStorage:
    """Safe from any thread. Calls raise RequestError. The token and the authorities may be rotated at any time."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._pool: urllib3.PoolManager | None = None

    def nodes(self) -> dict[str, StorageNode]:
        """By id."""
        return self._get("/v1/nodes/filters", _read_nodes)

    def inspect(self, volume: str) -> Inspection:
        return self._get(f"/v1/volumes/inspect/{quote(volume, safe='')}", _read_volume)

    def _get(self, path: str, read: Callable[[Any], T]) -> T:
        url = self._endpoint.url
        try:
            data = self._fetch(path)
        except InputError as error:
            raise RequestError(str(error)) from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if isinstance(error, urllib3.exceptions.SSLError):
                self._pool = None
            raise RequestError(f"no answer from {url}: {self._why(error)}") from error
        try:
            return read(json.loads(data))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise RequestError(f"the answer from {url} is not the OpenStorage API's") from error

    def _fetch(self, path: str) -> bytearray:
        endpoint = self._endpoint
        deadline = time.monotonic() + endpoint.timeout
        pool = self._pool or urllib3.PoolManager(maxsize=CONNECTIONS + 1, ssl_context=read_trust(endpoint.ca_file))
        self._pool = pool
        response = pool.urlopen(
            "GET",
            endpoint.url + path,
            headers={"Authorization": f"Bearer {read_token(endpoint.token_file)}"} if endpoint.token_file else {},
            timeout=urllib3.Timeout(total=endpoint.timeout),
            retries=False,
            redirect=False,  # the token goes to no other address
            preload_content=False,
        )
        data = bytearray()
        try:
            while chunk := response.read1(document.MIB):
                data += chunk
                if len(data) > _MAX_REPLY:
                    raise RequestError(f"the answer from {endpoint.url} is over {_MAX_REPLY // document.MIB} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError
        except Exception:
            response.close()
            raise
        finally:
            response.release_conn()
        if response.status != HTTPStatus.OK:
            refused = response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
            hint = "; check the token in `tokenFile`" if refused else ""
            raise RequestError(f"{endpoint.url} answered with status {response.status}{hint}", response.status)
        return data

    def _why(self, error: BaseException) -> str:
        """urllib3's own words hold the path and addresses of objects, and would be logged anew each time."""
        while inner := error.__cause__ or next((part for part in error.args if isinstance(part, Exception)), None):
            error = inner
        if isinstance(error, TimeoutError):
            return f"timed out after {self._endpoint.timeout:g} s"
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({error.verify_message}); check `caFile`"
        return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__


def _read_nodes(reply: Any) -> dict[str, StorageNode]:
    # The node that answers is in the list, so a reply without one is some other server's.
    nodes = {
        str(node["id"]): StorageNode(
            str(node.get("scheduler_node_name") or node["id"]),
            _STATUSES.get(node.get("status", "STATUS_OK"), Status.OFFLINE),
        )
        for node in reply["nodes"]
    }
    if not nodes:
        raise ValueError("no nodes")
    return nodes


def _read_volume(reply: Any) -> Inspection:
    volume = reply["volume"]
    spec, locator = volume.get("spec") or {}, volume.get("locator") or {}
    keys = volume_keys(spec.get("volume_labels")) | volume_keys(locator.get("volume_labels"))
    return Inspection(
        frozenset(node for found in volume.get("replica_sets") or () for node in found.get("nodes") or ()),
        bool(spec.get("sharedv4")) and spec.get("sharedv4_service_spec") is not None,
        {key: str(value) for key, value in keys.items()},
    )
