"""The API as a source of pods: turns the watch of a node's pods into reports to the dispatcher."""

import logging
from collections.abc import Callable

from cachelet.hooks.dispatcher import Dispatcher
from cachelet.kube.pods import ApiPod
from cachelet.pod import Source

log = logging.getLogger(__name__)


def placement_is_late(dispatcher: Dispatcher) -> bool:
    """Only NRI tells of a container before it runs. The proxy's hook comes just after."""
    link = dispatcher.links.get(Source.NRI)
    return not (link and link.connected)


class PodSource:
    def __init__(self, dispatcher: Dispatcher, on_change: Callable[[str], object]) -> None:
        """`on_change` is given a pod's uid once the dispatcher knows of the change."""
        self._dispatcher, self._on_change = dispatcher, on_change
        self.pods: dict[str, ApiPod] = {}  # by the uid that the runtime knows

    def listed(self, items: list[ApiPod]) -> None:
        pods: dict[str, ApiPod] = {}
        for item in sorted(items, key=lambda item: (item.mirror, item.pod.created)):
            if not item.finished and self._is_genuine(item, pods):
                pods[item.pod.uid] = item
        self._dispatcher.synchronize(Source.API, [item.pod for item in pods.values()])
        for uid, item in pods.items():
            if uid in self.pods:
                self._place_new_containers(item)
        before, self.pods = self.pods, pods
        for uid in before | pods:
            self._on_change(uid)

    def changed(self, item: ApiPod) -> None:
        if item.finished:
            self.deleted(item)
        elif self._is_genuine(item, self.pods):
            self._dispatcher.pod_running(Source.API, item.pod)
            self._place_new_containers(item)
            self.pods[item.pod.uid] = item
            self._on_change(item.pod.uid)

    def deleted(self, item: ApiPod) -> None:
        uid = item.pod.uid
        if (known := self.pods.get(uid)) and known.uid == item.uid:
            del self.pods[uid]
            self._dispatcher.pod_stopped(Source.API, uid)
            self._on_change(uid)

    def _place_new_containers(self, item: ApiPod) -> None:
        """Without a runtime hook, kubelet's status is the only word of a container's start."""
        known = self.pods.get(item.pod.uid)
        if placement_is_late(self._dispatcher) and item.running.difference(known.running if known else ()):
            self._dispatcher.container_starting(Source.API, item.pod)

    def _is_genuine(self, item: ApiPod, others: dict[str, ApiPod]) -> bool:
        """Anybody can call a pod the mirror of any uid, which would let their annotations throttle that pod."""
        if not item.mirror:
            return True
        other = others.get(item.pod.uid)
        known = other.pod if other else self._dispatcher.pod(item.pod.uid)
        if known is None or known.key == item.pod.key:
            return True
        log.warning("%s: ignored, as it claims to be the mirror of %s", item.pod.key, known.key)
        return False
