"""The scheduler's cache of the cluster: what the watches report, and the pods that are assumed to be bound.

Nothing is counted by increments. A node's capacity is planned anew from its pods whenever anything on it changes.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from cachelet.kube.events import Subject
from cachelet.kube.reservations import CacheReservation, by_age
from cachelet.pod import Pod
from cachelet.resctrl import names
from cachelet.scheduler.fit_cache import FitCache
from cachelet.scheduler.node_info import NodeInfo
from cachelet.scheduler.nominations import Nominations
from cachelet.scheduler.records import AgentRecord, NodeRecord, PodRecord
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import has_request

log = logging.getLogger(__name__)

T = TypeVar("T")

_NO_AGENT = Refusal("no agent is running on the node")

_KeyHandler = Callable[[str], object]
_PodHandler = Callable[[PodRecord | None, PodRecord | None], object]


class AssumedPod(NamedTuple):
    """A pod that counts as bound, from before its Binding is sent until the outcome is known."""

    subject: Subject
    pod: Pod
    node: str
    reservation: str = ""  # the uid of the one that it takes over


class Cluster:
    """Every use needs `lock`. Plugins and subscribers are called with it held."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.nodes: dict[str, NodeRecord] = {}
        self.agents: dict[str, AgentRecord] = {}
        self.pods: dict[str, PodRecord] = {}  # all that have not finished, by uid
        self.assumed: dict[str, AssumedPod] = {}  # by uid
        self.reservations: dict[str, CacheReservation] = {}  # by uid
        self.observing: set[str] = set()  # the nodes whose agent last reported the mode Observe
        self.fit_cache = FitCache(self.node_info)
        self.nominations = Nominations(self._changed)
        self._node_handlers: list[_KeyHandler] = [self.fit_cache.invalidate]
        self._pod_handlers: list[_PodHandler] = [self.nominations.update]
        self._reservation_handlers: list[_KeyHandler] = []
        self._live: set[str] = set()  # the nodes whose agent sends heartbeats
        self._reading_goresctrl: set[str] = set()  # the nodes whose config has goresctrlAnnotations
        self._bound: dict[str, dict[str, Pod]] = {}  # by node, then uid
        self._reserved: dict[str, dict[str, CacheReservation]] = {}
        self._replicas: dict[str, dict[str, CacheReservation]] = {}  # by the first replica's uid
        self._node_infos: dict[str, NodeInfo] = {}
        # While these live, their pods' requests stay resolved. So one edit does not have a whole node parsed again.
        self._outdated_infos: dict[str, NodeInfo] = {}

    def subscribe(
        self,
        on_node: _KeyHandler | None = None,
        on_pod: _PodHandler | None = None,
        on_reservation: _KeyHandler | None = None,
    ) -> None:
        """Like an informer's AddEventHandler. A subscriber calls this in its own constructor.

        `on_node` gets the name of a node on which anything changed, `on_pod` a pod before and after, and
        `on_reservation` the uid of one that changed, or that has a replica which did.
        """
        if on_node:
            self._node_handlers.append(on_node)
        if on_pod:
            self._pod_handlers.append(on_pod)
        if on_reservation:
            self._reservation_handlers.append(on_reservation)

    def labels(self, node: str) -> Mapping[str, str]:
        record = self.nodes.get(node)
        return record.labels if record else {}

    def has_request(self, pod: Pod) -> bool:
        """Whether the pod asks for something that some node would read."""
        return has_request(pod, bool(self._reading_goresctrl))

    def node_info(self, node: str, evicted: frozenset[str] = frozenset()) -> NodeInfo | Refusal:
        """The node as its agent will lay it out without the `evicted` pods, or why that cannot be known."""
        if not evicted and (cached := self._node_infos.get(node)):
            return cached
        agent = self.agents.get(node)
        if not agent or not agent.state or node not in self._live:
            return (agent and agent.unreadable) or _NO_AGENT
        pods = self._bound.get(node, {}) | {uid: each.pod for uid, each in self.assumed.items() if each.node == node}
        # Anybody can call a pod the mirror of another, so where two have one uid the real one counts.
        ordered = sorted(pods.items(), key=lambda item: item[0] == item[1].uid)
        held = (found.held(frozenset(self.assumed_owners(found.uid))) for found in self.reserved_on(node))
        gone = frozenset(pod.uid for uid, pod in ordered if uid in evicted) | (evicted - pods.keys())
        info = NodeInfo(agent.state, {pod.uid: pod for _, pod in ordered}, tuple(filter(None, held)), gone)
        if not evicted:
            self._node_infos[node] = info
            self._outdated_infos.pop(node, None)
        return info

    def leaving(self, node: str) -> frozenset[str]:
        """The uids of the node's pods that are terminating, or that only its agent still has."""
        info, bound = self.node_info(node), self._bound.get(node, {})
        if isinstance(info, Refusal):
            return frozenset()
        deleted = frozenset(map(names.pod_of, info.state.layout.placements)).difference(info.pods)
        return deleted.union(uid for uid in bound if self.pods[uid].terminating)

    def reserved_on(self, node: str) -> list[CacheReservation]:
        return sorted(self._reserved.get(node, {}).values(), key=by_age)

    def replicas_of(self, uid: str) -> list[CacheReservation]:
        """The reservations that were made for the `replicas` of the one with this uid."""
        return list(self._replicas.get(uid, {}).values())

    def assumed_owners(self, reservation: str) -> dict[str, Subject]:
        """The pods that are being bound as its owners."""
        return {uid: each.subject for uid, each in self.assumed.items() if each.reservation == reservation}

    def _changed(self, node: str) -> None:
        if node:
            outdated = self._node_infos.pop(node, None) or self._outdated_infos.get(node)
            _store(self._outdated_infos, node, outdated if node in self._live else None)
            for handler in self._node_handlers:
                handler(node)

    def set_node(self, name: str, record: NodeRecord | None) -> None:
        if record != self.nodes.get(name):
            _store(self.nodes, name, record)
            self._changed(name)

    def set_agent(self, name: str, record: AgentRecord | None, now: float) -> None:
        before = self.agents.get(name)
        _store(self.agents, name, record)
        self._reading_goresctrl.discard(name)
        (self.observing.add if record and record.state and record.state.observing else self.observing.discard)(name)
        if record and record.state:
            self.fit_cache.add_config(record.state.policy.config)
            if record.state.policy.config.goresctrl_annotations:
                self._reading_goresctrl.add(name)
        if record and record.unreadable and record.unreadable != (before and before.unreadable):
            log.warning("node %s: %s", name, record.unreadable.reason)
        alive = bool(record and record.state and record.state.alive(now))
        if alive != (name in self._live) or (before and before.digest) != (record and record.digest):
            (self._live.add if alive else self._live.discard)(name)
            self._changed(name)

    def expire_agents(self, now: float) -> None:
        for name, record in list(self.agents.items()):
            if name in self._live and record.state and not record.state.alive(now):
                self.set_agent(name, record, now)

    def set_pod(self, uid: str, record: PodRecord | None) -> None:
        before = self.pods.get(uid)
        if record == before:
            return
        _store(self.pods, uid, record)
        if before and before.node:
            _store_on(self._bound, before.node, uid, None)
        if record and record.node:
            _store_on(self._bound, record.node, uid, record.pod)
        if record is None or record.node:
            self.forget_assumed(uid)
        for node in {found.node for found in (before, record) if found}:
            self._changed(node)
        for handler in self._pod_handlers:
            handler(before, record)

    def set_reservation(self, uid: str, record: CacheReservation | None) -> None:
        before = self.reservations.get(uid)
        if record == before:
            return
        _store(self.reservations, uid, record)
        if before and before.node:
            _store_on(self._reserved, before.node, uid, None)
        if record and record.node:
            _store_on(self._reserved, record.node, uid, record)
        if before and before.replica_of:
            _store_on(self._replicas, before.replica_of, uid, None)
        if record and record.replica_of:
            _store_on(self._replicas, record.replica_of, uid, record)
        for node in {found.node for found in (before, record) if found}:
            self._changed(node)
        firsts = {found.replica_of for found in (before, record) if found and found.replica_of}
        for handler in self._reservation_handlers:
            for changed in (uid, *firsts):
                handler(changed)

    def set_reservation_if_newer(self, record: CacheReservation) -> None:
        """The watch may be behind, because we store the result of our own writes at once."""
        known = self.reservations.get(record.uid)
        if known is None or record.version > known.version:
            self.set_reservation(record.uid, record)

    def assume(self, assumed: AssumedPod) -> None:
        self.assumed[assumed.subject.uid] = assumed
        self._changed(assumed.node)

    def forget_assumed(self, uid: str) -> None:
        if assumed := self.assumed.pop(uid, None):
            self._changed(assumed.node)


def _store(records: dict[str, T], key: str, record: T | None) -> None:
    if record is None:
        records.pop(key, None)
    else:
        records[key] = record


def _store_on(index: dict[str, dict[str, T]], under: str, key: str, record: T | None) -> None:
    _store(index.setdefault(under, {}), key, record)
    if not index[under]:
        del index[under]
