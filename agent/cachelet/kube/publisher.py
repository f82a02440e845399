"""Keeps this node's ResctrlNode up to date: on each change, and else at each heartbeat."""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus

from msgspec import UNSET
from msgspec.structs import replace

from cachelet.api.document import to_json
from cachelet.api.guard import GuardSummary
from cachelet.api.resctrlnode import RUNNING, STOPPED, AgentInfo, ResctrlNodeStatus
from cachelet.api.status import NodeStatus
from cachelet.kube.api import TIMEOUT, Api, ApiError, Patch, format_time, path_of
from cachelet.kube.resctrlnode import HEARTBEAT, KIND, PLURAL
from cachelet.kube.write_queue import WriteQueue
from cachelet.policy.config import API_VERSION
from cachelet.status.probes import node_problems
from cachelet.status.store import NODE, StatusStore

log = logging.getLogger(__name__)

_DEBOUNCE = 0.05
_EXIT_TIMEOUT = 1.0  # how long a write may hold up the exit


def resctrl_node_status(status: NodeStatus) -> ResctrlNodeStatus:
    """It has no heartbeat time yet, so that two of them are equal while nothing changes."""
    return ResctrlNodeStatus(
        agent=AgentInfo(status.version, RUNNING, "", HEARTBEAT),
        mode=status.mode,
        simulated=status.simulated,
        placement=status.kubernetes.placement if status.kubernetes else "",
        problems=node_problems(status),
        resctrl=status.resctrl,
        config=status.planner.config,
        config_hash=status.config.hash,
        slots=status.slots,
        exclusive_ways=status.exclusive_ways,
        guard=GuardSummary(status.guard.mode, status.guard.phase) if status.guard else UNSET,
        hardware=status.hardware,
        groups=status.planner.groups,
    )


class Publisher:
    def __init__(self, api: Api, name: str, status: StatusStore, may_publish: Callable[[], bool]) -> None:
        """`may_publish` is false while the status would mislead a scheduler. Heartbeats are then missed too."""
        self._api, self._name, self._status, self._may_publish = api, name, status, may_publish
        self._node_uid = ""
        self._owner = ""  # the uid of the Node that the object is known to exist for
        self._written: ResctrlNodeStatus | None = None
        self._written_at = 0.0
        self._queue: WriteQueue[str] = WriteQueue(
            f"the {KIND}",
            self._write,
            per_second=1,
            burst=20,
            on_problem=lambda problem: status.set_problems(KIND, [problem]),
        )
        status.subscribe(self._status_changed)

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop(_EXIT_TIMEOUT)
        if self._written and not self._queue.problem:
            try:
                self._put(self._written, STOPPED, _EXIT_TIMEOUT)
            except ApiError as error:
                log.info("cannot mark the %s as stopped: %s", KIND, error)

    def set_owner(self, node_uid: str) -> None:
        """Empty while there is no Node."""
        self._node_uid = node_uid
        self._status_changed(NODE)

    def _status_changed(self, uid: str) -> None:
        if uid == NODE:
            self._queue.add(self._name, _DEBOUNCE)

    def _write(self, name: str) -> bool:
        owner, node = self._node_uid, self._status.node(with_pods=False)
        status = resctrl_node_status(node)
        wait = self._written_at + HEARTBEAT - time.monotonic()
        unchanged = wait > 0 and (owner, status) == (self._owner, self._written)
        if unchanged or not (owner and node.planner.confirmed and self._may_publish()):
            self._queue.add(name, wait if wait > 0 else HEARTBEAT)
            return False
        self._written = None  # A write without an answer may have happened.
        try:
            if owner != self._owner:
                self._create(owner)
            self._put(status, RUNNING)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._create(owner)
            self._put(status, RUNNING)
        self._written, self._written_at = status, time.monotonic()
        self._queue.add(name, HEARTBEAT)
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

    def _put(self, status: ResctrlNodeStatus, state: str, timeout: float = TIMEOUT) -> None:
        agent = replace(status.agent, state=state, heartbeat_time=format_time(time.time()))
        path = path_of(API_VERSION, PLURAL, self._name, subresource="status")
        # A merge patch would keep what is gone.
        patch = [{"op": "add", "path": "/status", "value": to_json(replace(status, agent=agent))}]
        self._api.request("PATCH", path, patch, content_type=Patch.JSON, timeout=timeout)
