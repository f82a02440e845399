"""The API server as a source of pods: the watch of a node's pods, turned into reports to the dispatcher."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cachelet.hooks.dispatcher import Dispatcher
from cachelet.kube.api import Api, path_of
from cachelet.kube.fair_share import FairShare
from cachelet.kube.pods import UNFINISHED, ApiPod, read_pod
from cachelet.kube.watch import Watch
from cachelet.pod import Source
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore

log = logging.getLogger(__name__)


class PodSource:
    def __init__(
        self,
        api: Api,
        node: str,
        dispatcher: Dispatcher,
        status: StatusStore,
        on_change: Callable[[str, ApiPod | None], object],
        loop: EventLoop,
    ) -> None:
        """`on_change` is given a pod's uid and its object, or None, once the dispatcher knows of the change."""
        self._host, self._dispatcher, self._status, self._on_change = api.host, dispatcher, status, on_change
        self._pods: dict[str, ApiPod] = {}  # by the uid that the runtime knows
        self.watch = Watch(
            api,
            path_of("v1", "pods"),
            partial(read_pod, keep=dispatcher.reads),
            FairShare(self, lambda item, pod: replace(item, pod=pod), loop),
            fields=f"spec.nodeName={node},{UNFINISHED}",
            on_problem=self._link_changed,
        )
        dispatcher.link_changed(Source.API, False, self.watch.problem)

    def missing(self) -> str:
        """Why the pods are not known; empty if they are."""
        return "" if self.watch.synced.is_set() else f"the pods are not known yet: {self.watch.problem}"

    def listed(self, items: list[ApiPod]) -> None:
        pods: dict[str, ApiPod] = {}
        for item in sorted(items, key=lambda item: (item.mirror, item.pod.created)):
            if not item.finished and self._is_genuine(item, pods):
                pods[item.pod.uid] = item
        self._dispatcher.synchronize(Source.API, [item.pod for item in pods.values()])
        for uid, item in pods.items():
            if uid in self._pods:
                self._place_new_containers(item)
        before, self._pods = self._pods, pods
        for uid in before | pods:
            self._on_change(uid, pods.get(uid))

    def changed(self, item: ApiPod) -> None:
        if item.finished:
            self.deleted(item)
        elif self._is_genuine(item, self._pods):
            self._dispatcher.pod_running(Source.API, item.pod)
            self._place_new_containers(item)
            self._pods[item.pod.uid] = item
            self._on_change(item.pod.uid, item)

    def deleted(self, item: ApiPod) -> None:
        uid = item.pod.uid
        if (known := self._pods.get(uid)) and known.uid == item.uid:
            del self._pods[uid]
            self._dispatcher.pod_stopped(Source.API, uid)
            self._on_change(uid, None)

    def _link_changed(self, problem: str) -> None:
        self._status.set_problems("pod watch", [problem])
        self._dispatcher.link_changed(Source.API, not problem, problem or self._host)

    def _place_new_containers(self, item: ApiPod) -> None:
        """Without a runtime hook, only the pod's status tells that a container has started."""
        known = self._pods.get(item.pod.uid)
        if self._status.placement_is_late() and item.running.difference(known.running if known else ()):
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
