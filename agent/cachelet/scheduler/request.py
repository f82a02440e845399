"""What a pod or a reservation's template asks of a node."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from cachelet.kube.reservations import CACHE, SLOTS, WAYS
from cachelet.pod import Pod
from cachelet.policy import annotations, container_keys, goresctrl, koordinator
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.workloads import Workload, workloads_of

_REQUEST_KEYS = (
    koordinator.ANNOTATION,
    annotations.CLASS,
    annotations.CACHE,
    annotations.BANDWIDTH,
    annotations.EXCLUSIVE,
)


def has_request(pod: Pod, with_goresctrl: bool) -> bool:
    """Whether a pod or one of its containers has a request of its own. One that has none passes everywhere."""
    keys = container_keys.split(pod.annotations, with_goresctrl)
    return bool(pod.over_limit) or any(
        key in _REQUEST_KEYS or goresctrl.names_class(key, value)
        for own in (keys.of_pod, *keys.by_container.values())
        for key, value in annotations.relevant(own, with_goresctrl).items()
    )


def without_progress(pod: Pod) -> Pod:
    """A pod's progress must not count as a change, unless it ends a container that may have a slot."""
    containers = pod.containers if container_keys.has_container_keys(pod.annotations) else ()
    return replace(pod, started=False, containers=tuple(replace(container, ids=()) for container in containers))


def request_key(pod: Pod) -> Hashable:
    """Pods of one namespace with equal keys get the same result on every node."""
    given = annotations.relevant(pod.annotations).items()
    theirs = (item for item in pod.annotations.items() if goresctrl.is_key(item[0]))
    containers = without_progress(pod).containers
    return frozenset((*given, *theirs)), containers, koordinator.qos_class(pod), pod.over_limit, pod.priority


def resolve_workloads(policy: Policy, pod: Pod, reserving: bool) -> tuple[Workload, ...]:
    """A reservation is in no namespace, so no namespace's rule applies to it."""
    return workloads_of(_without_namespaces(policy) if reserving else policy, pod)


@lru_cache(maxsize=256)
def _without_namespaces(policy: Policy) -> Policy:
    return Policy(replace(policy.config, namespaces=()), policy.hardware, policy.unavailable)


def slot_requests(workloads: Iterable[Workload]) -> list[ResolvedRequest]:
    """The requests that no class's group, ceiling's group or default group serves."""
    return [workload.request for workload in workloads if workload.request.static_group is None]


def reserved_request(template: Sequence[Workload]) -> ResolvedRequest:
    """What a reservation's one slot is for."""
    return next(iter(slot_requests(template)), template[0].request)


def amounts(policy: Policy, request: ResolvedRequest) -> dict[str, int]:
    """What a group for this request takes: a slot, exclusive ways, and the bytes that it may fill of an L3 domain."""
    lines, ways = request.allocation.nominal, request.exclusive_ways
    sizes = (
        (ways or mask.bit_count()) * cache.way_bytes.get(domain, 0)
        for cache in policy.hardware.level("L3")
        for domain, mask in lines[cache.name].items()
    )
    return {SLOTS: 1, WAYS: ways, CACHE: max(sizes, default=0)}
