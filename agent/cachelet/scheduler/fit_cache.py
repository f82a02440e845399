"""Cached results of the capacity check. For 5,000 nodes, the planner runs once for each class of equivalent nodes."""

from collections.abc import Callable, Hashable, Mapping
from fnmatch import fnmatchcase

from cachelet.pod import Pod
from cachelet.policy import annotations, limits
from cachelet.policy.cache import estimated_bytes
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.workloads import Workload
from cachelet.scheduler.node_info import FitResult, NodeInfo
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import request_key, resolve_workloads
from cachelet.service.recent import Recent

# A plain request's results for 5,000 nodes are taken for 128 KiB, so that about 256 of them fit.
_CAPACITY_BYTES = 32 << 20
_RESULTS_BYTES = 128 << 10
_MAX_CLASSES = 1024  # for each request

_NodeLookup = Callable[[str], NodeInfo | Refusal]


class FitCache:
    def __init__(self, look_up: _NodeLookup) -> None:
        self._look_up = look_up
        self._by_request: Recent[Hashable, _Results] = Recent(_CAPACITY_BYTES)
        self._namespace_globs: set[str] = set()

    def add_config(self, config: Config) -> None:
        """Call this before a node uses the config. Namespaces that no config tells apart share their results."""
        if new := {glob for rule in config.namespaces for glob in rule.patterns} - self._namespace_globs:
            self._namespace_globs |= new
            self._by_request = Recent(_CAPACITY_BYTES)

    def results(self, pod: Pod, reserving: bool = False) -> Mapping[str, FitResult]:
        """Index it with any node's name. With `reserving`, the pod is a reservation's template."""
        pod = limits.stripped(pod, annotations.READ_PREFIXES)
        matching = frozenset(glob for glob in self._namespace_globs if fnmatchcase(pod.namespace, glob))
        key = (matching, request_key(pod), reserving)
        if (results := self._by_request.get(key)) is None:
            results = _Results(self._look_up, pod, reserving)
        self._by_request.put(key, results, _RESULTS_BYTES + estimated_bytes(pod.annotations))
        return results

    def invalidate(self, node: str) -> None:
        for results in self._by_request.values():
            results.pop(node, None)


class _Results(dict[str, FitResult]):
    """The results of one request by node, each worked out when it is first read."""

    def __init__(self, look_up: _NodeLookup, pod: Pod, reserving: bool) -> None:
        self._look_up, self._pod, self._reserving = look_up, pod, reserving
        self._workloads: dict[Policy, tuple[Workload, ...]] = {}
        self._by_class: dict[Hashable, FitResult] = {}

    def __missing__(self, node: str) -> FitResult:
        info = self._look_up(node)
        if isinstance(info, Refusal):  # It is not kept, as a request can name any number of nodes that do not exist.
            return FitResult(info)
        policy = info.layout.policy
        if (workloads := self._workloads.get(policy)) is None:
            workloads = self._workloads[policy] = resolve_workloads(policy, self._pod, self._reserving)
        key = info.equivalence_class(workloads)
        if (result := self._by_class.get(key)) is None:
            result = info.check_template(self._pod) if self._reserving else info.check_pod(self._pod)
            if len(self._by_class) >= _MAX_CLASSES:
                self._by_class.clear()
            if key is not None:
                self._by_class[key] = result
        self[node] = result
        return result
