"""The extender's four verbs."""

from collections.abc import Callable, Container
from dataclasses import replace

from cachelet.api.extender import ErrorResult, ExtenderPreemptionResult
from cachelet.errors import OperationError
from cachelet.kube.api import Json
from cachelet.pod import Pod
from cachelet.scheduler import protocol
from cachelet.scheduler.binder import Binder
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine, summarize
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.records import subject_of
from cachelet.scheduler.waiting import WaitingPods
from cachelet.service.http import Verb
from cachelet.service.recent import Recent

_CYCLES_BYTES = 64 << 20
_MAX_INTERNED_NAMES = 50_000


class Extender:
    """Each verb raises InputError for a malformed request."""

    def __init__(
        self,
        cluster: Cluster,
        engine: Engine,
        binder: Binder,
        waiting: WaitingPods,
        why_inactive: Callable[[], list[str]],
        report_failure: Callable[[Failure], object],
    ) -> None:
        self._cluster, self._engine, self._binder, self._waiting = cluster, engine, binder, waiting
        self._why_inactive, self._report_failure = why_inactive, report_failure
        self._cycles: Recent[str, Cycle] = Recent(_CYCLES_BYTES)  # by uid, from a pod's filter to its bind
        self._interned_names: dict[str, str] = {}
        self.verbs: dict[str, Verb] = {
            verb.__name__: verb for verb in (self.filter, self.prioritize, self.bind, self.preempt)
        }

    def filter(self, data: bytes) -> bytes:
        request = self._read_candidates(data)
        cycle = self._new_cycle(request.pod, request.manifest)
        size = protocol.estimated_bytes(request.manifest)
        try:
            self._check_active()
            with self._cluster.lock:
                left, refusals = self._engine.filter(cycle, request.nodes)
                self._cycles.pop(cycle.subject.uid)
                if left:
                    self._waiting.discard(cycle.subject.uid)
                    self._cycles.put(cycle.subject.uid, cycle, size)
                elif refusals:
                    self._waiting.add(cycle, refusals)
                    self._extend_nomination(cycle, refusals)
        except OperationError as error:
            return _error_reply(error)
        if refusals and not left:
            self._report_failure(Failure(FailureKind.NO_NODE, cycle, summarize(refusals), refusals))
        return protocol.encode(protocol.filter_reply(request, left, refusals))

    def prioritize(self, data: bytes) -> bytes:
        request = self._read_candidates(data)
        self._check_active()
        with self._cluster.lock:
            cycle = self._cycles.get(request.manifest["metadata"]["uid"])
            if cycle is None or cycle.manifest != request.manifest:  # We were restarted since its filter.
                cycle = self._new_cycle(request.pod, request.manifest)
                self._engine.filter(cycle, ())
            means = self._engine.score(cycle, request.nodes)
        return protocol.encode(protocol.priority_reply(request.nodes, means))

    def bind(self, data: bytes) -> bytes:
        subject, node = protocol.read_binding(data)
        try:
            self._check_active()
            with self._cluster.lock:
                earlier = self._cycles.pop(subject.uid)
            self._binder.bind(subject, node, earlier)
        except OperationError as error:
            return _error_reply(error)
        return protocol.encode(ErrorResult())

    def preempt(self, data: bytes) -> bytes:
        """Leaves out the nodes that we would refuse even with the victims gone."""
        request = protocol.read_preemption(data)
        self._check_active()
        cycle, kept = self._new_cycle(request.pod, request.manifest), {}
        with self._cluster.lock:
            if self._cluster.nominations.extended_on(cycle.subject.uid):  # Its earlier victims will be enough.
                return protocol.encode(ExtenderPreemptionResult({}))
        for node, victims in request.victims.items():
            trial = replace(cycle, evicted=frozenset(pod.uid for pod in victims.pods or ()), state={})
            with self._cluster.lock:
                if self._engine.filter(trial, [node])[0]:
                    kept[node] = victims
        return protocol.encode(ExtenderPreemptionResult(kept))

    def _extend_nomination(self, cycle: Cycle, refused: Container[str]) -> None:
        """If only pods that are leaving keep this one off its nominated node, that node stays its own."""
        node = (cycle.manifest.get("status") or {}).get("nominatedNodeName")
        if isinstance(node, str) and node in refused and (record := self._cluster.pods.get(cycle.subject.uid)):
            trial = replace(cycle, evicted=self._cluster.leaving(node), state={})
            if self._engine.filter(trial, [node])[0]:
                self._cluster.nominations.extend(record, node)

    def _check_active(self) -> None:
        if problems := self._why_inactive():
            raise OperationError(f"the extender is not ready: {problems[0]}")

    def _new_cycle(self, pod: Pod, manifest: Json) -> Cycle:
        return Cycle(pod, manifest, subject_of(manifest), self._cluster)

    def _read_candidates(self, data: bytes) -> protocol.Candidates:
        """The names are interned, so that each look-up by node compares pointers rather than text."""
        request = protocol.read_candidates(data)
        if len(self._interned_names) > _MAX_INTERNED_NAMES:
            self._interned_names = {}
        return request._replace(nodes=list(map(self._interned_names.setdefault, request.nodes, request.nodes)))


def _error_reply(error: OperationError) -> bytes:
    return protocol.encode(ErrorResult(protocol.format_reason(str(error))))
