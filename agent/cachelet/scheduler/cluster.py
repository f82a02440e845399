"""The scheduler's picture of the cluster: what the watches report, and the places held for binds under way.

Nothing is counted by increments. A node's capacity is planned anew from its pods whenever anything on it changes.
"""

import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from cachelet.kube.events import Subject
from cachelet.kube.resctrlnode import NodeState
from cachelet.kube.reservations import CacheReservation, by_age
from cachelet.pod import Pod
from cachelet.scheduler.fit import Room
from cachelet.scheduler.records import AgentRecord, NodeRecord, PodRecord
from cachelet.scheduler.verdicts import Verdicts

T = TypeVar("T")


class Hold(NamedTuple):
    """A pod that counts as bound, from before its Binding is sent until the outcome is known."""

    subject: Subject
    pod: Pod
    node: str
    reservation: str = ""  # the uid of the one that it takes over


class Cluster:
    """Every use needs `lock`, which plugins are called with. Listeners are called with it too."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.nodes: dict[str, NodeRecord] = {}
        self.agents: dict[str, AgentRecord] = {}
        self.pods: dict[str, PodRecord] = {}  # all that have not finished, by uid
        self.holds: dict[str, Hold] = {}
        self.reservations: dict[str, CacheReservation] = {}  # by uid
        self.verdicts = Verdicts(self.room)
        self.node_listeners: list[Callable[[str], object]] = [self.verdicts.forget]
        self.pod_listeners: list[Callable[[PodRecord | None, PodRecord | None], object]] = []  # before, after
        self.reservation_listeners: list[Callable[[str], object]] = []
        self._live: set[str] = set()
        self._bound: dict[str, dict[str, Pod]] = {}  # by node, then uid
        self._reserved: dict[str, dict[str, CacheReservation]] = {}
        self._rooms: dict[str, Room | None] = {}

    def labels(self, node: str) -> Mapping[str, str]:
        record = self.nodes.get(node)
        return record.labels if record else {}

    def room(self, node: str, evicted: frozenset[str] = frozenset()) -> Room | None:
        """The node as its agent will lay it out. None if it has no live agent."""
        if evicted:
            return self._plan(node, evicted)
        if node not in self._rooms and node in self._live:
            self._rooms[node] = self._plan(node, evicted)
        return self._rooms.get(node)

    def reserved_on(self, node: str) -> list[CacheReservation]:
        return sorted(self._reserved.get(node, {}).values(), key=by_age)

    def claimants(self, reservation: str) -> dict[str, Subject]:
        """The pods that are being bound as its owners."""
        return {uid: hold.subject for uid, hold in self.holds.items() if hold.reservation == reservation}

    def _plan(self, node: str, evicted: frozenset[str]) -> Room | None:
        state: NodeState | None = self.agents[node].state if node in self._live else None
        if state is None:
            return None
        pods = self._bound.get(node, {}) | {uid: hold.pod for uid, hold in self.holds.items() if hold.node == node}
        # Anybody can call a pod the mirror of another, so where two have one uid the real one counts.
        ordered = sorted(pods.items(), key=lambda item: item[0] == item[1].uid)
        held = (found.held(frozenset(self.claimants(found.uid))) for found in self.reserved_on(node))
        gone = frozenset(pod.uid for uid, pod in ordered if uid in evicted)
        return Room(state, {pod.uid: pod for _, pod in ordered}, tuple(filter(None, held)), gone)

    def _changed(self, node: str) -> None:
        if node:
            self._rooms.pop(node, None)
            for listener in self.node_listeners:
                listener(node)

    def set_node(self, name: str, record: NodeRecord | None) -> None:
        if record != self.nodes.get(name):
            _store(self.nodes, name, record)
            self._changed(name)

    def set_agent(self, name: str, record: AgentRecord | None, now: float) -> None:
        before = self.agents.get(name)
        _store(self.agents, name, record)
        if record and record.state:
            self.verdicts.meet(record.state.policy.config)
        alive = bool(record and record.state and record.state.alive(now))
        if alive != (name in self._live) or (before and before.fingerprint) != (record and record.fingerprint):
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
            self.release(uid)
        for node in {found.node for found in (before, record) if found}:
            self._changed(node)
        for listener in self.pod_listeners:
            listener(before, record)

    def set_reservation(self, uid: str, record: CacheReservation | None) -> None:
        before = self.reservations.get(uid)
        if record == before:
            return
        _store(self.reservations, uid, record)
        if before and before.node:
            _store_on(self._reserved, before.node, uid, None)
        if record and record.node:
            _store_on(self._reserved, record.node, uid, record)
        for node in {found.node for found in (before, record) if found}:
            self._changed(node)
        for listener in self.reservation_listeners:
            listener(uid)

    def offer_reservation(self, record: CacheReservation) -> None:
        """Keep it unless it is no news: our own writes are known before the watch shows them."""
        known = self.reservations.get(record.uid)
        if known is None or record.version > known.version:
            self.set_reservation(record.uid, record)

    def hold(self, hold: Hold) -> None:
        self.holds[hold.subject.uid] = hold
        self._changed(hold.node)

    def release(self, uid: str) -> None:
        if hold := self.holds.pop(uid, None):
            self._changed(hold.node)


def _store(records: dict[str, T], key: str, record: T | None) -> None:
    if record is None:
        records.pop(key, None)
    else:
        records[key] = record


def _store_on(by_node: dict[str, dict[str, T]], node: str, key: str, record: T | None) -> None:
    _store(by_node.setdefault(node, {}), key, record)
    if not by_node[node]:
        del by_node[node]
