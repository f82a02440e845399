"""Remembered verdicts. A request over 5,000 nodes runs the planner only for kinds of node that it has not met."""

from collections.abc import Callable, Hashable, Mapping
from fnmatch import fnmatchcase

from cachelet.pod import Pod
from cachelet.policy import annotations, koordinator
from cachelet.policy.config import Config
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.scheduler.fit import NO_AGENT, Room, Verdict, demand_of

_REQUESTS = 256
_OUTLINES = 50_000
_WITHOUT_AGENT = Verdict(NO_AGENT)


class Verdicts:
    def __init__(self, room: Callable[[str], Room | None]) -> None:
        self._room = room
        self._by_request: dict[Hashable, _ByNode] = {}  # the most recent last
        self._by_outline: dict[Hashable, tuple[ResolvedRequest, Policy, Verdict]] = {}
        self._globs: set[str] = set()  # of the namespaces in every config met

    def meet(self, config: Config) -> None:
        """Call before a node has it. Namespaces that no config tells apart share their verdicts."""
        if new := {glob for rule in config.namespaces for glob in rule.patterns} - self._globs:
            self._globs |= new
            self._by_request.clear()

    def of(self, pod: Pod, reserving: bool = False) -> Mapping[str, Verdict]:
        """Index it with any node's name."""
        given = frozenset(annotations.relevant(pod.annotations).items())
        matching = frozenset(glob for glob in self._globs if fnmatchcase(pod.namespace, glob))
        key = (matching, koordinator.qos_class(pod), given, reserving)
        known = self._by_request.pop(key, None)
        self._by_request[key] = _ByNode(self._judge_for(pod, reserving)) if known is None else known
        if len(self._by_request) > _REQUESTS:
            del self._by_request[next(iter(self._by_request))]
        return self._by_request[key]

    def forget(self, node: str) -> None:
        for by_node in self._by_request.values():
            by_node.pop(node, None)

    def _judge_for(self, pod: Pod, reserving: bool) -> Callable[[str], Verdict]:
        demands: dict[Policy, ResolvedRequest] = {}

        def judge(node: str) -> Verdict:
            if (room := self._room(node)) is None:
                return _WITHOUT_AGENT
            policy = room.layout.policy
            demand = demands.get(policy) or demands.setdefault(policy, demand_of(policy, pod, reserving))
            tolerance = room.tolerance if demand.exclusive_ways else None
            key = (room.outline, id(demand), reserving, demand.allocation in room.joinable, tolerance)
            if (known := self._by_outline.get(key)) is None:
                if len(self._by_outline) >= _OUTLINES:
                    self._by_outline.clear()
                verdict = room.judge_template(pod) if reserving else room.judge_pod(pod)
                known = self._by_outline[key] = (demand, policy, verdict)  # kept alive, as the key has their ids
            return known[2]

        return judge


class _ByNode(dict[str, Verdict]):
    def __init__(self, judge: Callable[[str], Verdict]) -> None:
        self._judge = judge

    def __missing__(self, node: str) -> Verdict:
        verdict = self._judge(node)
        if verdict is not _WITHOUT_AGENT:  # a request can name any number of nodes that do not exist
            self[node] = verdict
        return verdict
