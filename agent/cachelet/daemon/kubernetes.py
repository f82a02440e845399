"""The agent's Kubernetes side: four watches come in, and conditions, events and the ResctrlNode go out."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

from cachelet.daemon.options import Options
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.kube.api import Api, Json
from cachelet.kube.conditions import Conditions
from cachelet.kube.events import Events
from cachelet.kube.guard_events import GuardEvents
from cachelet.kube.node_reservations import NodeReservations
from cachelet.kube.node_throttles import NodeThrottles
from cachelet.kube.own_node import Node, OwnNode
from cachelet.kube.publisher import Publisher
from cachelet.kube.source import PodSource
from cachelet.kube.viewers import Viewers
from cachelet.reload.live_config import LiveConfig
from cachelet.service.http import Route
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore

log = logging.getLogger(__name__)

_LABELS_TIMEOUT = 3.0
_THROTTLES_TIMEOUT = 1.0


class Kubernetes:
    def __init__(
        self, options: Options, loop: EventLoop, config: LiveConfig, dispatcher: Dispatcher, status: StatusStore
    ) -> None:
        """Raises InputError for unusable credentials. Nothing else that the API server does can stop the agent."""

        def problem_of(part: str) -> Callable[[str], None]:
            return lambda problem: status.set_problems(part, [problem])

        self._options, self._loop, self._config = options, loop, config
        self._api, name = (api := Api(options.kubeconfig)), options.kubernetes_node
        self._events = Events(api, "cachelet", name, problem_of("events"))
        GuardEvents(name, status, self._events)
        self._conditions = Conditions(api, status, self._events)
        self._pods = pods = PodSource(api, name, dispatcher, status, self._conditions.object_changed, loop)
        self._publisher = Publisher(api, name, status, lambda: not (pods.missing() or dispatcher.stuck()))
        self._node = OwnNode(api, name, self._node_changed, problem_of("Node watch"))
        self._reservations = NodeReservations(api, name, dispatcher.reserve, problem_of("reservation watch"))
        # A simulated node starts afresh, so it must neither use nor overwrite a real one's file.
        socket = None if options.simulate else options.socket
        self._throttles = NodeThrottles(api, name, socket, dispatcher, status, loop)

    def start(self, running: ExitStack) -> None:
        """Call this on the loop's thread. It waits a moment for the Node's labels if the config depends on them."""
        throttles = self._throttles
        throttles.restore()
        for part in (throttles.watch, self._pods.watch, self._node.watch, self._reservations.watch, self._events):
            part.start()
            running.callback(part.stop)
        for writer in (self._conditions.queue, self._publisher, throttles.keeper.queue):
            writer.start()
            running.callback(writer.stop)
        throttles.answered.wait(_THROTTLES_TIMEOUT)  # If their file was lost, the first plan would lift them.
        if self._config.pending and self._node.watch.synced.wait(_LABELS_TIMEOUT) and (node := self._node.node):
            self._set_labels(node.labels)
        elif self._config.pending and throttles.node_labels is not None:
            self._set_labels(throttles.node_labels)  # While the config is pending, no throttle can be lifted.
        log.info("watching the pods of the node %s at %s", self._options.kubernetes_node, self._api.host)

    def routes(self, status: Callable[[], Json], usage: Callable[[], Json]) -> dict[str, Route]:
        """The pages that `kubectl cachelet` reads."""
        namespace = self._options.viewer_namespace
        return Viewers(self._api, namespace).routes(status, usage) if namespace else {}

    def missing(self) -> list[str]:
        """What keeps the agent from being ready."""
        return list(filter(None, (self._pods.missing(), self._node.missing())))

    def _node_changed(self, node: Node | None) -> None:
        if node:  # Without a Node the last labels stay, as its pods may still be running.
            self._loop.submit(partial(self._set_labels, node.labels))
        self._publisher.set_owner(node.uid if node else "")

    def _set_labels(self, labels: Mapping[str, str]) -> None:
        self._config.set_labels({**self._options.node_labels, **labels})
        self._throttles.store_node_labels(labels)
