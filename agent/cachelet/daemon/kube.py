"""The agent's Kubernetes side, wired together: three watches in; conditions, events and the ResctrlNode out."""

import logging
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from cachelet.daemon import probes
from cachelet.daemon.reservations import NodeReservations
from cachelet.kube import resctrlnode
from cachelet.kube.api import Api, Json, path_of
from cachelet.kube.conditions import Conditions
from cachelet.kube.events import Events
from cachelet.kube.pods import UNFINISHED, read_pod
from cachelet.kube.publisher import Publisher
from cachelet.kube.source import PodSource, placement_is_late
from cachelet.kube.watch import Watch
from cachelet.pod import Source

if TYPE_CHECKING:
    from cachelet.daemon.agent import Agent

log = logging.getLogger(__name__)

_LABEL_PATIENCE = 3.0
_LATE = (
    "placement is late: without NRI a container runs for a moment before it is confined; "
    "turn NRI on in the container runtime"
)


def start(agent: "Agent", running: ExitStack) -> None:
    """Raises InputError for unusable credentials. Nothing else that the API server does can stop the agent."""
    Kubernetes(agent).start(running)


class _Node(NamedTuple):
    uid: str
    labels: Mapping[str, str]

    @classmethod
    def read(cls, found: Json) -> "_Node":
        return cls(found["metadata"]["uid"], found["metadata"].get("labels") or {})


class _OwnNode:
    """Consumes the watch of one Node."""

    def __init__(self, on_change: Callable[[_Node | None], object]) -> None:
        self._on_change = on_change
        self.node: _Node | None = None

    def listed(self, items: list[_Node]) -> None:
        self.node = items[0] if items else None
        self._on_change(self.node)

    def changed(self, item: _Node) -> None:
        if item != self.node:
            self.listed([item])

    def deleted(self, item: _Node) -> None:
        self.listed([])


class Kubernetes:
    def __init__(self, agent: "Agent") -> None:
        self._agent, dispatcher = agent, agent.dispatcher
        self.name = agent.options.node_name or socket.gethostname().lower()
        self.api = api = Api(agent.options.kubeconfig)
        self.events = Events(api, "cachelet", self.name)
        self._conditions = Conditions(api, dispatcher, self.events, lambda uid: self._source.pods.get(uid))
        self._source: PodSource = PodSource(dispatcher, self._conditions.look_at)
        self._publisher = Publisher(api, self.name, self._describe)
        self._own = _OwnNode(self._node_changed)
        self._pods = Watch(
            api,
            path_of("v1", "pods"),
            partial(read_pod, keep=tuple(prefix for hook in dispatcher.hooks for prefix in hook.reads)),
            self._source,
            fields=f"spec.nodeName={self.name},{UNFINISHED}",
            on_trouble=self._link_changed,
        )
        self._nodes = Watch(api, path_of("v1", "nodes"), _Node.read, self._own, fields=f"metadata.name={self.name}")
        self._watches = (self._pods, self._nodes, NodeReservations(api, self.name, dispatcher).watch)
        self._queues = (self.events.queue, self._conditions.queue, self._publisher.queue)

    def start(self, running: ExitStack) -> None:
        agent = self._agent
        agent.dispatcher.listeners.append(self._changed)
        agent.readiness.append(self._missing)
        agent.warnings.append(self._problems)
        agent.status_parts.append(self._add_status)
        agent.warning_sinks.append(self._warn)
        self._link_changed(self._pods.trouble)
        for watch in self._watches:
            watch.start()
            running.callback(watch.stop)
        if agent.config.pending and self._nodes.synced.wait(_LABEL_PATIENCE) and (node := self._own.node):
            self._set_labels(node)
        for queue in self._queues:
            agent.loop.submit(queue.start)  # by then the hooks have seen the node
            running.callback(queue.stop)
        running.callback(self._publisher.stop)
        log.info("watching the pods of the node %s at %s", self.name, self.api.host)

    def _link_changed(self, trouble: str) -> None:
        self._agent.dispatcher.link_changed(Source.API, not trouble, trouble or self.api.host)

    def _node_changed(self, node: _Node | None) -> None:
        if node:
            self._agent.loop.submit(partial(self._set_labels, node))
        else:  # the last labels stay, as its pods may still be running
            log.warning("%s", self._no_node())
        self._publisher.set_owner(node.uid if node else "")

    def _set_labels(self, node: _Node) -> None:
        self._agent.config.set_labels({**self._agent.options.node_labels, **node.labels})
        self._publisher.refresh()

    def _no_node(self) -> str:
        return f"there is no Node named {self.name}; check --node-name"

    def _changed(self, uid: str) -> None:
        if uid:
            self._conditions.look_at(uid)
        else:
            self._publisher.refresh()

    def _warn(self, uid: str, reason: str, message: str) -> None:
        if found := self._source.pods.get(uid):
            self.events.emit(found.subject, reason, message, warning=True)

    def _describe(self) -> Json | None:
        """None while it would mislead a scheduler. A stuck agent thus misses its heartbeats."""
        agent = self._agent
        if not self._pods.synced.is_set() or agent.config.pending or not agent.healthy():
            return None
        view = agent.resctrl.manager.node
        if view.layout.policy.config != agent.config.config:  # the hook has yet to take it
            return None
        return {
            **resctrlnode.describe(view.layout, view.schemata),
            "simulated": agent.options.simulate,
            "placement": self._placement(),
            "problems": probes.node_problems(agent),
        }

    def _placement(self) -> str:
        return "Late" if placement_is_late(self._agent.dispatcher) else "AtStart"

    def _missing(self) -> list[str]:
        missing = [
            f"{what} not known yet: {watch.trouble}"
            for what, watch in (("the pods are", self._pods), ("the Node is", self._nodes))
            if not watch.synced.is_set()
        ]
        return missing or ([] if self._own.node else [self._no_node()])

    def _problems(self) -> list[str]:
        late = _LATE if placement_is_late(self._agent.dispatcher) else ""
        watches = (watch.trouble for watch in self._watches if watch.error)
        no_node = self._no_node() if self._nodes.synced.is_set() and not self._own.node else ""
        return list(filter(None, (late, *watches, no_node, *(queue.problem for queue in self._queues))))

    def _add_status(self, document: dict[str, Any]) -> None:
        document["kubernetes"] = {"node": self.name, "placement": self._placement()}
        document["problems"] = [*document.get("problems", ()), *self._problems()]
