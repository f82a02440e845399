"""Reads an agent's pages through the API server's pod proxy."""

import json
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from http import HTTPStatus
from typing import TypeVar

from cachelet.api import viewer
from cachelet.errors import OperationError
from cachelet.kube.api import ApiError, Json, path_of
from cachelet.kube.credentials import CONNECTIONS
from cachelet.tools.kubectl.cluster import Cluster, Refused, naming_the_role, node_of

T = TypeVar("T")

Progress = Callable[[int, int], None]
"""It is told how many nodes have been asked, and how many there are."""

_SELECTOR = "app.kubernetes.io/name=cachelet,app.kubernetes.io/component=agent"


class NoAnswer(OperationError):
    """One node's agent cannot be reached. Its message does not name the node."""


class NoDocument(OperationError):
    """The agent may be running, but will not give its status or its usage. Its metrics may still be read."""


class Agents:
    """It is thread-safe. Only pods in the agents' namespace are asked, as any tenant can copy their labels."""

    def __init__(self, cluster: Cluster, nodes: Collection[str] = ()) -> None:
        """`nodes` are those that will be asked, if that is known."""
        self._cluster = cluster
        self._role = f"the Role cachelet-view in {cluster.agent_namespace}"
        self._lock = threading.Lock()
        self._token: str | OperationError = ""
        self._renew_at = 0.0
        pods = cluster.pods(cluster.agent_namespace, _SELECTOR, next(iter(nodes)) if len(nodes) == 1 else "")
        self._paths = {node_of(pod): path for pod in pods if (path := _proxy_path(pod))}

    @property
    def nodes(self) -> set[str]:
        return set(self._paths)

    def document(self, node: str, page: str) -> Json:
        """Raises NoAnswer, NoDocument or Refused."""
        path = self._path(node) + page
        try:
            found = json.loads(self._read(path, {viewer.HEADER: self._viewer_token()}))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                raise NoDocument("its agent serves only metrics, as older versions do") from error
            raise NoDocument(f"its agent gives no {page[1:]}: {error}") from error
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise NoAnswer(f"its answer to {page} is not an agent's")
        return found

    def metrics(self, node: str) -> str:
        try:
            return self._read(self._path(node) + "/metrics", {"Accept": "text/plain, */*"}).decode(errors="replace")
        except ApiError as error:
            raise NoAnswer(str(error)) from error

    def _path(self, node: str) -> str:
        if node not in self._paths:
            raise NoAnswer(f"it runs no agent pod in {self._cluster.agent_namespace} (see --agent-namespace)")
        return self._paths[node]

    def _read(self, path: str, headers: Mapping[str, str]) -> bytearray:
        try:
            return self._cluster.api.read_page(path, headers, self._cluster.timeout)
        except ApiError as error:
            # Any other refusal comes from whatever listens on the node, and must not keep the rest from being asked.
            if error.status == HTTPStatus.FORBIDDEN and 'resource "pods/proxy"' in str(error):
                raise Refused(f"{error}; {self._role} gives that right") from error
            if error.status in (0, HTTPStatus.BAD_GATEWAY) or str(error).startswith("error trying to reach service"):
                raise NoAnswer(str(error)) from error
            raise

    def _viewer_token(self) -> str:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._token, self._renew_at = self._new_token(), time.monotonic() + viewer.TOKEN_SECONDS / 2
            if isinstance(self._token, OperationError):
                raise NoDocument(str(self._token))
            return self._token

    def _new_token(self) -> str | OperationError:
        path = path_of("v1", "serviceaccounts", viewer.ACCOUNT, self._cluster.agent_namespace, "token")
        request = {"spec": {"audiences": [viewer.AUDIENCE], "expirationSeconds": viewer.TOKEN_SECONDS}}
        try:
            with naming_the_role(self._role):
                return str(self._cluster.api.create(path, request)["status"]["token"])
        except ApiError as error:
            return OperationError(f"there is no token to show its agent, as under an older chart: {error}")
        except Refused as error:
            return error


def _proxy_path(pod: Json) -> str:
    """Empty for a pod that serves nothing, such as one of the chart's cleanup."""
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports", ()))
    port = next((each["containerPort"] for each in ports if each.get("name") == "http"), None)
    if not (port and node_of(pod)):
        return ""
    return path_of("v1", "pods", f"{pod['metadata']['name']}:{port}", pod["metadata"]["namespace"], "proxy")


def ignore_progress(done: int, total: int) -> None:
    pass


def ask_each(
    nodes: Collection[str], ask: Callable[[str], T], progress: Progress = ignore_progress
) -> tuple[dict[str, T], dict[str, str]]:
    """Asks side by side. Returns the answers, and why each other node gave none. A refusal ends it all."""
    answers, failures, pool = {}, {}, ThreadPoolExecutor(CONNECTIONS)
    try:
        asked = {pool.submit(ask, node): node for node in nodes}
        for count, future in enumerate(as_completed(asked), 1):
            try:
                answers[asked[future]] = future.result()
            except Refused:
                raise
            except OperationError as error:
                failures[asked[future]] = str(error)
            progress(count, len(asked))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return answers, dict(sorted(failures.items()))
