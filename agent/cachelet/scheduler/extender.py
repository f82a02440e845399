"""The extender's four verbs."""

from collections.abc import Callable
from dataclasses import replace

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

_REMEMBERED = 4096  # cycles between their filter and their bind
_NAMES = 50_000


class Extender:
    """Each verb raises InputError for a malformed request."""

    def __init__(
        self, cluster: Cluster, engine: Engine, binder: Binder, waiting: WaitingPods, missing: Callable[[], list[str]]
    ) -> None:
        self._cluster, self._engine, self._binder = cluster, engine, binder
        self._waiting, self._missing = waiting, missing
        self._cycles: dict[str, Cycle] = {}  # the most recent last
        self._names: dict[str, str] = {}
        self.verbs: dict[str, Verb] = {
            "filter": lambda data: protocol.encode(self.filter(data)),
            "prioritize": lambda data: protocol.encode(self.prioritize(data)),
            "bind": lambda data: protocol.encode(self.bind(data)),
            "preempt": lambda data: protocol.encode(self.preempt(data)),
        }

    def _check_ready(self) -> None:
        if missing := self._missing():
            raise OperationError(f"the extender is not ready: {missing[0]}")

    def _cycle(self, pod: Pod, manifest: Json) -> Cycle:
        return Cycle(pod, manifest, subject_of(manifest), self._cluster)

    def _candidates(self, data: bytes) -> protocol.Candidates:
        """With one object for each name, every table by node is read without comparing text."""
        request = protocol.read_candidates(data)
        if len(self._names) > _NAMES:
            self._names = {}
        return request._replace(nodes=list(map(self._names.setdefault, request.nodes, request.nodes)))

    def filter(self, data: bytes) -> Json:
        request = self._candidates(data)
        cycle = self._cycle(request.pod, request.manifest)
        try:
            self._check_ready()
            with self._cluster.lock:
                left, refusals = self._engine.filter(cycle, request.nodes)
                self._cycles.pop(cycle.subject.uid, None)
                if left:
                    self._remember(cycle)
                elif refusals:
                    self._waiting.add(cycle, refusals)
        except OperationError as error:
            return {"Error": protocol.spell(str(error))}
        if refusals and not left:
            self._engine.on_failure(Failure(FailureKind.NO_NODE, cycle, summarize(refusals), refusals))
        return protocol.filter_reply(request, left, refusals)

    def _remember(self, cycle: Cycle) -> None:
        self._waiting.discard(cycle.subject.uid)
        self._cycles[cycle.subject.uid] = cycle
        if len(self._cycles) > _REMEMBERED:
            del self._cycles[next(iter(self._cycles))]

    def prioritize(self, data: bytes) -> protocol.Encoded:
        request = self._candidates(data)
        self._check_ready()
        with self._cluster.lock:
            cycle = self._cycles.get(request.manifest["metadata"]["uid"])
            if cycle is None or cycle.manifest != request.manifest:  # we were restarted since its filter
                cycle = self._cycle(request.pod, request.manifest)
                self._engine.filter(cycle, ())
            means = self._engine.score(cycle, request.nodes)
        return protocol.priority_reply(request.nodes, means)

    def bind(self, data: bytes) -> Json:
        subject, node = protocol.read_binding(data)
        try:
            self._check_ready()
            with self._cluster.lock:
                earlier = self._cycles.pop(subject.uid, None)
            self._binder.bind(subject, node, earlier)
        except OperationError as error:
            return {"Error": protocol.spell(str(error))}
        return {"Error": ""}

    def preempt(self, data: bytes) -> Json:
        """Leaves out the nodes that we would refuse even with the victims gone."""
        request = protocol.read_preemption(data)
        self._check_ready()
        cycle, kept = self._cycle(request.pod, request.manifest), {}
        for node, victims in request.victims.items():
            trial = replace(cycle, evicted=frozenset(pod["UID"] for pod in victims["Pods"]), state={})
            with self._cluster.lock:
                if self._engine.filter(trial, [node])[0]:
                    kept[node] = victims
        return {"NodeNameToMetaVictims": kept}
