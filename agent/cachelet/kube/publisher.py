"""Keeps this node's ResctrlNode up to date: on each change, and else at each heartbeat."""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib.metadata import version

from cachelet.kube import resctrlnode
from cachelet.kube.api import TIMEOUT, Api, ApiError, Json, Patch, path_of
from cachelet.kube.resctrlnode import HEARTBEAT, KIND, PLURAL
from cachelet.kube.write_queue import WriteQueue
from cachelet.policy.config import API_VERSION

log = logging.getLogger(__name__)

_SETTLE = 0.05
_FAREWELL = 1.0  # how long a write may hold up the exit


class Publisher:
    def __init__(self, api: Api, name: str, describe: Callable[[], Json | None]) -> None:
        """`describe` gives the status without its `agent`, or None while there is nothing to stand by."""
        self._api, self._name, self._describe = api, name, describe
        self._version = version("cachelet")
        self._node_uid = ""
        self._owner = ""  # the uid of the Node that the object is known to exist for
        self._written: Json | None = None
        self._written_at = 0.0
        self.queue: WriteQueue[str] = WriteQueue(f"the {KIND}", self._write, per_second=1, burst=20)

    def set_owner(self, node_uid: str) -> None:
        """Empty while there is no Node."""
        self._node_uid = node_uid
        self.refresh()

    def refresh(self) -> None:
        """Safe from any thread, and never blocks."""
        self.queue.add(self._name, _SETTLE)

    def stop(self) -> None:
        self.queue.stop(_FAREWELL)
        if self._written and not self.queue.problem:
            try:
                self._put(self._written, running=False, timeout=_FAREWELL)
            except ApiError as error:
                log.info("cannot mark the %s as stopped: %s", KIND, error)

    def _write(self, name: str) -> bool:
        owner, status = self._node_uid, self._describe()
        wait = self._written_at + HEARTBEAT - time.monotonic()
        if not owner or status is None or (wait > 0 and (owner, status) == (self._owner, self._written)):
            self.queue.add(name, wait if wait > 0 else HEARTBEAT)
            return False
        self._written = None  # a write without an answer may have happened
        try:
            if owner != self._owner:
                self._create(owner)
            self._put(status, running=True)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._create(owner)
            self._put(status, running=True)
        self._written, self._written_at = status, time.monotonic()
        self.queue.add(name, HEARTBEAT)
        return True

    def _create(self, owner: str) -> None:
        node = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": owner}
        body = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": self._name, "ownerReferences": [node]}}
        path = path_of(API_VERSION, PLURAL, self._name)
        try:
            self._api.patch(path, body, Patch.APPLY, fieldManager="cachelet", force="true")
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                raise ApiError(error.status, "its CRD is not installed; apply deploy/crds") from error
            raise
        self._owner = owner

    def _put(self, status: Json, running: bool, timeout: float = TIMEOUT) -> None:
        whole = {**status, "agent": resctrlnode.describe_agent(self._version, running, time.time())}
        path = path_of(API_VERSION, PLURAL, self._name, subresource="status")
        patch = [{"op": "add", "path": "/status", "value": whole}]  # a merge would keep what is gone
        self._api.request("PATCH", path, patch, content_type=Patch.JSON, timeout=timeout)
