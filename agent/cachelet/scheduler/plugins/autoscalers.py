"""Annotations for Cluster Autoscaler, Karpenter and the descheduler, which simulate scheduling without extenders."""

from collections.abc import Mapping
from http import HTTPStatus

from cachelet.kube.api import ApiError, path_of
from cachelet.kube.write_queue import WriteQueue
from cachelet.policy.fields import Field
from cachelet.scheduler.context import Context
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.records import NODE_PROTECTION, PROTECTED_BY_US
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import resolve_workloads, slot_requests
from cachelet.scheduler.storage.claims import claims_of
from cachelet.scheduler.storage.volume import LOCAL_ONLY, is_set

_POD_PROTECTION = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": "true",
}
_CONSTRAINED, _EXCLUSIVE, _NONE = "Constrained", "Exclusive", "None"
_RETRY_PAUSE = 0.25


class AutoscalerProtection:
    """Protects a pod that may only seem to fit elsewhere, and a node that only seems to be empty."""

    def __init__(self, parameters: Field, context: Context) -> None:
        parameters.only("pods", "nodes")
        pods, nodes = parameters["pods"], parameters["nodes"]
        self._pods = pods.choice((_CONSTRAINED, _EXCLUSIVE, _NONE)) if pods else _CONSTRAINED
        enabled = nodes.boolean() if nodes else True
        if context.shared_service(NodeProtector, lambda: NodeProtector(context, enabled)).enabled != enabled:
            raise parameters.error("all `autoscaler-protection` plugins must have the same `nodes`")

    def pre_bind(self, cycle: Cycle, node: str) -> None:
        own = cycle.manifest["metadata"].get("annotations") or {}
        held_by_volume = self._pods == _CONSTRAINED and is_set(own, LOCAL_ONLY) and claims_of(cycle.manifest)
        if held_by_volume or self._needs_capacity(cycle, node):
            cycle.binding_annotations |= {key: value for key, value in _POD_PROTECTION.items() if key not in own}

    def _needs_capacity(self, cycle: Cycle, node: str) -> bool:
        cluster = cycle.cluster
        with cluster.lock:
            if self._pods == _NONE or node in cluster.observing or not cluster.has_request(cycle.pod):
                return False
            if isinstance(info := cluster.node_info(node), Refusal):
                return False
            requests = slot_requests(resolve_workloads(info.layout.policy, cycle.pod, reserving=False))
        return any(request.exclusive_ways or self._pods == _CONSTRAINED for request in requests)


def node_patch(annotations: Mapping[str, str], protect: bool) -> dict[str, str | None]:
    """The annotations to set, or with None to remove. One that somebody else has set is never touched."""
    ours = [key for key in annotations.get(PROTECTED_BY_US, "").split(",") if key in NODE_PROTECTION]
    if protect:
        missing = [key for key in NODE_PROTECTION if key not in annotations]
        marker = {PROTECTED_BY_US: ",".join(sorted({*ours, *missing}))} if missing else {}
        return {**dict.fromkeys(missing, "true"), **marker}
    unedited = [key for key in ours if annotations.get(key) == "true"]
    return dict.fromkeys((*unedited, PROTECTED_BY_US)) if PROTECTED_BY_US in annotations else {}


class NodeProtector:
    """Annotates a node while it holds a reservation. If it is not `enabled`, it only removes what it once added."""

    def __init__(self, context: Context, enabled: bool) -> None:
        self._context, self._cluster, self.enabled = context, context.cluster, enabled
        self._queue: WriteQueue[str] = WriteQueue("the annotations of nodes", self._reconcile, per_second=10, burst=50)
        self._cluster.subscribe(on_node=self._node_changed)

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop()

    def _needs_protection(self, node: str) -> bool:
        return self.enabled and any(not found.ended for found in self._cluster.reserved_on(node))

    def _is_outdated(self, node: str) -> bool:
        record = self._cluster.nodes.get(node)
        return bool(record and node_patch(record.annotations, self._needs_protection(node)))

    def _node_changed(self, node: str) -> None:
        if self._is_outdated(node):
            self._queue.add(node)

    def _reconcile(self, node: str) -> bool:
        if not self._context.active():  # The reservations may not be known yet.
            self._queue.add(node, _RETRY_PAUSE)
            return False
        with self._cluster.lock:
            if not self._is_outdated(node):
                return False
            protect = self._needs_protection(node)
        api, path = self._context.api, path_of("v1", "nodes", node)
        try:
            metadata = api.get(path)["metadata"]
            if patch := node_patch(metadata.get("annotations") or {}, protect):
                api.patch(path, {"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": patch}})
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                self._queue.add(node, _RETRY_PAUSE)
            elif error.status != HTTPStatus.NOT_FOUND:
                raise
        return True
